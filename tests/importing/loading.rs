//! Files, external data and limits.

use std::fs;

use wspore::onnx::Model;
use wspore::prelude::*;

use crate::draft::{Draft, FLOAT, function, graph, header, node, nodes, typed};
use crate::{assert_refused, device};

const DATA: [u8; 12] = [9, 9, 9, 9, 0, 0, 0x80, 0x3f, 0, 0, 0, 0x40];

/// A model that gives the floats 1 and 2, if `location` holds [`DATA`].
fn external(location: &str, shape: &[i64]) -> Vec<u8> {
    let entries =
        [("location", location), ("offset", "4")].map(|(key, value)| Draft::default().text(1, key).text(2, value));
    graph("", nodes("y = Relu w"), vec![header("w", FLOAT, shape).parts(13, entries).int(14, 1)], "y").model(17).bytes()
}

fn output(model: &Model) -> Result<Vec<f32>> {
    model.construct(&Vec::new())?[0].to_vec()
}

#[test]
fn external_data_come_from_the_folder_or_from_bytes() -> Result<()> {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("data/wé ights"), DATA).unwrap();
    let path = folder.path().join("model.onnx");
    for location in ["data/wé ights", "./data/wé ights", "data\\wé ights"] {
        fs::write(&path, external(location, &[2])).unwrap();
        assert_eq!(output(&Model::load(&path, &device)?)?, [1.0, 2.0]);
    }
    let bytes = external("w.bin", &[2]);
    assert_eq!(output(&Model::from_bytes_with_data(&bytes, &[("w.bin", &DATA)], &device)?)?, [1.0, 2.0]);
    assert_refused(Model::from_bytes(&bytes, &device), ErrorKind::Argument, "its data are in \"w.bin\"");
    assert_refused(
        Model::from_bytes_with_data(&bytes, &[("w.bin", &DATA[..11])], &device),
        ErrorKind::Format,
        "cut short",
    );
    fs::write(&path, bytes).unwrap();
    assert_refused(Model::load(&path, &device), ErrorKind::Io, "\"w.bin\", which must be beside the model");
    Ok(())
}

#[test]
fn data_outside_the_folder_are_refused() {
    let (device, root) = (device(), tempfile::tempdir().unwrap());
    let (secret, path) = (root.path().join("secret"), root.path().join("inner/model.onnx"));
    fs::create_dir(root.path().join("inner")).unwrap();
    fs::write(&secret, DATA).unwrap();
    let mut locations = vec!["../secret", "..\\secret", "a/../../secret", secret.to_str().unwrap()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&secret, root.path().join("inner/link")).unwrap();
        locations.push("link");
    }
    for location in locations {
        fs::write(&path, external(location, &[2])).unwrap();
        assert_refused(Model::load(&path, &device), ErrorKind::Format, "outside the model's folder");
    }
}

