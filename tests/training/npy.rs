use std::fs;

use fastrand::Rng;
use wspore::io::load_npy;
use wspore::{DType, Device, ErrorKind, Result, Tensor};

use crate::{data, numbers};

fn load(bytes: &[u8]) -> Result<Tensor> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    load_npy(file.path(), &Device::host())
}

fn with_header(text: &str, data: &[u8]) -> Vec<u8> {
    [&b"\x93NUMPY\x01\x00"[..], &(text.len() as u16).to_le_bytes(), text.as_bytes(), data].concat()
}

#[test]
fn files_load_as_numpy_wrote_them() -> Result<()> {
    let device = Device::auto()?;
    for (name, dtype, shape) in [
        ("fortran", DType::F32, &[2, 3, 4][..]),
        ("big_endian_fortran", DType::I16, &[2, 3, 4]),
        ("big_endian", DType::F64, &[2, 3, 4]),
        ("rank_0", DType::U64, &[]),
        ("empty", DType::F16, &[2, 0, 4]),
    ] {
        let tensor = load_npy(data(&format!("{name}.npy")), &device)?;
        assert_eq!((tensor.dtype(), tensor.shape()), (dtype, shape));
        assert_eq!(numbers(&tensor), (0..tensor.len()).map(|at| at as f64).collect::<Vec<_>>(), "{name}");
    }
    Ok(())
}

#[test]
fn headers_load_as_other_writers_spell_them() -> Result<()> {
    for text in [
        "{\"shape\":(2L,),\"fortran_order\":False,\"descr\":\"u1\"}",
        "{ 'descr' : '=u1' ,\n'fortran_order':True,'shape':( 2 , ) , }\r\n",
    ] {
        assert_eq!(load(&with_header(text, &[3, 4]))?.to_vec::<u8>()?, [3, 4]);
    }
    Ok(())
}

#[test]
fn truncated_foreign_and_boastful_files_are_refused() {
    let whole = fs::read(data("fortran.npy")).unwrap();
    let shaped = |shape: &str| with_header(&format!("{{'descr':'<f8','fortran_order':False,'shape':{shape}}}"), &[]);
    let mut cases: Vec<_> = (0..whole.len()).step_by(7).map(|length| (whole[..length].to_vec(), "cut short")).collect();
    cases.extend([
        ([&whole[..], &whole].concat(), "bytes follow"),
        (b"PK\x03\x04 an archive".to_vec(), "unzip"),
        (b"\x93NUMPY\x04\x00\x00\x00".to_vec(), "version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "claims"),
        (shaped("(2000000000,)"), "cut short"),
        (shaped("(4294967296, 4294967296, 0)"), "past the limit"),
        (shaped("(99999999999999999999999,)"), "a size"),
        (shaped("(-1,)"), "a size"),
        (fs::read(data("complex.npy")).unwrap(), "<c8"),
        (fs::read(data("records.npy")).unwrap(), "records"),
    ]);
    for (bytes, wanted) in cases {
        let error = load(&bytes).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.message().contains(wanted), "{error} should say {wanted:?}");
    }
}

/// `WSPORE_FUZZ_ROUNDS` makes this run longer.
#[test]
fn a_mutated_file_is_refused_or_accounts_for_its_bytes() {
    let originals = ["fortran", "big_endian_fortran", "big_endian", "rank_0", "empty"]
        .map(|name| fs::read(data(&format!("{name}.npy"))).unwrap());
    let words: [&[u8]; 10] =
        [b"(", b")", b",", b"'", b"0", b"4294967296", b"True", b"'shape':", b"\xf0\x9f", b"1,1,1,1,1,1,"];
    let mut rng = Rng::with_seed(1);
    for _ in 0..std::env::var("WSPORE_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap()) {
        let mut bytes = originals[rng.usize(..originals.len())].clone();
        for _ in 0..rng.usize(1..4) {
            let (at, word) = (rng.usize(..80), words[rng.usize(..words.len())]);
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes[at..at + word.len()].copy_from_slice(word),
                // The header's padding takes up the slack, so that its length still holds.
                _ => {
                    bytes[at..120].rotate_right(word.len());
                    bytes[at..at + word.len()].copy_from_slice(word);
                }
            }
        }
        match load(&bytes) {
            Ok(tensor) => assert!(tensor.to_bytes().unwrap().len() < bytes.len(), "{bytes:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Format, "{bytes:?}"),
        }
    }
}
