//! The prelude and its short forms, structs as trees, and the layer that an error names.

use std::sync::Arc;

use wspore::io::Checkpoint;
use wspore::nn::{Embedding, Linear, Sequential};
use wspore::prelude::*;
use wspore::{Leaves, Mode, Subscript, f16};

use crate::{device, floats, vector};

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (kind, text));
}

/// 0 to 23, as `[2, 3, 4]`.
fn ramp(device: &Device) -> Result<Tensor> {
    Tensor::arange(0, 24, 1, device)?.reshape([2, 3, 4])
}

#[test]
fn a_literal_takes_its_shape_and_dtype_from_the_arrays() -> Result<()> {
    let device = device();
    let x = tensor!([[[1u8, 2], [3, 4], [5, 6]]], &device)?;
    assert_eq!((x.shape(), x.to_vec::<u8>()?), (&[1, 3, 2][..], vec![1, 2, 3, 4, 5, 6]));
    assert_eq!((tensor!(-7, &device)?.rank(), tensor!(-7, &device)?.item::<i32>()?), (0, -7));
    assert_eq!(tensor!([true, false], &device)?.to_vec::<bool>()?, [true, false]);
    assert_eq!(tensor!([f16::ONE; 3], &device)?.dtype(), DType::F16);
    assert_eq!(tensor!([0.5], &device)?.dtype(), DType::F64);
    assert_eq!(tensor!([[0f32; 3]; 0], &device)?.shape(), [0, 3]);

    let deepest = [[[[[[[[1, 2]]]]]]]];
    assert_eq!(tensor!(deepest, &device)?.shape(), [1, 1, 1, 1, 1, 1, 1, 2]);
    let too_deep = "tensor: shape [1, 1, 1, 1, 1, 1, 1, 1, 2] has more than 8 axes";
    assert_fails(tensor!([deepest], &device), ErrorKind::Limit, too_deep);
    Ok(())
}

#[test]
fn dims_checks_the_rank() -> Result<()> {
    let x = ramp(&device())?;
    assert_eq!((x.dims::<3>()?, x.sum(..)?.dims::<0>()?), ([2, 3, 4], []));
    assert_fails(x.dims::<2>(), ErrorKind::Shape, "dims: shape [2, 3, 4] has rank 3, not 2");
    Ok(())
}

#[test]
fn integers_drop_an_axis_and_ranges_keep_it() -> Result<()> {
    let device = device();
    let x = ramp(&device)?;
    let dispatches = device.counters().dispatches;
    let cases: [(Tensor, &[usize], &[i32]); 9] = [
        (x.i((1, 2, 3))?, &[], &[23]),
        (x.i((-1, -3))?, &[4], &[12, 13, 14, 15]),
        (x.i((0, 1.., -1))?, &[2], &[7, 11]),
        (x.i((.., 1..2, 0))?, &[2, 1], &[4, 16]),
        (x.i((1usize, -2isize, 1usize..=2))?, &[2], &[17, 18]),
        (x.i((0u32, Slice::new(None, None, -2), 1i64))?, &[2], &[9, 1]),
        (x.i((0, 5.., 0))?, &[0], &[]),
        (x.i(1)?.i(..-2)?.i((0,))?, &[4], &[12, 13, 14, 15]),
        (x.i(vec![Subscript::from(..), 2.into(), 0.into()])?, &[2], &[8, 20]),
    ];
    assert_eq!(device.counters().dispatches, dispatches, "each is a view");
    for (view, shape, elements) in cases {
        assert_eq!((view.shape(), &view.to_vec::<i32>()?[..]), (shape, elements));
    }
    let deepest = x.reshape([1, 2, 1, 3, 1, 1, 4, 1])?;
    assert_eq!(deepest.i((0, .., 0, 1, 0, -1, 2, 0))?.to_vec::<i32>()?, [6, 18]);
    Ok(())
}