#[cfg(unix)]
#[test]
fn a_hubs_cache_of_links_loads() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| root.path().join(name));
    [&blobs, &snapshot].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for (name, blob, bytes) in
        [("model.onnx", "a1", external("model.onnx_data", &[2])), ("model.onnx_data", "b2", DATA.into())]
    {
        fs::write(blobs.join(blob), bytes).unwrap();
        std::os::unix::fs::symlink(blobs.join(blob), snapshot.join(name)).unwrap();
    }
    assert_eq!(output(&Model::load(snapshot.join("model.onnx"), &device())?)?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn sizes_that_the_file_cannot_hold_are_refused() {
    let host = Device::host();
    let load = |shape: &[i64]| {
        graph("", nodes("y = Relu w"), vec![header("w", FLOAT, shape).text(9, DATA)], "y").model(17).load(&host)
    };
    assert_refused(load(&[1 << 30]), ErrorKind::Format, "takes 4294967296 bytes, and there are 12");
    assert_refused(load(&[2]), ErrorKind::Format, "takes 8 bytes, and there are 12");
    assert_refused(load(&[1 << 40, 1 << 40, 0]), ErrorKind::Limit, "past the limit");
    assert_refused(load(&[-3, -1]), ErrorKind::Format, "negative");
    assert_refused(
        Model::from_bytes_with_data(&external("w", &[1 << 30]), &[("w", &DATA)], &host),
        ErrorKind::Format,
        "cut short",
    );
}

#[test]
fn all_that_is_unsupported_is_listed_at_once() {
    let branch = graph("", nodes("z = TfIdfVectorizer x"), vec![], "z");
    let mut all = nodes("a = com.microsoft.FusedConv x; b = com.microsoft.FusedConv a; c = Relu b");
    all.extend([
        node("d = Cast c").set_int("to", 17),
        node("e = RoiAlign c c c").set_text("mode", "max"),
        node("y = If x").set_graph("then_branch", branch.clone()).set_graph("else_branch", branch),
    ]);
    let model = graph("x", all, vec![header("w", 22, &[2])], "y").parts(11, [typed("words", 8, "n")]).model(21);
    assert_eq!(
        model.load(&device()).unwrap_err().to_string(),
        "onnx: the model needs what is not supported:
  4-bit integers, in initializer \"w\"
  8-bit floats, in node \"d\"
  RoiAlign in max mode, in node \"e\"
  TfIdfVectorizer, in node \"z\" and 1 more
  com.microsoft.FusedConv, in node \"a\" and 1 more
  strings, in input \"words\""
    );
    for opset in [6, 30] {
        let model = graph("x", nodes("y = Relu x"), vec![], "y").model(opset);
        assert_refused(model.load(&device()), ErrorKind::Format, &format!("opset {opset}, which is not from 7 to 29"));
    }
}

#[test]
fn another_kind_of_file_is_named() {
    let (device, whole) = (device(), graph("x", nodes("y = Relu x"), vec![], "y").model(17).bytes());
    let files: [(&[u8], _); 6] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (b"\x14\0\0\0ORTM\0\0\0\0", "ONNX Runtime's own format"),
        (b"GGUF\x03\0\0\0\0\0\0\0", "GgufFile"),
        (b"", "it has no graph"),
        (&whole[..whole.len() / 2], "cut short"),
    ];
    files
        .into_iter()
        .for_each(|(bytes, cause)| assert_refused(Model::from_bytes(bytes, &device), ErrorKind::Format, cause));
}

#[test]
fn a_broken_graph_is_refused_and_an_unsorted_one_runs() -> Result<()> {
    let device = device();
    let load = |text| graph("x", nodes(text), vec![], "y").model(17).load(&device);
    assert_refused(load("y = Relu a; a = Identity y"), ErrorKind::Format, "a cycle");
    assert_refused(load("y = Relu a"), ErrorKind::Format, "reads \"a\", which nothing gives");
    assert_refused(load("y = Relu x; y = Neg x"), ErrorKind::Format, "gives \"y\" twice");
    assert_eq!(load("y = Add a b; b = Neg a; a = Abs x")?.construct(&tensor!(-3, &device)?)?.item::<i32>()?, 0);
    Ok(())
}

#[test]
fn nesting_and_inlining_have_limits() {
    let device = device();
    let nested = (0..200).fold(graph("", vec![], vec![], "x"), |inner, _| {
        graph("", vec![node("y = If x").set_graph("then_branch", inner)], vec![], "y")
    });
    assert_refused(nested.model(17).load(&device), ErrorKind::Format, "nested too deeply");

    let calling = |functions: Vec<Draft>| {
        graph("x", nodes("y = local.F0 x"), vec![], "y").model(17).parts(25, functions).load(&device)
    };
    assert_refused(calling(vec![function("F0", nodes("y = local.F0 x"))]), ErrorKind::Limit, "nest more than 32 deep");
    let doubling =
        |level| function(&format!("F{level}"), nodes(&format!("a = local.F{0} x; y = local.F{0} a", level + 1)));
    let functions = (0..30).map(doubling).chain([function("F30", nodes("y = Relu x"))]).collect();
    assert_refused(calling(functions), ErrorKind::Limit, "when inlined");
}

#[test]
fn a_function_takes_attributes_from_its_call_or_its_defaults() -> Result<()> {
    let device = device();
    let referring = |node: Draft, name, to| node.attribute(name, 1, Draft::default().text(21, to));
    let default = Draft::default().set_float("slope", 0.5).0.into_iter().map(|(_, field)| (11, field));
    let inner = function("Inner", vec![referring(node("y = LeakyRelu x"), "alpha", "slope")]);
    let inner = default.fold(inner, |function, (number, field)| function.with(number, field));
    let outer = function("Outer", vec![referring(node("y = local.Inner x"), "slope", "leak")]);
    let calls = vec![node("a = local.Outer x").set_float("leak", 0.25), node("b = local.Outer x")];
    let model = graph("x", calls, vec![], "a b").model(17).parts(25, [inner, outer]).load(&device)?;
    let outputs = model.run(&[("x", tensor!(-8f32, &device)?)])?;
    assert_eq!([outputs[0].item::<f32>()?, outputs[1].item()?], [-2.0, -4.0]);
    Ok(())
}
