//! The GGUF reader, on files that are written here byte by byte.

use wspore::io::{GgufFile, GgufValue, TensorFile};
use wspore::{DType, Device, ErrorKind, Quantization, Result};

use crate::mutation::written;
use crate::{device, floats};

fn text(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&(text.as_ref().len() as u64).to_le_bytes(), text.as_ref()].concat()
}

fn array(kind: u32, count: u64, items: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &count.to_le_bytes(), items].concat()
}

/// A file under construction.
#[derive(Clone, Default)]
struct Draft {
    keys: Vec<Vec<u8>>,
    tensors: Vec<Vec<u8>>,
    data: Vec<u8>,
    alignment: usize,
}

impl Draft {
    fn new() -> Self {
        Self { alignment: 32, ..Self::default() }
    }

    fn aligned(alignment: u32) -> Self {
        Self { alignment: alignment.max(1) as usize, ..Self::new() }.key(
            "general.alignment",
            4,
            alignment.to_le_bytes(),
        )
    }

    fn key(mut self, name: impl AsRef<[u8]>, kind: u32, value: impl AsRef<[u8]>) -> Self {
        self.keys.push([&text(name)[..], &kind.to_le_bytes(), value.as_ref()].concat());
        self
    }

    /// Lists a tensor, and adds no data. `sizes` are in the file's order.
    fn entry(mut self, name: &str, sizes: &[u64], kind: u32, offset: u64) -> Self {
        let (rank, sizes) = ((sizes.len() as u32).to_le_bytes(), bytemuck::cast_slice(sizes));
        self.tensors.push([&text(name)[..], &rank, sizes, &kind.to_le_bytes(), &offset.to_le_bytes()].concat());
        self
    }

    fn tensor(mut self, name: &str, sizes: &[u64], kind: u32, data: &[u8]) -> Self {
        let offset = self.data.len().next_multiple_of(self.alignment);
        self.data.resize(offset, 0xAA);
        self.data.extend(data);
        self.entry(name, sizes, kind, offset as u64)
    }

    fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.keys.len()].map(|count| (count as u64).to_le_bytes()).concat();
        let mut bytes = [b"GGUF\x03\0\0\0".to_vec(), counts, self.keys.concat(), self.tensors.concat()].concat();
        if !self.tensors.is_empty() {
            bytes.resize(bytes.len().next_multiple_of(self.alignment), 0xAA);
        }
        [bytes, self.data.clone()].concat()
    }
}

/// Opens `bytes` as a file, which stays readable after it has lost its name.
fn open(bytes: &[u8]) -> Result<GgufFile> {
    GgufFile::open(written(bytes))
}

/// Q8_0 blocks with a scale of one half, whose elements count up from -64.
fn blocks(count: i8) -> Vec<u8> {
    let block = |at: i8| [0, 0x38].into_iter().chain((0..32).map(move |index| (32 * at - 64 + index) as u8));
    (0..count).flat_map(block).collect()
}

fn model(draft: Draft) -> Draft {
    draft
        .key("name", 8, text("spore"))
        .key("causal", 7, [1])
        .key("tokens", 9, array(8, 2, &[text("a"), text("é")].concat()))
        .key("nested", 9, array(9, 2, &[array(0, 2, &[1, 2]), array(6, 0, &[])].concat()))
        .tensor("plain", &[3, 2], 0, bytemuck::cast_slice(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0]))
        .tensor("half", &[2, 1], 1, &[0, 0x3C, 0, 0xC0])
        .tensor("experts", &[32, 1, 2], 8, &blocks(2))
        .tensor("small", &[256], 23, &[0; 136])
}

#[cfg(target_os = "linux")]
#[test]
fn a_tensor_past_the_adapters_limit_is_refused_unread() -> Result<()> {
    // F32, and Q8_0 that fits only while it is packed, or not even then.
    for (kind, count, bytes) in [(0, 1 << 27, 4 << 27), (8, 1 << 27, 34 << 22), (8, 1 << 29, 34 << 24)] {
        let header = Draft::new().entry("large", &[count], kind, 0).bytes();
        let file = written(&header);
        file.as_file().set_len(header.len() as u64 + bytes).unwrap();
        let file = GgufFile::open(file)?;
        crate::weight_files::assert_refused_unread(|device| {
            if count == 1 << 27 {
                file.read("large", device).map(drop)
            } else {
                file.quantized("large", device).map(drop)
            }
        })?;
    }
    Ok(())
}

