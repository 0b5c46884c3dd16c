//! Seeded random calls over the public API, with bad shapes, axes and sizes. None may panic, and the device must
//! accept and refuse what the host does, and give the same values. `WSPORE_FUZZ_ROUNDS` makes it run longer.

use fastrand::Rng;
use wspore::nn::loss::{self, CrossEntropyOptions, Reduction};
use wspore::nn::{self, Cell};
use wspore::*;

use crate::common::Values;

const ANY: usize = usize::MAX;

struct Fuzz {
    rng: Rng,
    device: Device,
    dtype: DType,
    shape: Vec<usize>,
    /// The call was given `f32::MAX`. A shader's intermediates may then overflow, where the reference's f64 do not.
    may_overflow: bool,
}

impl Fuzz {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Mostly small. A huge one is past every limit, so that a call that accepts it stays cheap.
    fn size(&mut self) -> usize {
        self.pick(&[0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 1 << 32, usize::MAX / 2 + 1, usize::MAX - 1, usize::MAX])
    }

    fn sizes(&mut self) -> Vec<usize> {
        (0..self.pick(&[0, 1, 2, 2, 3, 4, 9])).map(|_| self.size()).collect()
    }

    fn axis(&mut self) -> isize {
        self.pick(&[0, 0, 0, 1, 1, -1, -1, 2, -2, 3, 8, -9, isize::MIN, isize::MAX])
    }

    fn axes(&mut self) -> Vec<isize> {
        (0..self.rng.usize(..4)).map(|_| self.axis()).collect()
    }

    fn float(&mut self) -> f32 {
        let float = self.pick(&[0.0, 0.5, 0.5, 1.0, 2.0, -1.0, f32::NAN, f32::INFINITY, f32::MAX]);
        self.may_overflow |= float == f32::MAX;
        float
    }

    fn any_dtype(&mut self) -> DType {
        if self.rng.u8(..8) == 0 { self.pick(DType::ALL) } else { self.dtype }
    }

    /// Often of the shape before it, so that calls get past their first checks.
    fn typed(&mut self, dtype: DType) -> Tensor {
        if self.rng.bool() {
            let rank = self.pick(&[0, 1, 1, 2, 2, 3, 4, 4, 4, 8]);
            self.shape = (0..rank)
                .map(|_| self.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 4][..if rank == 8 { 6 } else { 12 }]))
                .collect();
        }
        self.filled(dtype)
    }

    /// Of a shape that a call needs. A size of `ANY` is drawn.
    fn shaped(&mut self, shape: &[usize]) -> Tensor {
        self.shape =
            shape.iter().map(|&size| if size == ANY { self.pick(&[0, 1, 2, 2, 2, 3]) } else { size }).collect();
        let dtype = self.any_dtype();
        self.filled(dtype)
    }

    fn ids_of(&mut self, shape: &[usize]) -> Tensor {
        self.shaped(shape).cast(DType::I32).unwrap()
    }

    fn filled(&mut self, dtype: DType) -> Tensor {
        let values: Vec<i8> =
            (0..self.shape.iter().product()).map(|_| self.pick(&[0, 0, 0, 0, 1, 1, 1, 2, -1])).collect();
        Tensor::new(&self.shape, values, &Device::host()).unwrap().cast(dtype).unwrap().to_device(&self.device).unwrap()
    }

    fn x(&mut self) -> Tensor {
        let dtype = self.any_dtype();
        self.typed(dtype)
    }

    fn xs(&mut self) -> Vec<Tensor> {
        (0..self.rng.usize(..4)).map(|_| self.x()).collect()
    }

    fn ids(&mut self) -> Tensor {
        let dtype = self.pick(&[DType::I32, DType::I32, DType::I32, DType::U64, DType::F32]);
        self.typed(dtype)
    }

    fn mask(&mut self) -> Tensor {
        self.typed(DType::Bool)
    }

    fn slices(&mut self) -> Vec<Slice> {
        (0..self.rng.usize(..3)).map(|_| Slice::new(self.axis(), self.axis(), self.axis())).collect()
    }

    fn margins(&mut self) -> [[usize; 2]; 2] {
        [[self.size(), self.size()], [self.size(), 0]]
    }

    fn conv(&mut self) -> ConvOptions {
        let plain = ConvOptions::default();
        let options = [
            plain,
            plain.stride(self.size()),
            plain.padding(self.size()),
            plain.dilation(self.size()),
            plain.groups(self.size()),
            plain.stride(2).output_padding(self.size()),
        ];
        self.pick(&options)
    }

    fn pool(&mut self) -> PoolOptions {
        let plain = PoolOptions::default().ceil_mode(self.rng.bool());
        let options = [plain, plain.stride(self.size()), plain.padding(self.size()), plain.dilation(self.size())];
        self.pick(&options)
    }

    fn conv3d(&mut self) -> Conv3dOptions {
        let (plain, size) = (Conv3dOptions::default(), self.size());
        self.pick(&[plain.stride(size), plain.padding(size), plain.dilation(size), plain.groups(size)])
    }

    fn pool3d(&mut self) -> Pool3dOptions {
        let (plain, size) = (Pool3dOptions::default().ceil_mode(self.rng.bool()), self.size());
        self.pick(&[plain, plain.stride(size), plain.padding(size), plain.dilation(size)])
    }

    fn align(&mut self) -> Align {
        self.pick(&[Align::Edges, Align::Corners, Align::Origins])
    }

    fn resize(&mut self) -> ResizeOptions {
        let filter = self.pick(&[ResizeOptions::nearest(), ResizeOptions::linear(), ResizeOptions::cubic()]);
        filter.align(self.align()).antialias(self.rng.u8(..4) == 0)
    }

    fn equation(&mut self) -> String {
        (0..self.rng.usize(..8))
            .map(|_| self.pick(&["i", "i", "j", "j", "k", ",", ",", "->", "...", ".", "é"]))
            .collect()
    }

    fn replacement(&mut self) -> Replacement {
        self.pick(&[Replacement::With, Replacement::Without])
    }

    fn combine(&mut self) -> Combine {
        self.pick(&[Combine::Replace, Combine::Add, Combine::Max, Combine::Min])
    }

    fn random(&self) -> Generator {
        Generator::new(0, &self.device).unwrap()
    }
}

