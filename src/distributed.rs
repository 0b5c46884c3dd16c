//! Data-parallel training over MPI, behind the `mpi` feature. Start the program with `mpirun`.
//!
//! ```no_run
//! # use wspore::nn::{Cell, Linear, Module};
//! # use wspore::optim::{Optimizer, Sgd};
//! # use wspore::{DType, Device, Generator};
//! wspore::distributed::run(|world| {
//!     let random = Generator::new(world.rank() as u64, &Device::auto()?)?;
//!     let net = Linear::new(4, 1, &random)?;
//!     world.broadcast(&net)?;
//!     let optimizer = Optimizer::new(&net, Sgd::new(0.1))?;
//!     let x = random.normal([8, 4], 0.0, 1.0, DType::F32)?;
//!     let (_, gradients) = net.value_and_grad(|net| net.construct(&x)?.square()?.mean(..))?;
//!     optimizer.step(&world.average(&gradients)?)
//! })?;
//! # Ok::<(), wspore::Error>(())
//! ```

use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use crate::dtype::DType;
use crate::error::{Result, Within, ensure, error, named};
use crate::host::try_repeat;
use crate::nn::{Gradients, Module};
use crate::tensor::Tensor;

/// Elements in one message: enough to hide the latency of a read and a send, and far below MPI's limit of 2^31.
const BUCKET: usize = 1 << 22;

/// Runs `program` as one rank of an MPI job. Without `mpirun` it is the only rank.
///
/// If `program` fails or panics on one rank of several, that rank prints why and ends the whole job, because the
/// others would wait for it for ever.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) if MPI has been started in this process before, and those of `program` when
/// it is the only rank.
pub fn run<T>(program: impl FnOnce(&World) -> Result<T>) -> Result<T> {
    // wgpu's drivers have threads of their own, which make no MPI calls.
    let started = mpi::initialize_with_threading(mpi::Threading::Funneled);
    let (universe, _) = started.ok_or_else(|| error!(Argument, "MPI can be started only once")).within("run")?;
    let world = World(universe.world());
    if world.size() == 1 {
        return program(&world);
    }
    let finished = catch_unwind(AssertUnwindSafe(|| {
        let value = program(&world)?;
        world.agree("the end of run", ()).within("run").map(|()| value)
    }));
    match finished {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => eprintln!("rank {} failed: {error}", world.rank()),
        Err(_) => eprintln!("rank {} panicked", world.rank()),
    }
    world.0.abort(1)
}

/// The ranks of a job. Every rank must make the same calls, in the same order.
pub struct World(SimpleCommunicator);

impl World {
    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// Gives every rank the parameters and state that `module` has on rank 0.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if another rank is at another call, or has another model.
    pub fn broadcast(&self, module: &(impl Module + ?Sized)) -> Result<()> {
        named("broadcast", || {
            let state = module.named_state();
            self.agree(
                "broadcast",
                state.iter().map(|(name, part)| (name, part.dtype(), part.shape())).collect::<Vec<_>>(),
            )?;
            state.iter().try_for_each(|(_, part)| {
                let mut is_blank = part.is_blank();
                self.0.process_at_rank(0).broadcast_into(&mut is_blank);
                if is_blank {
                    part.blank();
                    return Ok(());
                }
                let mut bytes = self.together(part.value().to_bytes())?;
                bytes.chunks_mut(4 * BUCKET).for_each(|bucket| self.0.process_at_rank(0).broadcast_into(bucket));
                part.assign(&Tensor::from_bytes(part.shape(), part.dtype(), &bytes, part.device())?)
            })
        })
    }

    /// The mean of each gradient over the ranks, summed in `f32`. It passes through the host, so call it between a
    /// compiled function for the gradients and one for the optimizer's step.
    ///
    /// # Errors
    /// As [`World::broadcast`]. If one rank had a bad batch, every rank gets an error, and all may go on.
    pub fn average(&self, gradients: &Gradients) -> Result<Gradients> {
        named("average", || {
            let mut rest: &[&Tensor] = &gradients.iter().map(|(_, gradient)| gradient).collect::<Vec<_>>();
            self.agree("average", rest.iter().map(|gradient| gradient.shape()).collect::<Vec<_>>())?;
            let mut means = Vec::new();
            while !rest.is_empty() {
                let totals = rest.iter().scan(0, |total, gradient| {
                    *total += gradient.len();
                    Some(*total)
                });
                let bucket;
                (bucket, rest) = rest.split_at(totals.take_while(|&total| total <= BUCKET).count().max(1));
                means.extend(self.average_bucket(bucket)?);
            }
            Ok(gradients.iter().map(|(parameter, _)| parameter.clone()).zip(means).collect())
        })
    }

