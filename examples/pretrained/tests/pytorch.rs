//! The three default models against PyTorch's outputs, which make_expected.py writes. The first run downloads them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pretrained::bert::{self, Bert};
use pretrained::gpt2::{self, Gpt2};
use pretrained::photo;
use pretrained::resnet::{self, ResNet};
use pretrained::source::Source;
use wspore::io::TensorFile;
use wspore::{Device, DeviceKind, Tensor};

fn adapter() -> Result<Device> {
    let device = Device::auto()?;
    ensure!(device.kind() != DeviceKind::Host, "these tests need a wgpu adapter");
    Ok(device)
}

fn expected() -> Result<TensorFile> {
    Ok(TensorFile::open("tests/expected.safetensors")?)
}

fn input(key: &str) -> Result<String> {
    Ok(expected()?.metadata(key).with_context(|| format!("no input {key}"))?.into())
}

/// Each row must be within 1e-3 of PyTorch's, relative to that row's largest value.
fn assert_matches(name: &str, rows: &[Vec<f32>], device: &Device) -> Result<()> {
    let wanted = expected()?.read(name, &Device::host())?;
    let mut worst = 0f32;
    assert_eq!(rows.len(), wanted.shape()[0]);
    for (row, wanted) in rows.iter().zip(wanted.to_vec::<f32>()?.chunks(wanted.shape()[1])) {
        assert_eq!(row.len(), wanted.len());
        let largest = wanted.iter().fold(0f32, |largest, value| largest.max(value.abs()));
        for (found, wanted) in row.iter().zip(wanted) {
            let error = (found - wanted).abs() / largest;
            assert!(error <= 1e-3, "{name}: {found} is not {wanted}, where the largest is {largest}");
            worst = worst.max(error);
        }
    }
    println!("{name}: off by {worst:.1e} of the largest value on {device}");
    Ok(())
}

#[test]
fn gpt2_replays_its_way_to_pytorchs_tokens() -> Result<()> {
    let device = adapter()?;
    let model = Gpt2::load(&Source::new(gpt2::DEFAULT)?, &device)?;
    let steps = model.greedy(&model.encode(&input("prompt")?)?, 20)?.collect::<Result<Vec<_>, _>>()?;
    let tokens: Vec<_> = steps.iter().map(|step| step.token as i32).collect();
    assert_eq!(tokens, expected()?.read("gpt2.tokens", &Device::host())?.to_vec::<i32>()?);

    // One recording for the prompt, and one for a single token.
    let counters = device.counters();
    assert_eq!((counters.recordings, counters.replays, counters.fallbacks), (2, 18, 0));

    let stride = input("logit_stride")?.parse()?;
    let thin = |logits: &Tensor| Ok(logits.to_vec()?.into_iter().step_by(stride).collect());
    let rows = steps.iter().map(|step| thin(&step.logits)).collect::<Result<Vec<_>>>()?;
    assert_matches("gpt2.logits", &rows, &device)
}

#[test]
fn resnet_gives_timms_logits_from_the_same_file() -> Result<()> {
    let device = adapter()?;
    let model = ResNet::load(&Source::new(resnet::DEFAULT)?, &device)?;
    let whole = photo::open(Path::new("../upscale/coffee.png"))?;
    let part = image::imageops::crop_imm(&whole, 200, 30, 151, 200).to_image();
    let rows = [model.classify(&whole)?.to_vec()?, model.classify(&part)?.to_vec()?];
    assert_eq!(model.class_names()?[967], "espresso");
    assert_matches("resnet.logits", &rows, &device)
}

#[test]
fn bert_gives_pytorchs_embeddings_and_cuts_a_long_text() -> Result<()> {
    let device = adapter()?;
    let model = Bert::load(&Source::new(bert::DEFAULT)?, &device)?;
    let texts: Vec<String> = serde_json::from_str(&input("texts")?)?;
    let embedded = texts.iter().map(|text| model.embed(text)).collect::<Result<Vec<_>>>()?;
    assert_eq!(embedded.iter().map(|text| text.cut_to).collect::<Vec<_>>(), [None, None, None, Some(256)]);
    let rows = embedded.iter().map(|text| text.vector.to_vec()).collect::<Result<Vec<_>, _>>()?;
    assert_matches("embed.vectors", &rows, &device)
}