#[test]
fn metadata_of_every_type_reads() -> Result<()> {
    let values = [
        (0, vec![200], GgufValue::U8(200)),
        (1, vec![200], GgufValue::I8(-56)),
        (2, vec![1, 128], GgufValue::U16(32769)),
        (3, vec![1, 128], GgufValue::I16(-32767)),
        (4, vec![255; 4], GgufValue::U32(u32::MAX)),
        (5, vec![255; 4], GgufValue::I32(-1)),
        (6, 0.5f32.to_le_bytes().into(), GgufValue::F32(0.5)),
        (7, vec![0], GgufValue::Bool(false)),
        (8, text(" 孢子\r\n\0"), GgufValue::String(" 孢子\r\n\0".into())),
        (8, text([0xE5, 0xAD]), GgufValue::Bytes(vec![0xE5, 0xAD])),
        (9, array(0, 1, &[7]), GgufValue::Array(vec![GgufValue::U8(7)])),
        (10, vec![255; 8], GgufValue::U64(u64::MAX)),
        (11, vec![255; 8], GgufValue::I64(-1)),
        (12, 0.1f64.to_le_bytes().into(), GgufValue::F64(0.1)),
    ];
    for (kind, bytes, value) in values {
        let file =
            open(&Draft::new().key("one", kind, &bytes).key("two", 9, array(kind, 2, &bytes.repeat(2))).bytes())?;
        assert_eq!(file.keys(), ["one", "two"]);
        assert_eq!((file.metadata("one"), file.metadata("absent")), (Some(&value), None));
        assert_eq!(file.metadata("two").and_then(GgufValue::as_array), Some(&[value.clone(), value][..]));
    }
    Ok(())
}

#[test]
fn a_value_converts_only_where_it_fits() {
    let numbers = |value: GgufValue| (value.as_u64(), value.as_i64(), value.as_f64());
    assert_eq!(numbers(GgufValue::I8(-1)), (None, Some(-1), Some(-1.0)));
    assert_eq!(numbers(GgufValue::U64(1 << 63)), (Some(1 << 63), None, Some(2f64.powi(63))));
    assert_eq!(numbers(GgufValue::F32(2.0)), (None, None, Some(2.0)));
    assert_eq!(numbers(GgufValue::String("1".into())), (None, None, None));
    assert_eq!((GgufValue::Bool(true).as_bool(), GgufValue::U8(1).as_bool()), (Some(true), None));
}

