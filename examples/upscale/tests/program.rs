//! The whole program, and what it leaves on the disk.

use std::fs;
use std::path::Path;

use image::{ColorType, GrayAlphaImage, LumaA};
use tempfile::tempdir;

use super::{HEIGHT, WIDTH, jpeg, waves};
use crate::output::Output;
use crate::{Arguments, run};

/// With so many steps, a refusal that came after training would never come.
fn refusal(photo: &Path, out: &Path) -> String {
    run(&Arguments { photo: Some(photo.into()), out: out.into(), steps: u32::MAX.into() }).unwrap_err().to_string()
}

#[test]
fn a_grey_photo_with_alpha_is_enlarged_as_one() {
    let folder = tempdir().unwrap();
    let (photo, out) = (folder.path().join("photo.png"), folder.path().join("out.png"));
    GrayAlphaImage::from_fn(WIDTH, HEIGHT, |x, y| LumaA([4 * x as u8, 8 * y as u8])).save(&photo).unwrap();
    run(&Arguments { photo: Some(photo), out: out.clone(), steps: 20 }).unwrap();
    let enlarged = image::open(out).unwrap();
    assert_eq!((enlarged.color(), enlarged.width(), enlarged.height()), (ColorType::La8, 2 * WIDTH, 2 * HEIGHT));
    for (x, y, &LumaA([grey, alpha])) in enlarged.into_luma_alpha8().enumerate_pixels() {
        assert!(grey.abs_diff(2 * x as u8) <= 4 && alpha.abs_diff(4 * y as u8) <= 4, "{grey}, {alpha} at {x}, {y}");
    }
}

#[test]
fn bad_input_is_refused_before_training_and_nothing_is_written() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let whole = jpeg(|_| ());
    fs::write(path("whole.jpg"), &whole).unwrap();
    fs::write(path("cut.jpg"), &whole[..whole.len() * 3 / 4]).unwrap();
    waves(32_751, 8).save(path("wide.png")).unwrap();
    waves(7, 8).save(path("tiny.png")).unwrap();
    fs::write(path("old.jpg"), "old").unwrap();
    fs::create_dir(path("folder.png")).unwrap();
    for (photo, out, reason) in [
        ("cut.jpg", "new.png", "cut.jpg: the file is cut short"),
        ("cut.jpg", "old.jpg", "cut.jpg: the file is cut short"),
        ("wide.png", "old.jpg", "write 65502 by 16 as a PNG"),
        ("tiny.png", "new.png", "at least 8 by 8"),
        ("old.jpg", "new.png", "not a PNG or JPEG"),
        ("whole.jpg", "whole.jpg", "the photo itself"),
        ("whole.jpg", "new.gif", "must end in"),
        ("whole.jpg", "absent/new.png", "no such folder"),
        ("whole.jpg", "folder.png", "not a file"),
    ] {
        let refusal = refusal(&path(photo), &path(out));
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert_eq!(fs::read(path("old.jpg")).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 6);
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out.png");
    fs::write(&path, "old").unwrap();
    let output = Output::new(&path, None).unwrap();
    let failure = output.write(|file| {
        file.write_all(&[0; 100_000])?;
        Err("the disk is full".into())
    });
    assert_eq!(failure.unwrap_err().to_string(), "the disk is full");
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".into(), 1));
    output.write(|file| Ok(file.write_all(b"new")?)).unwrap();
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"new".into(), 1));
}

#[cfg(unix)]
#[test]
fn writing_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir().unwrap();
    let (file, link) = (folder.path().join("file.png"), folder.path().join("link.png"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    Output::new(&link, None).unwrap().write(|file| Ok(file.write_all(b"new")?)).unwrap();
    assert!(link.is_symlink());
    assert_eq!(
        (fs::read(&file).unwrap(), file.metadata().unwrap().permissions().mode() & 0o777),
        (b"new".into(), 0o640)
    );
}
