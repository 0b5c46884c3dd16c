//! What a run needs from the other processes of its job, if there are any.

use crate::error::Result;
use crate::nn::{Gradients, Module};

pub(super) trait Ranks {
    /// This rank's number, and how many there are.
    fn place(&self) -> (usize, usize);

    /// Every rank's message, by rank. If one has an error instead, all fail.
    fn exchange(&self, message: Result<Vec<u8>>) -> Result<Vec<Vec<u8>>>;

    fn broadcast(&self, module: &dyn Module) -> Result<()>;

    /// The weighted mean of the gradients, and the total weight.
    fn average(&self, gradients: &Gradients, weight: Result<f32>) -> Result<(Gradients, f32)>;

    fn is_main(&self) -> bool {
        self.place().0 == 0
    }

    fn is_alone(&self) -> bool {
        self.place().1 == 1
    }

    /// Added in the order of the ranks, so that all get the same bits and decide alike.
    fn sum(&self, numbers: Result<Vec<f64>>) -> Result<Vec<f64>> {
        let all = self.exchange(numbers.map(|numbers| bytemuck::pod_collect_to_vec(&numbers)))?;
        let each = all.iter().map(|message| bytemuck::pod_collect_to_vec::<u8, f64>(message));
        Ok(each.reduce(|sums, other| sums.iter().zip(other).map(|(a, b)| a + b).collect()).unwrap_or_default())
    }
}

pub(super) struct Alone;

impl Ranks for Alone {
    fn place(&self) -> (usize, usize) {
        (0, 1)
    }

    fn exchange(&self, message: Result<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        Ok(vec![message?])
    }

    fn broadcast(&self, _: &dyn Module) -> Result<()> {
        Ok(())
    }

    fn average(&self, gradients: &Gradients, weight: Result<f32>) -> Result<(Gradients, f32)> {
        Ok((gradients.clone(), weight?))
    }
}

#[cfg(feature = "mpi")]
impl Ranks for crate::distributed::World {
    fn place(&self) -> (usize, usize) {
        (self.rank(), self.size())
    }

    fn exchange(&self, message: Result<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.all_gather(message)
    }

    fn broadcast(&self, module: &dyn Module) -> Result<()> {
        self.broadcast(module)
    }

    fn average(&self, gradients: &Gradients, weight: Result<f32>) -> Result<(Gradients, f32)> {
        self.average_weighted(gradients, self.together(weight)?)
    }
}