#[test]
fn bad_subscripts_are_errors() -> Result<()> {
    let x = ramp(&device())?;
    assert_fails(x.i((0, 3)), ErrorKind::Index, "i: index 3 is out of range for axis 1 of size 3");
    assert_fails(x.i(-3), ErrorKind::Index, "i: index -3 is out of range for axis 0 of size 2");
    assert_fails(x.i(..0)?.i(0), ErrorKind::Index, "i: index 0 is out of range for axis 0 of size 0");
    let huge = format!("i: index {} is out of range for axis 0 of size 2", usize::MAX);
    assert_fails(x.i(usize::MAX), ErrorKind::Index, &huge);
    let too_many = "i: there are more subscripts, 4, than shape [2, 3, 4] has axes";
    assert_fails(x.i((0, 0, 0, ..)), ErrorKind::Argument, too_many);
    assert_fails(x.i(Slice::new(0, 1, 0)), ErrorKind::Argument, "i: the step of a slice cannot be zero");
    Ok(())
}

#[test]
fn gradients_flow_through_subscripts_eagerly_and_compiled() -> Result<()> {
    let device = device();
    let slope = jit(grad(|x: Tensor| x.i((-1, 1..))?.square())).strict(true);
    for last in [6f32, 7.0] {
        let x = tensor!([[1.0, 2.0, 3.0], [4.0, 5.0, last]], &device)?;
        assert_eq!(floats(&slope.call(x)?), [0.0, 0.0, 0.0, 0.0, 10.0, 2.0 * last]);
    }
    assert_eq!(device.counters().replays, 1);
    Ok(())
}

mod with_a_glob_of_the_crate {
    use wspore::*;

    trait Own {
        fn dims(&self) -> usize;
        fn i(&self) -> usize;
    }

    impl Own for Tensor {
        fn dims(&self) -> usize {
            self.rank()
        }

        fn i(&self) -> usize {
            self.len()
        }
    }

