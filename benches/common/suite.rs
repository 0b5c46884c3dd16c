//! The workloads: their names, operands and nominal work.

pub mod science;

use super::data::Input;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    /// For software adapters.
    Small,
    /// Enough to fill a large GPU and overflow its cache.
    Large,
}

/// What a workload computes. One that goes backward multiplies its result by its last operand, so that the gradient is
/// not all ones, and gives that product and then the gradients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Add,
    /// `tanh(a * b + c) * a`.
    Chain,
    AddN,
    /// [`TINY_ADDS`] dependent adds.
    Tiny,
    Sum,
    RowSum,
    Softmax,
    Transpose,
    Gather,
    GatherBackward,
    GatherNd,
    GatherNdBackward,
    /// The indices of every part, then their rows.
    DynamicStitch,
    /// With blocks of 2, in PyTorch's channel order.
    DepthToSpace,
    Matmul,
    MatmulF16,
    Conv,
    ConvBackward,
    Conv3d,
    /// Causal, forward and backward.
    Attention,
    /// An Adam step on a batch, its labels, any number of 3×3 convolutions, each with a ReLU and a 2×2 max pool, and two
    /// linear layers. It gives the loss.
    MlpStep,
    /// An AdamW step on tokens, their labels, two embeddings, pre-norm blocks, a norm and a head. It gives the loss.
    TransformerStep,
    /// Flips and adds in turn, which cannot fuse.
    Replay,
    ScatterAdd,
    Sort,
    /// Of real rows.
    Rfft,
    /// Of one complex line.
    Fft,
    /// `bqhd,bkhd->bhqk`, which needs its operands transposed.
    Einsum,
    /// `ij,jk,kl->il`, which is cheapest from the right.
    EinsumChain,
    Solve,
    /// It gives `L` and `U`.
    Lu,
    /// It gives the singular values, then `U` and `Vᵀ`.
    Svd,
    /// MiniLM-L6's states of a batch of tokens.
    MiniLm,
    /// ResNet-18's logits of a batch of images.
    ResNet18,
}

pub const TINY_ADDS: usize = 1000;
pub const LEARNING_RATE: f32 = 1e-3;
pub const BERT_VOCABULARY: usize = 30522;
pub const HEADS: usize = 4;
pub const NORM_EPS: f32 = 1e-5;

pub struct Workload {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Input>,
    /// The least memory traffic that does the work, where that is what bounds it, and otherwise zero.
    pub bytes: usize,
    /// The arithmetic, where that is what bounds it, and otherwise zero.
    pub flops: usize,
    /// Whether it is one of those compared with Burn.
    pub is_compared: bool,
}

impl Workload {
    fn new(name: &str, op: Op, inputs: impl IntoIterator<Item = Input>) -> Self {
        Self { name: name.into(), op, inputs: inputs.into_iter().collect(), bytes: 0, flops: 0, is_compared: true }
    }

    fn moving(self, elements: usize) -> Self {
        Self { bytes: 4 * elements, ..self }
    }

    fn multiplying(self, products: usize) -> Self {
        Self { flops: 2 * products, ..self }
    }
}

/// The elements of each operand of `add`, which the ceilings use too.
pub fn elements(size: Size) -> usize {
    pick(size, 4 << 20, 256 << 20)
}

pub fn suite(size: Size) -> Vec<Workload> {
    let alone = models(size).into_iter().chain(extras(size));
    let alone = alone.map(|workload| Workload { is_compared: false, ..workload });
    let usual = [streaming(size), indexing(size), products(size), training(size)].into_iter().flatten();
    let science = [science::transforms(size), science::contractions(size)].into_iter().flatten();
    usual.chain(science).chain(science::factorisations(size)).chain(alone).collect()
}

fn pick(size: Size, small: usize, large: usize) -> usize {
    if size == Size::Small { small } else { large }
}

fn floats(count: usize, shape: &[usize]) -> Vec<Input> {
    vec![Input::floats(shape); count]
}

