//! Inputs, replays and control flow.

use wspore::onnx::Dimension;
use wspore::prelude::*;

use crate::draft::{BOOL, Draft, FLOAT, INT64, floats, graph, header, ints, node, nodes, scalar, typed};
use crate::{assert_refused, device};

#[test]
fn a_wrong_input_is_told_what_the_model_takes() -> Result<()> {
    let device = device();
    let inputs = [typed("ids", INT64, "batch 3"), typed("mask", BOOL, "batch 3")];
    let model = graph("", nodes("y = Where mask ids ids"), vec![], "y").parts(11, inputs).model(17).load(&device)?;
    assert_eq!(model.inputs()[0].shape(), Some(&[Dimension::Dynamic("batch".into()), Dimension::Fixed(3)][..]));
    let (ids, mask) = (tensor!([[1i64, 2, 3]], &device)?, ("mask", tensor!([[true; 3]], &device)?));
    assert_eq!(model.run(&[mask.clone(), ("ids", ids.clone())])?[0].to_vec::<i64>()?, [1, 2, 3]);

    let (run, takes) = (|name, ids| model.run(&[(name, ids), mask.clone()]), "the model takes ids: i64[batch, 3]");
    assert_refused(run("ids", ids.cast(DType::I32)?), ErrorKind::DType, &format!("{takes}, and was given i32[1, 3]"));
    assert_refused(run("ids", ids.flatten(0)?), ErrorKind::Shape, &format!("{takes}, and was given i64[3]"));
    assert_refused(run("ids", ids.transpose(0, 1)?), ErrorKind::Shape, takes);
    assert_refused(
        run("id", ids.clone()),
        ErrorKind::Argument,
        &format!("no input \"id\"; {takes}, mask: bool[batch, 3]"),
    );
    assert_refused(run("mask", ids.clone()), ErrorKind::Argument, "given twice");
    assert_refused(model.run(&[("ids", ids.clone())]), ErrorKind::Argument, &format!("\"mask\" is missing; {takes}"));
    assert_refused(model.construct(&ids), ErrorKind::Argument, takes);
    assert_refused(
        run("ids", ids.tile([2, 1])?).and(model.run(&[("ids", ids.tile([2, 1])?), ("mask", mask.1.tile([3, 1])?)])),
        ErrorKind::Shape,
        "Where node \"y\": select",
    );
    Ok(())
}

#[test]
fn an_initializer_that_is_an_input_is_its_default() -> Result<()> {
    let device = device();
    let model = graph("x w", nodes("y = Mul x w"), vec![scalar("w", 2.0)], "y").model(17).load(&device)?;
    let x = tensor!(3f32, &device)?;
    assert_eq!((model.inputs().len(), model.construct(&x)?.item::<f32>()?), (1, 6.0));
    assert_eq!(model.run(&[("x", x.clone()), ("w", x)])?[0].item::<f32>()?, 9.0);
    Ok(())
}

#[test]
fn shapes_and_all_that_follows_from_them_replay() -> Result<()> {
    let device = device();
    let body = graph("i go sum", nodes("more = Identity go; next = Add sum flat"), vec![], "more next");
    let mut all = nodes(
        "shape = Shape x; rows = Gather shape zero; count = ReduceProd shape; flat = Reshape x count;
         ramp = Range zero rows one; long = Mul rows hundred; steps = Range zero long one; last = Gather steps minus;
         is_tall = Greater last hundred; always = Equal one one",
    );
    let [then, otherwise] = ["z = Neg sum", "z = Abs sum"].map(|text| graph("", nodes(text), vec![], "z"));
    all.push(node("sum = Loop rows always flat").set_graph("body", body));
    all.push(node("y = If is_tall").set_graph("then_branch", then).set_graph("else_branch", otherwise));
    let numbers = [("zero", 0), ("one", 1), ("minus", -1), ("hundred", 100)].map(|(name, int)| ints(name, &[], &[int]));
    let model = graph("x", all, numbers.into(), "y ramp").model(17).load(&device)?;
    let compiled = jit(|x: Tensor| model.run(&[("x", x)])).strict(true);
    for (rows, value, want) in [(1, 1f32, 2f32), (3, 1.0, -4.0), (1, 5.0, 10.0), (3, 2.0, -8.0)] {
        let outputs = compiled.call(Tensor::full([rows, 2], value, &device)?.contiguous()?)?;
        assert_eq!(outputs[0].to_vec::<f32>()?, vec![want; 2 * rows]);
        assert_eq!(outputs[1].to_vec::<i64>()?, Vec::from_iter(0..rows as i64));
    }
    assert_eq!(device.counters().replays, 2);
    Ok(())
}

