//! What the commands say about bad input. None of this needs a model or the network.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

fn assert_refused(folder: &Path, arguments: &[&str], reason: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pretrained"));
    command.args(arguments).current_dir(folder).env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", folder.join("cache"));
    let output = command.env("WSPORE_DEVICE", "host").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    assert!(message.contains(reason) && output.stdout.is_empty(), "{message}");
}

#[test]
fn a_missing_model_is_named() {
    let folder = tempdir().unwrap();
    assert_refused(folder.path(), &["gpt2", "Hi", "--model", "./absent"], "there is no folder \"./absent\"");
    assert_refused(folder.path(), &["embed", "Hi", "--model", "."], ". has no config.json");
    assert_refused(folder.path(), &["embed", "Hi", "--model", "not/cached"], "not/cached is not a folder");
}

#[test]
fn a_wrong_or_broken_config_is_refused() {
    let folder = tempdir().unwrap();
    for (config, reason) in [
        (r#"{"model_type": "bert"}"#, "is a model of kind bert"),
        (r#"{"model_type": "gpt2"}"#, "missing field `vocab_size`"),
        (r#"{"model_type": "#, "config.json of .: EOF"),
    ] {
        fs::write(folder.path().join("config.json"), config).unwrap();
        assert_refused(folder.path(), &["gpt2", "Hi", "--model", "."], reason);
    }
}

#[test]
fn a_bad_image_is_refused_before_any_download() {
    let folder = tempdir().unwrap();
    let photo = fs::read("../upscale/coffee.png").unwrap();
    assert_refused(folder.path(), &["resnet", "photo.png"], "cannot read photo.png");
    for bytes in [&[][..], b"not an image", &photo[..photo.len() / 2]] {
        fs::write(folder.path().join("photo.png"), bytes).unwrap();
        assert_refused(folder.path(), &["resnet", "photo.png"], "cannot read photo.png");
    }
}

#[test]
fn a_cut_jpeg_is_refused() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("photo.jpg");
    image::open("../upscale/coffee.png").unwrap().into_rgb8().save(&path).unwrap();
    assert_eq!(pretrained::photo::open(&path).unwrap(), image::open(&path).unwrap().into_rgb8());
    let whole = fs::read(&path).unwrap();
    for length in [100, whole.len() / 2, whole.len() - 3] {
        fs::write(&path, &whole[..length]).unwrap();
        assert_refused(folder.path(), &["resnet", "photo.jpg"], "cut short");
    }
}
