//! Seeded mutation fuzzing under a memory cap. `WSPORE_FUZZ_ROUNDS` makes it run longer.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use wspore::onnx::Model;
use wspore::prelude::*;

use crate::capped::{ballast, capped};
use crate::draft::{Draft, Field, floats, function, graph, ints, node, nodes, scalar};

/// Little enough that a mutant which asks for real work runs out of memory before it takes long.
const ROOM: usize = 4 << 20;

/// Each runs on `x`, which is `f32[1, 2, 4, 4]`.
fn originals() -> Vec<Draft> {
    let windowed = |text| {
        node(text)
            .set_ints("kernel_shape", &[2, 2])
            .set_ints("strides", &[1, 2])
            .set_ints("pads", &[1, 0, 0, 1])
            .set_ints("dilations", &[2, 1])
    };
    let step = || graph("a b", nodes("c = Add a b; d = Neg c"), vec![], "c d");
    let programs = [
        vec![
            windowed("a = Conv x w").set_int("group", 1),
            windowed("y = ConvTranspose a w").set_ints("output_padding", &[0, 1]),
        ],
        vec![
            windowed("a i = MaxPool x").set_int("ceil_mode", 1),
            node("y = MaxUnpool a i shape").set_ints("kernel_shape", &[2, 2]),
        ],
        vec![windowed("a = AveragePool x").set_int("count_include_pad", 1), windowed("y = LpPool a").set_int("p", 3)],
        vec![
            node("a = Resize x _ scales").set_text("mode", "cubic").set_int("antialias", 1),
            node("y = Resize a _ _ shape"),
        ],
        nodes(
            "a = Slice x pair pair pair; b = Pad x pads; c = Tile b shape; d = Unsqueeze c pair; e = Squeeze d pair; y = Expand e one",
        ),
        vec![
            node("s = Shape x").set_int("start", 1),
            node("a b = Split s").set_int("axis", 0),
            node("c = Concat b a").set_int("axis", 0),
            node("y = Reshape x c"),
        ],
        nodes(
            "r = Range one two one; a = Gather x r; b = CumSum a one; c = Trilu b one; d = OneHot r two scales; e i = TopK x one; y = Size d",
        ),
        vec![
            node("a = Flatten x").set_int("axis", 2),
            node("y = Gemm a a").set_int("transB", 1).set_float("alpha", 0.5),
        ],
        vec![
            node("a = Reshape x rows"),
            node("y h c = LSTM a gates gates").set_int("layout", 1).set_text("direction", "reverse"),
        ],
        vec![node("y k v s = Attention x x x _ x x").set_int("is_causal", 1).set_int("left_window_size", 1)],
        vec![
            node("a = Reshape x rows"),
            node("y s = LinearAttention a a a _ a")
                .set_int("q_num_heads", 2)
                .set_int("kv_num_heads", 2)
                .set_text("update_rule", "gated"),
        ],
        vec![
            node("a = MatMul x x"),
            node("b = Mul a half"),
            node("p = Softmax b").set_int("axis", 3),
            node("y = MatMul p x"),
        ],
        vec![node("a m = LayerNormalization x scales").set_int("axis", -1), node("y = LRN a").set_int("size", 2)],
        vec![
            node("q = QuantizeLinear x scales").set_int("axis", 3),
            node("a = DequantizeLinear q half"),
            node("y i = Unique a").set_int("axis", 2),
        ],
        vec![
            node("a = Reshape x rows"),
            node("b = DFT a two one"),
            node("y = STFT b one _ two").set_int("onesided", 0),
        ],
        vec![
            node("s y = Scan half x")
                .set_graph("body", step())
                .set_int("num_scan_inputs", 1)
                .set_ints("scan_input_axes", &[2]),
        ],
        vec![node("s = SplitToSequence x two").set_int("axis", 3), node("a = SequenceAt s one"), node("y = local.F a")],
    ];
    let initializers = vec![
        floats("w", &[2, 2, 2, 2], &[0.5; 16]),
        floats("gates", &[1, 8, 2], &[0.25; 16]),
        floats("scales", &[4], &[1.0, 1.0, 0.75, 1.5]),
        scalar("half", 0.5),
        ints("one", &[], &[1]),
        ints("two", &[], &[2]),
        ints("pair", &[2], &[0, 2]),
        ints("shape", &[4], &[1, 2, 4, 4]),
        ints("rows", &[3], &[2, -1, 2]),
        ints("pads", &[8], &[0, 0, 1, -1, 0, 1, 0, 2]),
    ];
    let model = |nodes| {
        graph("x", nodes, initializers.clone(), "y")
            .model(25)
            .parts(25, [function("F", crate::draft::nodes("y = Relu x"))])
    };
    programs.map(model).into()
}