fn streaming(size: Size) -> Vec<Workload> {
    let n = elements(size);
    let side = n.isqrt();
    vec![
        Workload::new("add", Op::Add, floats(2, &[n])).moving(3 * n),
        Workload::new("chain", Op::Chain, floats(3, &[n])).moving(4 * n),
        Workload::new("add_n", Op::AddN, floats(8, &[n / 4])).moving(9 * n / 4),
        Workload::new("tiny", Op::Tiny, floats(2, &[16])),
        Workload::new("sum", Op::Sum, floats(1, &[n])).moving(n),
        Workload::new("row_sum", Op::RowSum, floats(1, &[side, side])).moving(n),
        Workload::new("softmax", Op::Softmax, floats(1, &[n / 2048, 1024])).moving(n),
        Workload::new("transpose", Op::Transpose, floats(1, &[side, side])).moving(2 * n),
    ]
}

fn indexing(size: Size) -> Vec<Workload> {
    let rows = elements(size) / 64;
    let part = pick(size, 4096, rows / 8);
    let stitched = (0..8).map(|i| Input::shuffled(part, i, 8)).chain(floats(8, &[part, 64]));
    let images = [pick(size, 4, 1024), 64, 64, 64];
    vec![
        gather("gather", Op::Gather, rows),
        gather("gather_backward", Op::GatherBackward, rows),
        gather("gather_nd", Op::GatherNd, rows),
        gather("gather_nd_backward", Op::GatherNdBackward, rows),
        Workload::new("dynamic_stitch", Op::DynamicStitch, stitched).moving(8 * part * (2 * 64 + 1)),
        Workload::new("depth_to_space", Op::DepthToSpace, floats(1, &images))
            .moving(2 * images.iter().product::<usize>()),
    ]
}

/// Takes half as many random rows as the table has.
fn gather(name: &str, op: Op, rows: usize) -> Workload {
    let taken = rows / 2;
    let is_nested = matches!(op, Op::GatherNd | Op::GatherNdBackward);
    let mut inputs = vec![Input::floats(&[rows, 64]), Input::indices(&[taken, 1][..1 + usize::from(is_nested)], rows)];
    let mut moved = taken * (2 * 64 + 1);
    if matches!(op, Op::GatherBackward | Op::GatherNdBackward) {
        inputs.push(Input::floats(&[taken, 64]));
        moved += (taken + rows) * 64;
    }
    Workload::new(name, op, inputs).moving(moved)
}

fn matmul(name: &str, op: Op, rows: usize, side: usize) -> Workload {
    Workload::new(name, op, [Input::floats(&[rows, side]), Input::floats(&[side, side])])
        .multiplying(rows * side * side)
}

fn products(size: Size) -> Vec<Workload> {
    let square = |side| matmul(&format!("matmul_{side}"), Op::Matmul, side, side);
    let (batch, side) = (pick(size, 4, 64), pick(size, 32, 64));
    let (image, filters) = (Input::floats(&[batch, side, side, side]), Input::floats(&[side, side, 3, 3]));
    let convolution = batch * side.pow(4) * 9;
    let (clips, channels) = (pick(size, 2, 64), side / 2);
    let volumes =
        [Input::floats(&[clips, channels, 16, channels, channels]), Input::floats(&[side, channels, 3, 3, 3])];
    let (heads, tokens) = (pick(size, 8, 256), pick(size, 512, 1024));
    vec![
        square(pick(size, 512, 2048)),
        square(pick(size, 1024, 4096)),
        Workload::new("conv", Op::Conv, [image.clone(), filters.clone()]).multiplying(convolution),
        Workload::new("conv_backward", Op::ConvBackward, [image.clone(), filters, image]).multiplying(3 * convolution),
        Workload::new("conv3d", Op::Conv3d, volumes).multiplying(clips * 16 * channels.pow(3) * side * 27),
        // Two products forward and four backward, of which the mask leaves half.
        Workload::new("attention", Op::Attention, floats(4, &[1, heads, tokens, 64]))
            .multiplying(3 * heads * tokens * tokens * 64),
    ]
}

/// A large batch is this many copies of a small one. Its mean loss and gradient are then the small one's, which the
/// host can afford.
pub const BATCH_COPIES: usize = 128;

