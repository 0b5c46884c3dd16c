//! Layers that an exporter spelt out. Each is compared with the same formula in plain ops.

use wspore::onnx::Model;
use wspore::prelude::*;
use wspore::{KeepAxes, grad};

use crate::draft::{Draft, floats, graph, header, ints, node, nodes, scalar};
use crate::{assert_close, device};

fn operators(model: &Model) -> Vec<&str> {
    model.operators().into_keys().collect()
}

fn runs_attention(model: &Model, inputs: &[Tensor]) -> Result<bool> {
    let folder = tempfile::tempdir().unwrap();
    jit(|inputs: Vec<Tensor>| model.construct(&inputs)).save_graphs(folder.path()).call(inputs.to_vec())?;
    let recorded = std::fs::read_to_string(folder.path().join("graph-0.txt")).unwrap();
    assert_ne!(recorded.contains("attention"), recorded.contains("softmax"), "{recorded}");
    Ok(recorded.contains("attention"))
}

fn layer_norm(axes: [i64; 2], weight: &[i64]) -> Draft {
    let mut all = vec![
        node("mean = ReduceMean x").set_ints("axes", &axes[..1]),
        node("var = ReduceMean square").set_ints("axes", &axes[1..]),
    ];
    all.extend(nodes(
        "d = Sub x mean; square = Pow d two; v = Add eps var; s = Sqrt v; n = Div d s; m = Mul w n; y = Add m w",
    ));
    graph("x", all, vec![scalar("two", 2.0), scalar("eps", 0.01), floats("w", weight, &[1.0, -2.0, 3.0])], "y")
        .model(11)
}

#[test]
fn a_layer_norm_is_fused_along_any_axis_and_a_lookalike_is_not() -> Result<()> {
    let device = device();
    let x = Generator::new(0, &device)?.normal([2, 3, 3], 1.0, 2.0, DType::F32)?;
    for (axes, shape) in [([-1, -1], &[3][..]), ([1, 1], &[3, 1]), ([1, 1], &[3]), ([1, 2], &[3])] {
        let model = layer_norm(axes, shape).load(&device)?;
        assert_eq!(operators(&model).contains(&"LayerNormalization"), axes[0] == axes[1]);
        let weight = model.named_parameters().into_iter().find(|(name, _)| name == "w").unwrap().1.value();
        let centred = (&x - x.mean(KeepAxes(axes[0] as isize)))?;
        let deviation = (centred.square()?.mean(KeepAxes(axes[1] as isize))? + 0.01)?.sqrt();
        assert_close(&model.construct(&x)?, &(((centred / deviation)? * &weight)? + &weight)?);
    }
    Ok(())
}

#[test]
fn the_older_exporters_detours_through_f64_are_not_taken() -> Result<()> {
    let device = device();
    let mut all =
        nodes("d = Sub x mean; square = Pow wide two; v = Add var eps; s = Sqrt v; n = Div wide s; y = Mul narrow x");
    all.extend(["mean = ReduceMean x", "var = ReduceMean square"].map(|text| node(text).set_ints("axes", &[-1])));
    all.extend(
        [("wide = Cast d", 11), ("narrow = Cast n", 10), ("double = Cast z", 11)]
            .map(|(text, to)| node(text).set_int("to", to)),
    );
    all.push(node("is_inf = IsInf double").set_int("detect_negative", 0));
    let doubles = [("two", 2f64), ("eps", 0.0)].map(|(name, value)| header(name, 11, &[]).text(9, value.to_le_bytes()));
    let model = graph("x z", all, doubles.into(), "y is_inf").model(13).load(&device)?;
    let (x, z) =
        (tensor!([1f32, 3.0], &device)?.cast(DType::F16)?, tensor!([f32::INFINITY, f32::NEG_INFINITY, 1.0], &device)?);
    let outputs = model.construct(&vec![x, z])?;
    assert_eq!(outputs[0].to_vec::<wspore::f16>()?, [-1.0, 3.0].map(wspore::f16::from_f32));
    assert_eq!(outputs[1].to_vec::<bool>()?, [true, false, false]);
    Ok(())
}