#[test]
fn tensors_read_with_their_axes_reversed_at_any_version_and_alignment() -> Result<()> {
    let (device, counted) = (device(), Vec::from_iter((-64..0).map(|step| step as f32 / 2.0)));
    for (version, draft) in [(3, Draft::new()), (2, Draft::new()), (3, Draft::aligned(1)), (3, Draft::aligned(4096))] {
        let mut bytes = model(draft).bytes();
        bytes[4] = version;
        let file = open(&bytes)?;
        assert_eq!(file.names(), ["plain", "half", "experts", "small"]);
        let (plain, experts) = (file.read("plain", &device)?, file.read("experts", &device)?);
        assert_eq!((plain.shape(), floats(&plain)), (&[2, 3][..], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
        assert_eq!((experts.shape(), &floats(&experts)), (&[2, 1, 32][..], &counted));

        let packed = file.quantized("experts", &device)?;
        assert_eq!((packed.format(), packed.shape()), (Quantization::Q8_0, [2, 32]));
        assert_eq!(floats(&file.quantized("half", &device)?.dequantize(DType::F32)?), [1.0, -2.0]);
        assert_eq!((file.quantization("half")?, file.quantization("plain")?), (Some(Quantization::F16), None));
        assert_eq!(file.quantized("plain", &device).unwrap_err().kind(), ErrorKind::DType);
        assert_eq!(file.shape("absent").unwrap_err().kind(), ErrorKind::Format);
    }
    Ok(())
}

#[test]
fn plain_tensors_keep_their_dtype_and_bytes() -> Result<()> {
    use DType::{BF16, F16, F32, F64, I8, I16, I32, I64};
    let device = device();
    for (kind, dtype) in [(0, F32), (1, F16), (24, I8), (25, I16), (26, I32), (27, I64), (28, F64), (30, BF16)] {
        for (sizes, count) in [(&[][..], 1), (&[3], 3), (&[0, 2], 0)] {
            let data = Vec::from_iter(1..=count * dtype.size() as u8);
            let tensor = open(&Draft::new().tensor("x", sizes, kind, &data).bytes())?.read("x", &device)?;
            assert_eq!((tensor.dtype(), tensor.rank(), tensor.to_bytes()?), (dtype, sizes.len(), data));
        }
    }
    Ok(())
}

#[test]
fn each_packed_format_has_ggmls_number_and_size() -> Result<()> {
    use Quantization::{BF16, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K};
    let small = [(2, Q4_0, 8 * 18), (3, Q4_1, 8 * 20), (6, Q5_0, 8 * 22), (7, Q5_1, 8 * 24), (30, BF16, 512)];
    for (kind, format, bytes) in small.into_iter().chain([(12, Q4K, 144), (13, Q5K, 176), (14, Q6K, 210)]) {
        let file = open(&Draft::new().tensor("x", &[256], kind, &vec![0; bytes]).bytes())?;
        let packed = file.quantized("x", &Device::host())?;
        assert_eq!((packed.format(), packed.shape(), packed.bytes()), (format, [1, 256], bytes as u64));
    }
    Ok(())
}

#[test]
fn another_format_is_named_when_its_tensor_is_asked_for() -> Result<()> {
    let host = Device::host();
    for (kind, bytes, name) in [(10, 84, "Q2_K"), (11, 110, "Q3_K"), (23, 136, "IQ4_XS"), (999, 1, "ggml type 999")] {
        let file = open(&Draft::new().tensor("x", &[256, 1], kind, &vec![0; bytes]).bytes())?;
        assert_eq!(file.shape("x")?, [1, 256]);
        let asked = [file.read("x", &host).err(), file.quantized("x", &host).err(), file.quantization("x").err()];
        for error in asked.map(Option::unwrap) {
            assert!(error.kind() == ErrorKind::Format && error.message().contains(name), "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let bytes = model(Draft::new()).bytes();
    for length in 0..bytes.len() {
        let error = open(&bytes[..length]).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.message().contains("cut short"), "{length}: {error}");
    }
}

/// Files that are refused, each with a part of the message.
fn refused() -> Vec<(Vec<u8>, &'static str)> {
    let patched = |at: usize, patch: &[u8]| {
        let mut bytes = model(Draft::new()).bytes();
        bytes[at..at + patch.len()].copy_from_slice(patch);
        bytes
    };
    let key = |kind, value: &[u8]| Draft::new().key("k", kind, value).bytes();
    let listed = |sizes: &[u64], kind, offset| model(Draft::new()).entry("x", sizes, kind, offset).bytes();
    let nested = [array(9, 1, &[]).repeat(10_000), array(0, 0, &[])].concat();
    let many_keys = [patched(16, &100_001u64.to_le_bytes()), vec![0; 100_001 * 13]].concat();
    vec![
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html>".into(), "HTML"),
        (b"\x02\0\0\0\0\0\0\0{}".into(), "safetensors"),
        (patched(0, b"tjgg"), "old GGML format"),
        (patched(4, &3u32.to_be_bytes()), "big-endian"),
        (patched(4, &[1]), "version 1"),
        (patched(4, &[4]), "version 4"),
        (model(Draft::new()).key("split.count", 2, [3, 0]).bytes(), "one of 3 parts"),
        (patched(8, &[255; 8]), "18446744073709551615 tensors"),
        (patched(20, &[1]), "4294967300 keys"),
        (many_keys, "keys are past the limit"),
        (key(8, &[255; 8]), "key \"k\": the file is cut short or damaged"),
        (key(9, &array(10, 1 << 61, &[])), "2305843009213693952 items"),
        (key(9, &array(0, 4_194_305, &vec![0; 4_194_305])), "past their limit"),
        (key(9, &nested), "nested past the limit"),
        (key(9, &array(13, 0, &[])), "13 is not a type"),
        (key(7, &[2]), "2 is not a bool"),
        (Draft::new().key([255], 0, [0]).bytes(), "not UTF-8"),
        (Draft::new().key([b'k'; 65_536], 0, [0]).bytes(), "a name of 65536 bytes"),
        (model(Draft::new()).key("name", 0, [0]).bytes(), "key \"name\" comes twice"),
        (model(Draft::new()).tensor("half", &[], 24, &[0]).bytes(), "tensor \"half\" comes twice"),
        (model(Draft::aligned(0)).bytes(), "general.alignment"),
        (model(Draft::aligned(3)).bytes(), "general.alignment"),
        (model(Draft::new()).key("general.alignment", 8, text("32")).bytes(), "general.alignment"),
        (listed(&[1; 9], 0, 0), "9 axes"),
        (listed(&[1 << 32, 1 << 32], 0, 0), "no file holds"),
        (listed(&[1 << 62], 0, 0), "no file holds"),
        (listed(&[1 << 30], 0, 512), "tensor \"x\" ends at byte"),
        (listed(&[1], 0, u64::MAX - 31), "tensor \"x\" ends at byte"),
        (listed(&[16, 2], 2, 0), "not whole Q4_0 blocks"),
        (listed(&[1], 0, 24), "not aligned"),
        (listed(&[1], 0, 96), "overlaps"),
    ]
}

#[test]
fn a_refusal_names_its_cause() {
    for (bytes, cause) in refused() {
        let error = open(&bytes).expect_err(cause);
        assert!(error.kind() == ErrorKind::Format && error.message().contains(cause), "{error} should say {cause:?}");
    }
    let file = written(&model(Draft::new()).bytes());
    assert!(TensorFile::open(&file).unwrap_err().message().contains("GgufFile"));
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod under_a_memory_cap {
    use fastrand::Rng;

    use super::*;
    use crate::capped::{ballast, capped};
    use crate::mutation::mutate;

    const ROOM: usize = 1 << 20;

    #[test]
    fn a_boast_is_refused_before_it_is_allocated() -> Result<()> {
        capped(|_| {
            let cases = refused();
            let _ballast = ballast(ROOM);
            for (bytes, cause) in &cases {
                assert_eq!(open(bytes).expect_err(cause).kind(), ErrorKind::Format, "{cause}");
            }
            Ok(())
        })
    }

    #[test]
    fn only_the_tensor_that_is_asked_for_is_read() -> Result<()> {
        capped(|host| {
            let bytes = model(Draft::new()).tensor("large", &[4 * ROOM as u64], 24, &vec![0; 4 * ROOM]).bytes();
            let _ballast = ballast(ROOM);
            let file = open(&bytes)?;
            assert_eq!(file.read("large", &host).unwrap_err().kind(), ErrorKind::OutOfMemory);
            assert_eq!(floats(&file.read("plain", &host)?)[5], 6.0);
            Ok(())
        })
    }

    /// `WSPORE_FUZZ_ROUNDS` makes this run longer.
    #[test]
    fn a_mutated_file_is_refused_or_accounts_for_its_bytes() -> Result<()> {
        capped(|host| {
            let originals = [Draft::new(), Draft::aligned(8)].map(|draft| model(draft).bytes());
            let rounds = std::env::var("WSPORE_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap());
            let (_ballast, mut opened) = (ballast(ROOM), 0);
            for seed in 0..rounds {
                let mut rng = Rng::with_seed(seed);
                let mut bytes = originals[rng.usize(..originals.len())].clone();
                (0..rng.usize(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
                let file = open(&bytes).inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Format, "seed {seed}"));
                let Ok(file) = file else { continue };
                opened += 1;
                let mut elements = 0;
                for name in file.names() {
                    match file.read(&name, &host) {
                        Ok(tensor) => {
                            assert_eq!(tensor.shape(), file.shape(&name)?, "seed {seed}");
                            elements += tensor.len();
                        }
                        Err(error) => {
                            assert!(
                                matches!(error.kind(), ErrorKind::Format | ErrorKind::Limit),
                                "seed {seed}: {error}"
                            );
                        }
                    }
                }
                // No format takes less than four bits for an element.
                assert!(elements <= 2 * bytes.len(), "seed {seed}");
            }
            assert!((rounds / 10..rounds * 9 / 10).contains(&opened), "{opened} of {rounds} files opened");
            Ok(())
        })
    }
}