fn training(size: Size) -> Vec<Workload> {
    let copies = pick(size, 1, BATCH_COPIES);
    let (batch, hidden) = (pick(size, 128, 4096), pick(size, 256, 2048));
    let mut mlp = [Input::floats(&[batch, 784]), Input::indices(&[batch], 10)].map(|x| x.repeated(copies)).to_vec();
    mlp.extend([Input::linear(784, hidden), Input::linear(hidden, 10)].concat());

    let (batch, tokens, width, vocabulary) = (pick(size, 8, 128), pick(size, 64, 128), pick(size, 128, 256), 256);
    let norm = [Input::floats(&[width]), Input::floats(&[width])];
    let attend = [norm.clone(), Input::linear(width, 3 * width), Input::linear(width, width)].concat();
    let expand = [norm.clone(), Input::linear(width, 4 * width), Input::linear(4 * width, width)].concat();
    let mut transformer = vec![Input::indices(&[batch, tokens], vocabulary).repeated(copies); 2];
    transformer.extend([Input::floats(&[vocabulary, width]), Input::floats(&[tokens, width])]);
    transformer.extend([attend.clone(), expand.clone(), attend, expand].concat());
    transformer.extend([norm, Input::linear(width, vocabulary)].concat());
    vec![
        Workload::new("mlp_step", Op::MlpStep, mlp),
        Workload::new("transformer_step", Op::TransformerStep, transformer),
    ]
}

/// A small convolutional network, whose memory goes to activations rather than to weights.
fn conv_step(size: Size) -> Workload {
    let (batch, channels, copies) = (pick(size, 32, 1024), pick(size, 16, 32), pick(size, 1, BATCH_COPIES));
    let batch = [Input::floats(&[batch, 3, 32, 32]), Input::indices(&[batch], 10)].map(|x| x.repeated(copies));
    let convolutions = [Input::conv(3, channels), Input::conv(channels, 2 * channels)].concat();
    let head = [Input::linear(2 * channels * 8 * 8, 128), Input::linear(128, 10)].concat();
    Workload::new("conv_step", Op::MlpStep, [batch.to_vec(), convolutions, head].concat())
}

/// A large batch of a whole model is this many small ones.
pub const MODEL_BATCHES: usize = 32;

/// Inference. The weights are the model's own, and not operands.
fn models(size: Size) -> [Workload; 2] {
    let batches = pick(size, 1, MODEL_BATCHES);
    [
        Workload::new("model_minilm", Op::MiniLm, [Input::indices(&[8 * batches, 64], BERT_VOCABULARY)]),
        Workload::new("model_resnet18", Op::ResNet18, floats(1, &[batches, 3, 224, 224])),
    ]
}

/// Rows that hold wspore to its own promises. Those whose names end in `_x1` and `_x10` differ tenfold in work.
fn extras(size: Size) -> Vec<Workload> {
    let side = pick(size, 512, 4096);
    let single = [
        conv_step(size),
        matmul("matmul_f16", Op::MatmulF16, side, side),
        Workload::new("replay", Op::Replay, floats(2, &[16])),
    ];
    let scaled = [1, 10].into_iter().flat_map(|times| {
        let name = |stem| format!("scale_{stem}_x{times}");
        let (n, updates) = (times << 20, times * 100_000);
        let to_one_row = [Input::floats(&[16, 4]), Input::indices(&[updates, 1], 1), Input::floats(&[updates, 4])];
        [
            Workload::new(&name("add"), Op::Add, floats(2, &[n])).moving(3 * n),
            Workload::new(&name("sum"), Op::Sum, floats(1, &[n])).moving(n),
            gather(&name("gather_backward"), Op::GatherBackward, n / 64),
            matmul(&name("matmul"), Op::Matmul, times * 512, 256),
            Workload::new(&name("sort"), Op::Sort, floats(1, &[times * 100_000])),
            Workload::new(&name("scatter"), Op::ScatterAdd, to_one_row),
        ]
    });
    let mut scaled: Vec<_> = scaled.collect();
    scaled.sort_by(|a, b| a.name.cmp(&b.name));
    single.into_iter().chain(scaled).chain(science::transform_scaling()).collect()
}
