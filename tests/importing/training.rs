//! A model as a `Module`.

use std::path::PathBuf;

use wspore::io::{Checkpoint, TensorFile};
use wspore::nn::loss::{Reduction, cross_entropy};
use wspore::onnx::Model;
use wspore::optim::Adam;
use wspore::prelude::*;

use crate::draft::{BOOL, Draft, floats, graph, header, node, nodes, scalar};
use crate::{assert_close, device};

fn names(parameters: Vec<(String, Parameter)>) -> Vec<String> {
    parameters.into_iter().map(|(name, _)| name).collect()
}

/// As PyTorch's older exporter writes a model in train mode.
fn network(device: &Device) -> Result<Model> {
    let mut all = nodes(
        "second.bias = Identity first.bias; scales = Mul half doubled; a = Resize x _ scales; b = Mul a gain;
         c = Mul b /Constant_output_0; e = Add d second.bias; y = Dropout e ratio trains",
    );
    all.push(node("d _ _ = BatchNormalization c weight first.bias mean variance").set_int("training_mode", 1));
    let initializers = vec![
        floats("half", &[3], &[0.5; 3]),
        floats("doubled", &[3], &[2.0, 2.0, 1.0]),
        scalar("gain", 2.0),
        scalar("/Constant_output_0", 3.0),
        scalar("ratio", 0.5),
        header("trains", BOOL, &[]).text(9, [1]),
        floats("weight", &[2], &[1.0, 2.0]),
        floats("first.bias", &[2], &[0.0; 2]),
        floats("mean", &[2], &[0.0, 1.0]),
        floats("variance", &[2], &[4.0, 9.0]),
    ];
    graph("x", all, initializers, "y").model(15).load(device)
}

#[test]
fn weights_train_and_settings_and_statistics_do_not() -> Result<()> {
    let model = network(&device())?;
    assert_eq!(names(model.named_parameters()), ["gain", "weight", "first.bias", "second.bias"]);
    assert_eq!(names(model.named_state()), ["gain", "weight", "first.bias", "mean", "variance", "second.bias"]);
    Ok(())
}

#[test]
fn the_newer_exporters_marks_tell_folded_weights_from_folded_constants() -> Result<()> {
    let entry = |key: &str, value: &str| Draft::default().text(1, key).text(2, value);
    let signature = "p_fc: PARAMETER target='fc.weight'\nb_pe: BUFFER target='pe' persistent=True";
    let (folded, kind) = ("pkg.onnxscript.optimizer.folded_from", "pkg.torch.export.graph_signature.InputSpec.kind");
    let marks =
        [("val_1", folded, "['fc.weight']"), ("slice_1", folded, "['pe', 'val_0']"), ("mean", kind, "CONSTANT_TENSOR")];
    let mut initializers = Vec::from(["val_1", "slice_1", "mean"].map(|name| floats(name, &[2], &[1.0, 2.0])));
    initializers.extend([
        floats("mask", &[2], &[0.0, f32::NEG_INFINITY]),
        scalar("time_constant", 1.0),
        scalar("val_2", 1.0),
    ]);
    let model = graph("x", nodes("y = Sum x val_1 slice_1 mean mask time_constant val_2"), initializers, "y")
        .parts(13, marks.map(|(name, key, value)| Draft::default().text(1, name).parts(4, [entry(key, value)])))
        .parts(16, [entry("pkg.torch.export.ExportedProgram.graph_signature", signature)]);
    assert_eq!(names(model.model(18).load(&device())?.named_parameters()), ["val_1", "time_constant"]);
    Ok(())
}

#[test]
fn a_training_export_follows_the_mode() -> Result<()> {
    let device = device();
    let (model, x) = (network(&device)?, Tensor::full([64, 2, 4], 1f32, &device)?);
    let (compiled, mean) = (jit(|x: Tensor| model.construct(&x)).strict(true), model.named_state().swap_remove(3).1);
    model.set_training(false);
    assert_close(&compiled.call(x.clone())?.at(0, 0)?, &tensor!([[3f32; 2], [10.0 / 3.0; 2]], &device)?);
    assert_eq!(mean.value().to_vec::<f32>()?, [0.0, 1.0]);
    model.set_training(true);
    model.named_state()[5].1.assign(&tensor!([1f32, 1.0], &device)?)?;
    let y = compiled.call(x)?.to_vec::<f32>()?;
    assert!(
        y.iter().all(|&y| y == 0.0 || (y - 2.0).abs() < 1e-2)
            && (96..160).contains(&y.iter().filter(|&&y| y == 0.0).count())
    );
    assert_close(&mean.value(), &tensor!([0.6f32, 1.5], &device)?);
    Ok(())
}

#[test]
fn a_checkpoint_resumes_a_run() -> Result<()> {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let (random, path) = (Generator::new(0, &device)?, folder.path().join("checkpoint.safetensors"));
    let x = random.normal([8, 2, 4], 0.0, 1.0, DType::F32)?;
    let start = || network(&device).and_then(|model| Ok((Optimizer::new(&model, Adam::new(0.1))?, model)));
    let step = |(optimizer, model): &(Optimizer, Model)| {
        let (loss, gradients) = model.value_and_grad(|model| (model.construct(&x)? - 1.0)?.square()?.mean(..))?;
        optimizer.step(&gradients).and(loss.item::<f32>())
    };
    let (first, second) = (start()?, start()?);
    step(&first)?;
    Checkpoint::new(&first.1, &first.0, first.1.generator()).save(&path)?;
    Checkpoint::new(&second.1, &second.0, second.1.generator()).load(&path)?;
    assert_eq!([step(&first)?, step(&first)?], [step(&second)?, step(&second)?]);
    Ok(())
}

#[test]
#[ignore = "needs the folder that tests/onnx/tools/finetune.py writes, in WSPORE_ONNX_FINETUNE"]
fn exported_classifiers_follow_pytorchs_losses() -> Result<()> {
    let (device, folder) = (device(), PathBuf::from(std::env::var_os("WSPORE_ONNX_FINETUNE").expect("it is set")));
    for name in ["bert", "cnn"] {
        let model = Model::load(folder.join(name).join("model.onnx"), &device)?;
        let mut run = TensorFile::open(folder.join(name).join("run.safetensors"))?;
        let inputs = model.inputs().iter().map(|info| run.read(info.name(), &device)).collect::<Result<Vec<_>>>()?;
        let (labels, optimizer) = (run.read("labels", &device)?, Optimizer::new(&model, Adam::new(1e-3))?);
        let step = jit(|inputs: Vec<Tensor>| {
            let (loss, gradients) =
                model.value_and_grad(|model| cross_entropy(&model.construct(&inputs)?[0], &labels, Reduction::Mean))?;
            optimizer.step(&gradients).map(|()| loss)
        });
        let (step, want) = (step.strict(true), run.read("losses", &device)?);
        let losses =
            Tensor::stack(&(0..want.len()).map(|_| step.call(inputs.clone())).collect::<Result<Vec<_>>>()?, 0)?;
        println!("{name}: the largest difference in {} is {}", want, (&losses - &want)?.abs()?.max(..)?);
        assert_close(&losses, &want);
    }
    Ok(())
}