#[test]
fn gelu_is_fused_only_with_its_own_constants() -> Result<()> {
    let device = device();
    let x = Tensor::linspace(-3.0, 3.0, 13, DType::F32, &device)?;
    for (root, is_gelu) in [(std::f32::consts::SQRT_2, true), (1.41, false)] {
        let all = nodes("a = Div x root; b = Erf a; c = Add b one; d = Mul half x; y = Mul c d");
        let model = graph("x", all, vec![scalar("root", root), scalar("one", 1.0), scalar("half", 0.5)], "y")
            .model(13)
            .load(&device)?;
        assert_eq!(operators(&model) == ["Gelu"], is_gelu);
        assert_close(&model.construct(&x)?, &((((&x / root)?.erf()? + 1.0)? * &x)? * 0.5)?);
    }
    Ok(())
}

#[test]
fn attention_keeps_its_meaning_whatever_masks_it() -> Result<()> {
    let device = device();
    let random = Generator::new(0, &device)?;
    let [q, k, v] = [[2, 3, 4], [2, 4, 5], [2, 5, 4]].map(|shape| random.normal(shape, 0.0, 1.0, DType::F32).unwrap());
    // The last query sees no key.
    let hidden = tensor!([[false, true, false, true, true], [false; 5], [true; 5]], &device)?;
    for (fill, axis, is_fused) in [(f32::MIN, -1, true), (-5.0, -1, false), (f32::MIN, 1, false)] {
        let mut all = nodes("a = MatMul q k; b = Div a temperature; c = Where hidden val_fill b; y = MatMul p v");
        all.push(node("p = Softmax c").set_int("axis", axis));
        let model = graph("q k v hidden", all, vec![scalar("temperature", 2.0), scalar("val_fill", fill)], "y")
            .model(13)
            .load(&device)?;
        let inputs = vec![q.clone(), k.clone(), v.clone(), hidden.clone()];
        let plain =
            |temperature: Tensor| hidden.select(fill, q.matmul(&k)? / temperature)?.softmax(axis as isize)?.matmul(&v);
        assert_close(&model.construct(&inputs)?[0], &plain(tensor!(2f32, &device)?)?);

        assert_eq!(runs_attention(&model, &inputs)?, is_fused);

        let seeing = |y: &Tensor| y.narrow(..2, 1)?.square()?.sum(..);
        let gradients = model.value_and_grad(|model| seeing(&model.construct(&inputs)?[0]))?.1;
        let want = grad(|temperature: Tensor| seeing(&plain(temperature)?))(tensor!(2f32, &device)?)?;
        assert_close(gradients.get(&model.parameters()[0]).unwrap(), &want);
    }
    Ok(())
}

#[test]
fn attention_is_fused_across_reshapes_that_keep_its_matrices() -> Result<()> {
    let device = device();
    let random = Generator::new(0, &device)?;
    let shapes: [&[usize]; 5] = [&[6, 4, 2], &[6, 2, 4], &[6, 4, 2], &[4, 4], &[2, 1, 1, 4]];
    let inputs = shapes.map(|shape| random.normal(shape, 0.0, 1.0, DType::F32).unwrap());
    let [q, k, v, bias, mask] = &inputs;
    for (split, is_fused) in [([2, 3, 4, 4], true), ([2, 4, 3, 4], false)] {
        let mut all = nodes(
            "a = MatMul q k; b = Add a bias; c = Reshape b split; d = Add c mask; e = Reshape d merged;
             blind = IsNaN p; f = Where blind /zero p; y = MatMul f v",
        );
        all.push(node("p = Softmax e").set_int("axis", 2));
        let zero =
            node("/zero = Constant").attribute("value", 4, Draft::default().parts(5, [floats("", &[1], &[0.0])]));
        let sizes = vec![ints("split", &[4], &split), ints("merged", &[3], &[-1, 4, 4])];
        let model = graph("q k v bias mask", [all, vec![zero]].concat(), sizes, "y").model(14).load(&device)?;
        let scores = ((q.matmul(k)? + bias)?.reshape(split.map(|size| size as usize))? + mask)?;
        assert_close(&model.construct(&inputs.to_vec())?[0], &scores.reshape([6, 4, 4])?.softmax(2)?.matmul(v)?);
        assert_eq!(runs_attention(&model, &inputs)?, is_fused);
    }
    Ok(())
}