type Call = fn(&mut Fuzz, Tensor) -> Result<Tensor>;

macro_rules! calls {
    (|$f:ident, $x:ident| $($call:expr,)*) => {
        &[$((stringify!($call), |$f, $x| { let _ = (&$f, &$x); $call })),*]
    };
}

fn joined(parts: Vec<Tensor>) -> Result<Tensor> {
    Tensor::concat(&parts.iter().map(|part| part.flatten(0)).collect::<Result<Vec<_>>>()?, 0)
}

const CALLS: &[(&str, Call)] = calls! { |f, x|
    &x + f.x(), &x / f.x(), x.pow(f.x()), x.rem(f.float()), x.shift_left(f.axis() as i64), x.lt(f.x()), x.tanh(),
    x.clamp(f.float(), f.float()), x.elu(f.float()), f.mask().select(x, f.x()), x.cast(f.any_dtype()), Tensor::add_n(&f.xs()),
    Tensor::zeros(f.sizes(), f.any_dtype(), &f.device), Tensor::eye(f.size(), f.size(), f.any_dtype(), &f.device),
    Tensor::arange(f.float(), f.float(), f.float(), &f.device), Tensor::arange(f.axis() as i64, f.axis() as i64, f.axis() as i64, &f.device),
    Tensor::linspace(f.float(), f.float(), f.size(), f.any_dtype(), &f.device), Tensor::from_bytes(f.sizes(), f.any_dtype(), &[0; 4], &f.device),
    x.reshape(f.sizes()), x.permute(f.axes()), x.broadcast_to(f.sizes()), x.squeeze(f.axis()), x.unsqueeze(f.axis()), x.flatten(f.axis()),
    x.transpose(f.axis(), f.axis()), x.narrow(f.size()..f.size(), f.axis()), x.at(f.axis(), f.axis()), x.slice(f.slices()), x.slice_assign(f.slices(), f.x()),
    x.flip(f.axes()), x.roll(f.axis(), f.axis()), x.tile(f.sizes()), x.tril(f.axis()), x.triu(f.axis()),
    Tensor::concat(&[x, f.x()], f.axis()), Tensor::stack(&f.xs(), f.axis()), joined(x.split(f.sizes(), f.axis())?), joined(x.chunk(f.size(), f.axis())?),
    x.pad(f.margins(), f.float()), x.pad(f.margins(), f.pick(&[PadMode::Edge, PadMode::Reflect, PadMode::Wrap])),
    x.depth_to_space(f.size()), x.space_to_depth(Block::crd(f.size())), x.space_to_batch(f.size(), f.margins()), x.batch_to_space(f.size(), f.margins()),
    f.ids().one_hot(f.size(), f.any_dtype()),
    x.sum(f.axes()), x.mean(KeepAxes(f.axes())), x.prod(f.axes()), x.max(f.axes()), x.logsumexp(f.axes()), f.mask().any(f.axes()),
    x.var(f.axes(), f.size()), x.argmax(f.axis()), x.cumsum(f.axis()), Ok(x.sort(f.axis(), Order::Descending)?.0), Ok(x.top_k(f.size(), f.axis())?.0), Ok(x.bottom_k(f.size(), f.axis())?.0),
    x.gather(&f.ids(), f.axis()), x.gather_nd_batched(&f.ids(), f.size()), x.gather_elements(&f.ids(), f.axis()),
    x.scatter_nd(&f.ids(), &f.x(), f.combine()), x.scatter_elements(&f.ids(), &f.x(), f.axis(), f.combine()), x.segment_sum(&f.ids(), f.size()),
    joined(x.dynamic_partition(&f.ids(), f.size())?), joined(x.dynamic_partition_sized(&f.ids(), f.sizes())?.0),
    Tensor::dynamic_stitch(&[f.ids()], &[x]), Tensor::dynamic_stitch_sized(&[f.ids(), f.ids()], &f.xs(), f.size()),
    x.nonzero(), Ok(x.nonzero_sized(f.size())?.0), x.masked_select(&f.mask()), Ok(x.masked_select_sized(&f.mask(), f.size())?.0),
    Ok(x.unique()?.values), Ok(x.unique_sized(f.size())?.0.values),
    x.matmul(&f.x()), x.conv1d(&f.x(), f.conv()), x.conv2d(&f.x(), f.conv()), x.conv_transpose2d(&f.x(), f.conv()),
    x.max_pool2d(f.size(), f.pool()), x.avg_pool2d(f.size(), f.pool()), x.resize_nearest([f.size(), f.size()]), x.resize_bilinear(f.size(), Align::Corners),
    x.softmax(f.axis()), x.log_softmax(f.axis()), x.layer_norm(&f.x(), &f.x(), f.float()), x.rms_norm(&f.x(), f.float()),
    x.group_norm(&f.x(), &f.x(), f.size(), f.float()), Ok(x.batch_norm(&f.x(), &f.x(), f.float())?.0),
    loss::cross_entropy(&x, &f.ids(), CrossEntropyOptions::default().axis(f.axis())),
    x.attention(&f.x(), &f.x(), AttentionOptions::default().causal(true).offset(f.size())),
    x.attention(&x, &x, AttentionOptions::default().mask(&f.mask()).scale(f.float())),
    f.random().uniform(f.sizes(), f.float()..f.float(), f.any_dtype()), f.random().normal(f.sizes(), f.float(), f.float(), f.any_dtype()),
    f.random().integers(f.sizes(), f.axis()..f.axis(), f.any_dtype()), f.random().bernoulli(f.sizes(), f.float()), f.random().permutation(f.size()),
    nn::Linear::new(f.size(), f.size(), &f.random())?.construct(&x), nn::Embedding::new(f.size(), f.size(), &f.random())?.construct(&f.ids()),
    nn::Conv2d::new(f.size(), f.size(), f.size(), f.conv(), &f.random())?.construct(&x), nn::BatchNorm::new(f.size(), &f.device)?.construct(&x),
    nn::Dropout::new(f.float(), &f.random())?.construct(&x), nn::rotary(&x, &f.ids(), f.float()),
    nn::MultiheadAttention::new(f.size(), f.size(), &f.random())?.rotary(f.float()).construct(&x),
    nn::KvCache::new([f.size(), f.size(), f.size(), f.size()], f.any_dtype(), &f.device)?.attend(&x, &f.x(), &f.x()),
    nn::KvCache::new([f.size(), f.size(), f.size(), f.size()], x.dtype(), &f.device)?.window(f.size())?.per_sequence()?.attend_padded(&x, &x, &x, &f.mask()),
    x.rotary(&f.x(), wspore::RotaryOptions::default().frequencies(&f.x()).interleaved(true)), x.attention(&x, &x, AttentionOptions::default().window(f.size())),
    nn::Sampler::new([f.size(), f.size()], nn::SamplingOptions::default().temperature(f.float()).top_k(f.size()).top_p(f.float()), &f.random())?.sample(&x),
    Ok(nn::Gru::new(f.size(), f.size(), nn::RecurrentOptions::default().layers(f.size()), &f.random())?.construct(&x)?.0),
    Ok(nn::Initializer::XavierUniform.parameter(f.sizes(), f.any_dtype(), &f.random())?.value()),
    loss::huber(&x, &f.x(), f.float(), Reduction::Mean),
};