    /// As [`average`](Self::average), with each rank's gradients counted `weight` times: give how many samples, or
    /// [labels](crate::nn::loss::CrossEntropyOptions::count), its loss is the mean of. It gives the total weight too.
    ///
    /// # Errors
    /// As [`average`](Self::average). A negative weight makes the total and the gradients NaN.
    pub fn average_weighted(&self, gradients: &Gradients, weight: f32) -> Result<(Gradients, f32)> {
        let mut weights = vec![0f32; self.size()];
        self.agree("average_weighted", ()).within("average_weighted")?;
        self.0.all_gather_into(&if weight < 0.0 { f32::NAN } else { weight }, &mut weights[..]);
        let total: f64 = weights.into_iter().map(f64::from).sum();
        let share = f64::from(weight) * self.size() as f64 / total;
        // A mean over nothing may be NaN, and must add nothing.
        let scaled = gradients.map(|gradient| if weight == 0.0 { gradient.zeros_like() } else { gradient * share })?;
        Ok((self.average(&scaled)?, total as f32))
    }

    /// Every rank's message, by rank.
    pub(crate) fn all_gather(&self, message: Result<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let mut message = self.together(message)?;
        let mut lengths = vec![0u64; self.size()];
        self.0.all_gather_into(&(message.len() as u64), &mut lengths[..]);
        let longest = lengths.iter().fold(1, |longest, &length| longest.max(length as usize));
        message.resize(longest, 0);
        let mut all = try_repeat(0u8, (longest * self.size()) as u64)?;
        self.0.all_gather_into(&message[..], &mut all[..]);
        Ok(all.chunks(longest).zip(lengths).map(|(padded, length)| padded[..length as usize].to_vec()).collect())
    }

    fn average_bucket(&self, bucket: &[&Tensor]) -> Result<Vec<Tensor>> {
        let flat = bucket
            .iter()
            .map(|gradient| gradient.cast(DType::F32)?.reshape([gradient.len()]))
            .collect::<Result<Vec<_>>>()?;
        let read = |all: Tensor| Ok((all.to_vec::<f32>()?, try_repeat(0f32, all.len() as u64)?));
        let (own, mut sums) = self.together(Tensor::concat(&flat, 0).and_then(read))?;
        self.0.all_reduce_into(&own[..], &mut sums[..], SystemOperation::sum());
        let means = (Tensor::new([sums.len()], sums, bucket[0].device())? / self.size() as u32)?;
        let parts = means.split(flat.iter().map(Tensor::len).collect::<Vec<_>>(), 0)?;
        parts
            .iter()
            .zip(bucket)
            .map(|(mean, gradient)| mean.reshape(gradient.shape())?.cast(gradient.dtype())?.trimmed())
            .collect()
    }

    /// Fails on every rank if a read failed on one, as it does after a bad batch, so that all can go on together.
    pub(crate) fn together<T>(&self, read: Result<T>) -> Result<T> {
        let agreed = self.agree("a message", read.is_ok());
        read.and_then(|value| agreed.map(|()| value).map_err(|_| error!(Device, "another rank has failed")))
    }

    /// Every call opens with this same exchange, so ranks that are at different calls find out, and do not hang.
    fn agree(&self, call: &str, arguments: impl Hash) -> Result<()> {
        let mut hasher = rustc_hash::FxHasher::default();
        (call, arguments).hash(&mut hasher);
        let mut all = vec![0u64; self.size()];
        self.0.all_gather_into(&hasher.finish(), &mut all[..]);
        let other = all.iter().position(|&hash| hash != hasher.finish()).unwrap_or(self.rank());
        ensure!(
            other == self.rank(),
            Argument,
            "this rank is at {call}, and rank {other} is elsewhere or has other tensors"
        );
        Ok(())
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "World(rank {} of {})", self.rank(), self.size())
    }
}