fn texts(draft: &Draft) -> Vec<Vec<u8>> {
    let each = |(_, field): &(u64, Field)| match field {
        Field::Bytes(bytes) => vec![bytes.clone()],
        Field::Message(message) => texts(message),
        _ => Vec::new(),
    };
    draft.0.iter().flat_map(each).collect()
}

fn size(field: &Field) -> usize {
    if let Field::Message(message) = field {
        1 + message.0.iter().map(|(_, field)| size(field)).sum::<usize>()
    } else {
        1
    }
}

/// Changes one field, so that the message still parses. Each field is as likely as any other.
fn mutate(draft: &mut Draft, words: &[Vec<u8>], rng: &mut Rng) {
    let ends =
        Vec::from_iter(draft.0.iter().scan(0, |end, (_, field)| Some(*end + size(field)).inspect(|new| *end = *new)));
    let Some(place) = ends.last().map(|&total| rng.usize(..total)) else { return };
    let at = ends.partition_point(|&end| end <= place);
    let extremes = [i64::MIN, i64::MAX, i32::MAX.into(), i32::MIN.into(), 1 << 32, 1 << 16];
    match (&mut draft.0[at].1, rng.u8(..8)) {
        (Field::Message(message), _) if place + 1 < ends[at] => mutate(message, words, rng),
        (_, 0) => drop(draft.0.remove(at)),
        (_, 1) | (Field::Message(_), _) => draft.0.insert(at, draft.0[at].clone()),
        (Field::Int(int), 2 | 3) => *int = extremes[rng.usize(..extremes.len())],
        (Field::Int(int), _) => *int = rng.i64(-3..12),
        (Field::Float(float), _) => *float = [0.0, -1.0, 1e-30, 1e30, f32::NAN, f32::INFINITY][rng.usize(..6)],
        (Field::Bytes(bytes), 2 | 3) if !bytes.is_empty() => *rng.choice(bytes.iter_mut()).unwrap() = rng.u8(..),
        (Field::Bytes(bytes), _) => bytes.clone_from(&words[rng.usize(..words.len())]),
    }
}

#[test]
fn a_mutated_model_is_refused_or_runs() -> Result<()> {
    capped(|host| {
        let (originals, x) = (originals(), Tensor::linspace(-1.0, 1.0, 32, DType::F32, &host)?.reshape([1, 2, 4, 4])?);
        let run = |bytes: &[u8]| Model::from_bytes(bytes, &host)?.construct(&x)?.to_bytes();
        originals.iter().try_for_each(|original| run(&original.bytes()).map(drop))?;
        let words = Vec::from_iter(originals.iter().flat_map(texts));
        let rounds = std::env::var("WSPORE_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap());
        let (_ballast, mut ran) = (ballast(ROOM), 0);
        for seed in 0..rounds {
            let mut rng = Rng::with_seed(seed);
            let mut draft = originals[rng.usize(..originals.len())].clone();
            (0..rng.usize(1..4)).for_each(|_| mutate(&mut draft, &words, &mut rng));
            let mut bytes = draft.bytes();
            if seed % 8 == 0 {
                *rng.choice(bytes.iter_mut()).unwrap() = rng.u8(..);
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| run(&bytes)));
            ran += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")).is_ok());
        }
        assert!((rounds / 10..rounds * 9 / 10).contains(&ran), "{ran} of {rounds} models ran");
        Ok(())
    })
}