#[test]
fn pythons_floats_are_folded_in_f64() -> Result<()> {
    let device = device();
    let mut all = nodes("shape = Shape x; scaled = Mul wide tenth; floor = Floor scaled; y = ConstantOfShape size");
    all.extend([node("wide = Cast shape").set_int("to", 11), node("size = Cast floor").set_int("to", INT64)]);
    // An f32 would round this to 0.1, and keep all of the 3.
    let tenth = header("tenth", 11, &[]).text(9, (0.1f64 - 1e-12).to_le_bytes());
    let model = graph("x", all, vec![tenth], "y").model(17).load(&device)?;
    assert_eq!(model.construct(&Tensor::zeros([30], DType::F32, &device)?)?.shape(), [2]);
    Ok(())
}

#[test]
fn a_loop_ends_by_its_data_and_may_never_start() -> Result<()> {
    let device = device();
    let body = graph("i go x", nodes("next = Add x x; more = Less next limit"), vec![], "more next");
    let all = vec![
        node("go = Less x limit"),
        node("y all = Loop _ go x").set_graph("body", body.parts(12, [typed("x", FLOAT, "1")])),
    ];
    let model = graph("x", all, vec![scalar("limit", 10.0)], "y all").model(17).load(&device)?;
    let compiled = jit(|x: Tensor| model.run(&[("x", x)]));
    for (start, end, all) in [(1f32, 16f32, &[1f32, 2.0, 4.0, 8.0][..]), (3.0, 12.0, &[3.0, 6.0]), (11.0, 11.0, &[])] {
        let outputs = compiled.call(tensor!([start], &device)?)?;
        assert_eq!((outputs[0].item::<f32>()?, outputs[1].shape()), (end, &[all.len(), 1][..]));
        assert_eq!(outputs[1].to_vec::<f32>()?, all);
    }
    Ok(())
}

#[test]
fn sequences_are_lists_of_tensors() -> Result<()> {
    let device = device();
    let all = vec![
        node("rows = SplitToSequence x").set_int("keepdims", 0),
        node("scaled = SequenceMap rows w").set_graph("body", graph("row by", nodes("z = Mul row by"), vec![], "z")),
        node("last = SequenceAt rows minus"),
        node("more = SequenceInsert scaled last zero"),
        node("fewer = SequenceErase more"),
        node("count = SequenceLength fewer"),
        node("y = ConcatFromSequence fewer").set_int("axis", 1).set_int("new_axis", 1),
    ];
    let initializers = vec![floats("w", &[2], &[10.0, 100.0]), ints("minus", &[], &[-1]), ints("zero", &[], &[0])];
    let model = graph("x", all, initializers, "y count").model(17).load(&device)?;
    let outputs = model.run(&[("x", tensor!([[1f32, 2.0], [3.0, 4.0], [5.0, 6.0]], &device)?)])?;
    assert_eq!((outputs[0].to_vec::<f32>()?, outputs[1].item::<i64>()?), (vec![5.0, 10.0, 30.0, 6.0, 200.0, 400.0], 3));
    Ok(())
}

#[test]
fn values_are_dropped_after_their_last_use() -> Result<()> {
    let device = device();
    let chain = (0..64).map(|at| node(&format!("v{} = Tanh v{at}", at + 1))).collect();
    let model = graph("v0", chain, vec![], "v64").model(17).load(&device)?;
    let x = Tensor::new([1 << 16], vec![1f32; 1 << 16], &device)?;
    model.construct(&x)?.to_bytes()?;
    assert!(device.counters().peak_bytes <= 8 << 18, "{:?}", device.counters());
    Ok(())
}

#[test]
fn draws_differ_by_run_and_repeat_by_seed() -> Result<()> {
    let device = device();
    let load = |node: Draft| graph("x", vec![node], vec![], "y").model(17).load(&device);
    let (model, x) =
        (load(node("y = RandomNormalLike x").set_float("mean", 5.0))?, Tensor::zeros([4096], DType::F32, &device)?);
    let compiled = jit(|x: Tensor| model.construct(&x)).strict(true);
    let [first, second] = [compiled.call(x.clone())?, compiled.call(x.clone())?];
    assert!((first.mean(..)?.item::<f32>()? - 5.0).abs() < 0.1 && first.to_bytes()? != second.to_bytes()?);
    model.reseed(0)?;
    assert_eq!(compiled.call(x.clone())?.to_bytes()?, first.to_bytes()?);

    let seeded = load(node("y = RandomUniformLike x").set_float("seed", 3.0))?;
    assert_refused(seeded.construct(&x), ErrorKind::Argument, "Model::reseed");
    seeded.reseed(3)?;
    assert!((seeded.construct(&x)?.mean(..)?.item::<f32>()? - 0.5).abs() < 0.05);
    Ok(())
}
