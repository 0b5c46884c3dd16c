//! What a save does to the files around it.

use std::fs;
use std::path::Path;

use wspore::io::{AdapterOptions, load_npy, save_adapter, save_npy, save_weights};
use wspore::nn::{Linear, Lora};
use wspore::{Device, ErrorKind, Generator, Result, Tensor};

fn save(path: &Path, value: u8) -> Result<()> {
    save_npy(path, &Tensor::full([100_000], value, &Device::host())?)
}

/// The one value that the file has throughout.
fn value_in(path: &Path) -> Result<u8> {
    let values = load_npy(path, &Device::host())?.to_vec::<u8>()?;
    assert!(values.iter().all(|value| *value == values[0]));
    Ok(values[0])
}

fn count(folder: impl AsRef<Path>) -> usize {
    fs::read_dir(folder).unwrap().count()
}

/// The test runs itself again in a child, which the system kills for writing past a limit on a file's size.
#[cfg(unix)]
#[test]
fn the_next_save_removes_what_a_killed_one_left() -> Result<()> {
    const TARGET: &str = "WSPORE_TEST_SAVES_TO";
    if let Some(path) = std::env::var_os(TARGET) {
        return save(path.as_ref(), 2);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("n".repeat(255));
    save(&path, 1)?;
    for _ in 0..2 {
        let child = std::process::Command::new("sh")
            .args(["-c", "ulimit -c 0 && ulimit -f 8 && exec \"$@\"", "sh"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(TARGET, &path)
            .output();
        assert_eq!((child.unwrap().status.code(), count(&folder), value_in(&path)?), (None, 2, 1));
    }
    save(&path, 3)?;
    assert_eq!((count(&folder), value_in(&path)?), (1, 3));
    Ok(())
}

#[test]
fn saves_to_one_path_at_once_all_succeed_and_one_of_them_stays() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("file");
    std::thread::scope(|scope| {
        for value in 0..40 {
            scope
                .spawn(move || (0..3).for_each(|_| save(path, value).and_then(|()| value_in(path).map(drop)).unwrap()));
        }
    });
    assert_eq!(count(&folder), 1);
    Ok(())
}

#[test]
fn a_read_only_file_is_not_replaced() -> Result<()> {
    let (random, folder) = (Generator::new(0, &Device::host())?, tempfile::tempdir().unwrap());
    let (path, layer) = (folder.path().join("adapter_config.json"), Linear::new(1, 1, &random)?);
    save(&path, 1)?;
    let mut permissions = path.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    let adapted = Lora::new(layer.clone(), 1, 1.0, &random)?;
    for outcome in
        [save(&path, 2), save_weights(&path, &layer), save_adapter(&folder, &adapted, AdapterOptions::default())]
    {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.message().contains("read-only"), "{error}");
    }
    assert_eq!((count(&folder), value_in(&path)?), (1, 1));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_link_to_nothing_gets_its_target() -> Result<()> {
    let (random, folder) = (Generator::new(0, &Device::host())?, tempfile::tempdir().unwrap());
    let path = |name| folder.path().join(name);
    for (link, target) in [("latest", "file"), ("tuned", "adapter")] {
        std::os::unix::fs::symlink(target, path(link)).unwrap();
    }
    save(&path("latest"), 1)?;
    save_adapter(path("tuned"), &Lora::new(Linear::new(1, 1, &random)?, 1, 1.0, &random)?, AdapterOptions::default())?;
    assert_eq!((value_in(&path("file"))?, count(path("adapter"))), (1, 2));
    assert!(path("latest").is_symlink() && path("tuned").is_symlink());
    Ok(())
}