/// Where a result is not unique, as vectors of repeated values and draws by floats are not, these take a part that is.
const SPECIALIST_CALLS: &[(&str, Call)] = calls! { |f, x|
    x.lgamma(), x.erfinv(), x.hypot(f.x()), x.xlogy(f.x()), x.fmod(f.float()), x.prelu(&f.x()), x.nan_to_num(f.float(), f.float(), f.float()),
    x.diagonal(f.axis(), [f.axis(), f.axis()]), x.diag_embed(f.axis()), x.repeat_interleave(f.size(), f.axis()), x.repeat_interleave(f.sizes(), f.axis()),
    x.reverse_sequence(&f.ids_of(&[2]), f.axis(), f.axis()), x.pad(f.margins(), PadMode::Symmetric),
    x.cumprod(f.axis()), x.logcumsumexp(f.axis()), Ok(x.cummax(f.axis())?.0), Ok(x.median(f.axes())?.0), x.searchsorted(&f.x(), SearchSide::Right)?.zeros_like(),
    f.ids().bincount(f.size()), x.histogram(f.size(), f.float()..=f.float()), x.segment_max(&f.ids(), f.size()), x.scatter_elements(&f.ids(), &f.x(), f.axis(), Combine::Mul),
    x.embedding_bag(&f.ids_of(&[ANY]), &f.ids_of(&[ANY]), BagOptions::from(f.pick(&[BagMode::Sum, BagMode::Mean, BagMode::Max])).padding_index(f.size())),
    Tensor::einsum(&f.equation(), &[x, f.x()]), Tensor::einsum(&f.equation(), &f.xs()), x.tensordot(&f.x(), f.axes(), f.axes()),
    x.solve(&f.x()), x.solve_triangular(&f.x(), Triangle::Upper), x.inv(), x.det(), Ok(x.stop_gradient()?.lu()?.1), x.cholesky(),
    x.stop_gradient()?.qr().and_then(|(q, r)| q.matmul(&r)), Ok(x.eigh()?.0), Ok(x.svd()?.1),
    x.fft(f.axis(), FftNorm::Ortho), x.rfft(f.axis(), FftNorm::Forward), x.irfft(f.size(), f.axis(), FftNorm::Backward),
    x.stft(&f.shaped(&[ANY]), StftOptions::new(f.size()).center(f.rng.bool())),
    x.istft(&f.shaped(&[ANY]), f.rng.bool().then(|| f.size()), StftOptions::new(f.size()).center(f.rng.bool())),
    Tensor::hann_window(f.size(), WindowSpan::Periodic, f.any_dtype(), &f.device),
    x.unsqueeze(2)?.conv3d(&f.shaped(&[ANY; 5]), f.conv3d()), x.unsqueeze(2)?.conv_transpose3d(&f.shaped(&[ANY; 5]), f.conv3d()), x.conv_transpose1d(&f.x(), f.conv()),
    f.shaped(&[ANY; 5]).max_pool3d(f.size(), f.pool3d()), f.shaped(&[ANY; 5]).avg_pool3d(f.size(), f.pool3d()), Ok(x.max_pool2d_with_indices(f.size(), f.pool())?.1),
    x.adaptive_avg_pool2d([f.size(), f.size()]), x.unsqueeze(2)?.adaptive_max_pool3d(f.size()), x.resize(f.sizes(), f.resize()),
    x.unfold(f.size(), f.conv()), x.fold(f.size(), f.size(), f.conv()), x.local_response_norm(f.size(), f.float(), f.float(), f.float()),
    x.grid_sample(&f.shaped(&[ANY, ANY, ANY, 2]), GridSampleOptions::default().align(f.align())), f.shaped(&[ANY, 2, 3]).affine_grid(f.sizes(), f.align()),
    x.roi_align(&f.shaped(&[2, 4]), &f.ids_of(&[ANY]), f.size(), RoiAlignOptions::default().scale(f.float()).samples(f.size())),
    x.crop_and_resize(&f.shaped(&[2, 4]), &f.ids_of(&[ANY]), f.size(), CropOptions::default().extrapolation(f.float())),
    x.box_iou(&f.shaped(&[ANY, 4])), x.box_decode(&f.x(), BoxCoding::default().max_ratio(f.float())), x.box_is_inside(&f.x()),
    f.shaped(&[ANY, 4]).nms(&f.shaped(&[ANY]), f.float()), Ok(f.shaped(&[ANY, 4]).nms_sized(&x, f.float(), f.size())?.0),
    loss::ctc_loss(&x, &f.ids_of(&[2, ANY]), &f.ids_of(&[2]), &f.ids_of(&[2]), loss::CtcOptions::default().blank(f.size()).zero_infinity(true)),
    loss::binary_cross_entropy(&x, &f.x(), Reduction::Sum), loss::weighted_binary_cross_entropy_with_logits(&x, &f.x(), &f.x(), Reduction::Mean),
    x.fake_quant(&f.shaped(&[]), &f.shaped(&[]), FakeQuantOptions::default().bits(f.pick(&[0, 1, 8, 99]))), x.correction_mul(&f.x(), &f.x(), f.axis()),
    f.random().multinomial(&x, f.size(), f.replacement())?.zeros_like(), f.random().categorical(&x, f.size(), f.replacement())?.zeros_like(),
    Ok(f.random().choice_with_mask(&f.mask(), f.size())?.1),
    f.random().candidates(&f.ids(), f.size(), CandidateOptions::log_uniform(f.size()).unique(f.rng.bool()).avoid_true_classes(f.rng.bool()))?.classes.zeros_like(),
    nn::Conv3d::new(f.size(), f.size(), f.size(), f.conv3d(), &f.random())?.construct(&x), nn::Prelu::new(f.size(), &f.device)?.construct(&x),
    nn::Upsample::by_factor(f.float().into(), f.resize()).construct(&x), nn::EmbeddingBag::new(f.size(), f.size(), &f.random())?.construct(&f.ids()),
};