    #[test]
    fn a_program_keeps_its_own_dims_and_i() -> Result<()> {
        let x = Tensor::full([2, 3], 0, &Device::host())?;
        assert_eq!((x.dims(), x.i()), (2, 6));
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct Pair {
    left: Tensor,
    right: Tensor,
}

// Not in the order of the declaration, which must not matter.
wspore::tree!(Pair { right, left });

#[derive(Clone, Debug)]
struct Scaled<T> {
    inner: T,
    leaves: Vec<Tensor>,
    scale: f32,
    r#type: &'static str,
}

wspore::tree!([T: Tree] Scaled<T> { inner, scale: _, leaves, r#type: _, });

fn scaled(left: f32, scale: f32, device: &Device) -> Scaled<Pair> {
    let inner = Pair { left: vector([left], device), right: vector([3.0], device) };
    Scaled { inner, leaves: vec![vector([1.0], device)], scale, r#type: "product" }
}

#[test]
fn a_struct_gets_its_gradients_in_its_own_fields() -> Result<()> {
    let f = |x: Scaled<Pair>| (x.inner.left * x.inner.right)? * x.scale - &x.leaves[0];
    let slopes = grad(f)(scaled(2.0, 10.0, &device()))?;
    assert_eq!([&slopes.inner.left, &slopes.inner.right, &slopes.leaves[0]].map(floats), [[30.0], [20.0], [-1.0]]);
    assert_eq!((slopes.scale, slopes.r#type), (10.0, "product"));
    Ok(())
}

#[test]
fn a_compiled_function_follows_a_structs_tensors_and_records_again_for_another_static_field() -> Result<()> {
    let device = device();
    let f = jit(|x: Scaled<Pair>| {
        let inner = Pair { left: (&x.inner.left * x.scale)?, right: x.inner.right.neg()? };
        Ok(Scaled { inner, ..x })
    });
    for (left, scale) in [(1.0, 2.0), (5.0, 2.0), (5.0, 4.0), (7.0, 2.0)] {
        let y = f.call(scaled(left, scale, &device))?;
        assert_eq!((floats(&y.inner.left), floats(&y.inner.right), y.scale), (vec![left * scale], vec![-3.0], scale));
    }
    assert_eq!((device.counters().recordings, device.counters().replays), (2, 2));
    Ok(())
}

#[test]
fn taking_a_static_value_that_was_not_put_is_an_error() {
    let mut leaves = Leaves::default();
    leaves.put_static(&1u8);
    assert_fails(leaves.take_static::<bool>(), ErrorKind::Argument, "take: no bool was put here");
    assert_fails(leaves.take_static::<u8>(), ErrorKind::Argument, "take: this takes more than was put");
}

#[test]
fn a_boxed_function_may_borrow_and_keeps_its_recordings_and_options() -> Result<()> {
    struct Trainer<'a> {
        step: BoxedJit<'a, Tensor, Tensor>,
    }

    let device = device();
    let weight = Parameter::new(vector([2.0], &device))?;
    let step = jit(|x: Tensor| x * weight.value()).name("scale");
    step.call(vector([1.0], &device))?;
    let trainer = Trainer { step: step.boxed() };
    let y = std::thread::scope(|scope| scope.spawn(|| trainer.step.call(vector([4.0], &device))).join().unwrap())?;
    assert_eq!(floats(&y), [8.0]);
    assert_eq!((device.counters().recordings, device.counters().replays), (1, 1));

    let reads = jit(|x: Tensor| x.item::<f32>().map(drop)).strict(true).boxed();
    assert_eq!(reads.call(y).unwrap_err().kind(), ErrorKind::Graph);
    Ok(())
}

#[test]
fn item_async_reads_and_fails_as_item_does() -> Result<()> {
    let device = device();
    let x = vector([1.0, 2.0], &device);
    assert_eq!(pollster::block_on(x.i(1)?.item_async::<f32>())?, 2.0);
    for bad in [x.clone(), tensor!(1, &device)?, x.gather(&tensor!([2], &device)?, 0)?] {
        assert_eq!(pollster::block_on(bad.item_async::<f32>()).unwrap_err(), bad.item::<f32>().unwrap_err());
    }
    Ok(())
}

#[test]
fn a_sequential_gives_its_layers() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let last = Linear::new(3, 1, &random)?;
    let net = Sequential::new().then(Linear::new(2, 3, &random)?).map(Tensor::relu).then(last.clone());
    assert_eq!((net.len(), net.is_empty(), Sequential::new().is_empty()), (3, false, true));
    assert_eq!(net.iter().map(|layer| layer.parameters().len()).collect::<Vec<_>>(), [2, 0, 2]);
    assert_eq!(net.get(2).unwrap().parameters(), last.parameters());
    assert_eq!(net.get_as::<Linear>(2).unwrap().weight, last.weight);
    assert!(net.get(3).is_none() && net.get_as::<Linear>(3).is_none() && net.get_as::<Embedding>(0).is_none());

    let x = vector([1.0, -2.0], random.device());
    let by_hand = net.iter().try_fold(x.clone(), |x, layer| layer.construct(&x))?;
    assert_eq!(floats(&by_hand), floats(&net.construct(&x)?));
    Ok(())
}

struct Block {
    fc: Linear,
}

wspore::module!(Block { fc });

impl Cell for Block {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        self.fc.construct(x)?.relu()
    }
}

struct Net {
    blocks: Vec<Block>,
}

wspore::module!(Net { blocks });

impl Cell for Net {
    type Output = Tensor;

    fn construct(&self, x: &Tensor) -> Result<Tensor> {
        self.blocks.iter().try_fold(x.clone(), |x, block| block.construct(&x))
    }
}

/// Its fourth block does not fit the third.
fn misfit_net(random: &Generator) -> Result<Net> {
    let blocks = [2, 2, 2, 5].map(|inputs| Ok(Block { fc: Linear::new(inputs, 2, random)? }));
    Ok(Net { blocks: blocks.into_iter().collect::<Result<_>>()? })
}

#[track_caller]
fn failing_layer(cell: &impl Cell, x: &Tensor) -> Option<String> {
    cell.construct(x).err().expect("the cell fails").layer().map(String::from)
}

#[test]
fn an_error_gives_its_layer_eagerly_and_under_grad_and_jit() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let (net, x) = (misfit_net(&random)?, vector([1.0, 2.0], random.device()));
    let unwalked = net.construct(&x).unwrap_err();
    assert_eq!(unwalked.layer(), None);

    let loss = |x: Tensor| Ok(net.value_and_grad(|net| net.construct(&x)?.sum(..))?.0);
    let errors = [
        loss(x.clone()),
        net.construct(&x),
        grad(|x: Tensor| net.construct(&x))(x.clone()),
        jit(loss).call(x.clone()),
        nn::Context::new(random.device()).mode(Mode::Graph).compile(&net).call(x.clone()),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert_eq!(error.layer(), Some("blocks.3.fc"));
        assert_eq!((&error, error.to_string()), (&unwalked, unwalked.to_string()));
        assert_eq!(format!("{error:?}"), format!("{error} (Shape, in layer blocks.3.fc)"));
    }
    assert_eq!(x.reshape([3]).unwrap_err().layer(), None);
    Ok(())
}

#[test]
fn a_sequential_gives_the_innermost_position_with_no_walk() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let x = vector([1.0, 2.0], random.device());
    let net = Sequential::new().map(Tensor::relu).then(misfit_net(&random)?);
    assert_eq!(failing_layer(&net, &x).unwrap(), "1.blocks.3.fc");

    let function = Sequential::new().map(Tensor::relu).map(|x| x.reshape([3]));
    assert_eq!(failing_layer(&function, &x).unwrap(), "1");
    let outer = Sequential::new().then(function);
    assert_eq!(failing_layer(&outer, &x).unwrap(), "0.1");
    let model = [outer];
    model.parameters();
    assert_eq!(failing_layer(&model[0], &x).unwrap(), "0.0.1");
    Ok(())
}

#[test]
fn every_kind_of_layer_gives_its_path() -> Result<()> {
    fn check(layer: impl Cell, x: &Tensor) {
        let model = [layer];
        model.parameters();
        assert_eq!(failing_layer(&model[0], x).as_deref(), Some("0"), "{}", std::any::type_name_of_val(&model));
    }

    let device = device();
    let (random, x) = (Generator::new(0, &device)?, tensor!(1f64, &device)?);
    check(Embedding::new(2, 2, &random)?, &x);
    check(nn::Conv1d::new(1, 1, 1, Default::default(), &random)?, &x);
    check(nn::Conv2d::new(1, 1, 1, Default::default(), &random)?, &x);
    check(nn::ConvTranspose2d::new(1, 1, 1, Default::default(), &random)?, &x);
    check(nn::MaxPool2d::new(2, Default::default()), &x);
    check(nn::AvgPool2d::new(2, Default::default()), &x);
    check(nn::Dropout::new(0.5, &random)?, &x);
    check(nn::LayerNorm::new([2], &device)?, &x);
    check(nn::RmsNorm::new([2], &device)?, &x);
    check(nn::GroupNorm::new(1, 2, &device)?, &x);
    check(nn::BatchNorm::new(2, &device)?, &x);
    check(nn::MultiheadAttention::new(2, 1, &random)?, &x);
    check(nn::Lstm::new(1, 1, Default::default(), &random)?, &x);
    check(nn::Gru::new(1, 1, Default::default(), &random)?, &x);
    Ok(())
}

#[test]
fn tied_renamed_and_cloned_layers_give_their_own_paths() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let x = vector([1.0], random.device());
    let table = Embedding::new(4, 2, &random)?;
    let head = Linear::from_parameters(table.weight.clone(), None);
    head.weight.set_name("vocabulary");
    let model = (table, head.clone(), head);
    model.parameters();
    assert_eq!([&model.1, &model.2].map(|head| failing_layer(head, &x).unwrap()), ["1", "2"]);

    let shared = Arc::new(model.2);
    let twice = [shared.clone(), shared];
    twice.parameters();
    assert_eq!(failing_layer(&twice[1], &x).unwrap(), "0", "one layer in two places has its first path");
    Ok(())
}

#[test]
fn a_path_survives_a_checkpoint_and_a_walk_of_a_part_and_follows_a_move() -> Result<()> {
    let random = Generator::new(0, &device())?;
    let (mut net, x) = (misfit_net(&random)?, vector([1.0, 2.0], random.device()));
    let optimizer = Optimizer::new(&net, optim::Sgd::new(0.1))?;
    let folder = tempfile::tempdir().unwrap();
    Checkpoint::new(&net, &optimizer, &random).save(folder.path().join("net.safetensors"))?;
    net.blocks.set_trainable(false);
    net.blocks[3].set_trainable(true);
    assert_eq!(failing_layer(&net, &x).unwrap(), "blocks.3.fc");

    let moved = Sequential::new().then(net.blocks.remove(3));
    assert_eq!(failing_layer(&moved, &x).unwrap(), "0.fc");
    Ok(())
}