/// The result of a call and its gradient, or the kind of the error.
type Outcome = Result<Vec<(DType, Vec<usize>, Option<Values>)>, ErrorKind>;

fn outcome(call: Call, seed: u64, device: &Device) -> Outcome {
    let mut fuzz = Fuzz {
        rng: Rng::with_seed(seed),
        device: device.clone(),
        dtype: DType::F32,
        shape: vec![2, 2],
        may_overflow: false,
    };
    fuzz.dtype = fuzz.pick(&[DType::F32, DType::F32, DType::F32, DType::I32]);
    let x = fuzz.x();
    let run = || -> Result<_> {
        let (y, pullback) = vjp(|x| call(&mut fuzz, x), x)?;
        let gradient = pullback.call(&y)?;
        let read = |result: &Tensor| {
            let values = Some(Values::read(result)?).filter(|_| !fuzz.may_overflow);
            Ok((result.dtype(), result.shape().to_vec(), values))
        };
        [y, gradient].iter().map(read).collect()
    };
    run().map_err(|error| error.kind())
}

/// Compares values with the conformance suite's tolerances.
fn assert_agree(got: &Outcome, want: &Outcome) {
    let (Ok(got), Ok(want)) = (got, want) else { return assert_eq!(got, want) };
    for (what, (got, want)) in ["result", "gradient"].into_iter().zip(got.iter().zip(want)) {
        assert_eq!((got.0, &got.1), (want.0, &want.1), "the {what}'s type");
        let (rtol, atol) = match want.0 {
            DType::F16 => (2e-3, 1e-3),
            DType::BF16 => (1.6e-2, 1e-2),
            DType::F32 => (1e-4, 1e-5),
            _ => (0.0, 0.0),
        };
        let difference = got.2.as_ref().zip(want.2.as_ref()).and_then(|(got, want)| got.difference(want, rtol, atol));
        assert_eq!(difference, None, "the {what}, a {}{:?}", want.0, want.1);
    }
}

#[test]
fn random_calls_never_panic_and_the_device_agrees_with_the_host() {
    fuzz(CALLS);
}

#[test]
#[ignore = "compiles shaders for a minute"]
fn nor_do_the_specialist_ops_panic_or_disagree() {
    fuzz(SPECIALIST_CALLS);
}

fn fuzz(calls: &[(&str, Call)]) {
    let (host, device) = (Device::host(), crate::device());
    let rounds = std::env::var("WSPORE_FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let mut failures = Vec::new();
    for &(name, call) in calls {
        let mut accepted = 0;
        let mut check = |seed| {
            let want = outcome(call, seed, &host);
            accepted += u64::from(want.is_ok());
            // Most of the time goes into compiling, so the device gets a sample.
            if seed < rounds / 100 || (want.is_ok() && accepted <= rounds / 400) {
                assert_agree(&outcome(call, seed, &device), &want);
            }
        };
        let failed =
            (0..rounds).find(|&seed| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(seed))).is_err());
        failures.extend(failed.map(|seed| format!("{name} at seed {seed}")));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
