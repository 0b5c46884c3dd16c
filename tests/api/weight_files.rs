//! The readers of PyTorch's, MindSpore's and NumPy's files, on bad files that are written here byte by byte, and on
//! mutations of the real ones in `tests/training/data/foreign`.

use std::io::Write;

use flate2::write::DeflateEncoder;
use wspore::io::TensorFile;
use wspore::{Device, Result};

use crate::floats;
use crate::mutation::written;

/// A file in a zip archive.
#[derive(Clone)]
struct Member {
    name: String,
    stored: Vec<u8>,
    is_deflated: bool,
    length: u32,
    checksum: u32,
    /// Where the directory says that it is, if not where it is.
    offset: Option<u32>,
}

fn member(name: &str, bytes: &[u8]) -> Member {
    let (length, checksum) = (bytes.len() as u32, rawzip::crc32(bytes));
    Member { name: name.into(), stored: bytes.into(), is_deflated: false, length, checksum, offset: None }
}

impl Member {
    fn deflated(self) -> Self {
        let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&self.stored).unwrap();
        Self { stored: encoder.finish().unwrap(), is_deflated: true, ..self }
    }
}

fn zip(members: &[Member]) -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for Member { name, stored, is_deflated, length, checksum, offset } in members {
        let sizes = words(&[*checksum, stored.len() as u32, *length, name.len() as u32]);
        let shared = [&[20, 0, 0, 0, 8 * u8::from(*is_deflated), 0, 0, 0, 0, 0], &sizes[..]].concat();
        let offset = words(&[offset.unwrap_or(body.len() as u32)]);
        directory.extend([b"PK\x01\x02\x14\0", &shared[..], &[0; 10], &offset, name.as_bytes()].concat());
        body.extend([b"PK\x03\x04", &shared[..], name.as_bytes(), stored].concat());
    }
    let end = words(&[0x0605_4b50, 0, members.len() as u32 * 0x1_0001, directory.len() as u32, body.len() as u32]);
    [body, directory, end, vec![0; 2]].concat()
}

fn pickle(opcodes: &[u8]) -> Vec<u8> {
    [b"\x80\x02", opcodes, b"."].concat()
}

fn tuple(numbers: &[i64]) -> Vec<u8> {
    let items = numbers.iter().flat_map(|number| [&b"\x8a\x08"[..], &number.to_le_bytes()].concat());
    [b"(".to_vec(), items.collect(), b"t".to_vec()].concat()
}

/// The opcodes of a view of the floats in storage 0, as Python 2 spelt them.
fn view(offset: u8, shape: &[i64], strides: &[i64]) -> Vec<u8> {
    let storage = b"ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuI2\ntQK";
    [&storage[..], &[offset], &tuple(shape), &tuple(strides), b"tR"].concat()
}

/// The members of a PyTorch file whose storage 0 holds 1 and 2.
fn torch(opcodes: &[u8]) -> Vec<Member> {
    vec![member("a/data.pkl", &pickle(opcodes)), member("a/data/0", bytemuck::cast_slice(&[1f32, 2.0]))]
}

fn npy_header(count: u64) -> Vec<u8> {
    let text = format!("{{'descr':'<f4','fortran_order':False,'shape':({count},)}}");
    [&b"\x93NUMPY\x01\x00"[..], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// A `.ckpt` of one unnamed tensor, up to its data of `length` bytes.
fn ckpt_header(dims: &[usize], length: usize) -> Vec<u8> {
    let field = |key: u8, number| {
        let mut bytes = vec![key];
        prost::encode_length_delimiter(number, &mut bytes).map(|()| bytes).unwrap()
    };
    let dims = dims.iter().flat_map(|&size| field(8, size)).collect();
    let tensor = [dims, b"\x12\x07Float32".to_vec(), field(0x1a, length)].concat();
    let value = [b"\x0a\0".to_vec(), field(0x12, tensor.len() + length), tensor].concat();
    [field(0x0a, value.len() + length), value].concat()
}

/// The numbers in every tensor of a file of floats.
fn read_all(bytes: &[u8]) -> Result<Vec<f32>> {
    let mut file = TensorFile::open(written(bytes))?;
    let tensors: Result<Vec<_>> = file.names().iter().map(|name| file.read(name, &Device::host())).collect();
    Ok(tensors?.iter().flat_map(floats).collect())
}

#[test]
fn files_read_as_older_versions_and_other_machines_wrote_them() -> Result<()> {
    let pairs = [&b"ccollections\nOrderedDict\n]](U\x01w"[..], &view(1, &[1], &[1]), b"ea\x85R"].concat();
    assert_eq!(TensorFile::open(written(&zip(&torch(&pairs))))?.names(), ["w"]);
    assert_eq!(read_all(&zip(&torch(&pairs)))?, [2.0]);

    let mut big_endian = torch(&view(0, &[], &[]));
    big_endian.splice(1.., [member("a/byteorder", b"big"), member("a/data/0", &3f32.to_be_bytes())]);
    assert_eq!(read_all(&zip(&big_endian))?, [3.0]);
    // MindSpore's scalar.
    assert_eq!(read_all(&[ckpt_header(&[0], 4), 4f32.to_le_bytes().into()].concat())?, [4.0]);
    Ok(())
}

/// Asserts that `read` fails for the buffer size of a baseline adapter, and takes next to nothing from any file.
#[cfg(target_os = "linux")]
pub fn assert_refused_unread(read: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
    let device = Device::new(wspore::DeviceOptions::default().baseline(true))?;
    let bytes_read = || -> u64 {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse().ok()).unwrap()
    };
    if crate::has_adapter(&device) {
        let (before, error) = (bytes_read(), read(&device).unwrap_err());
        assert!(error.kind() == wspore::ErrorKind::Limit && error.message().contains("buffer size"), "{error}");
        assert!(bytes_read() - before < 1 << 20, "{error}");
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_tensor_past_the_adapters_limit_is_refused_unread() -> Result<()> {
    use wspore::io::{LoadOptions, load_npy, load_weights};
    use wspore::{Generator, nn};
    const COUNT: usize = 1 << 27;
    // The data is a hole, which takes no room on the disk.
    let sparse = |header: &[u8]| {
        let file = written(header);
        file.as_file().set_len((header.len() + 4 * COUNT) as u64).map(|()| file).unwrap()
    };
    let json = format!(r#"{{"weight":{{"dtype":"F32","shape":[1,{COUNT}],"data_offsets":[0,{}]}}}}"#, 4 * COUNT);
    let safetensors = sparse(&[&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat());
    assert_refused_unread(|device| TensorFile::open(&safetensors)?.read("weight", device).map(drop))?;
    assert_refused_unread(|device| {
        let layer = nn::uninitialized(|| nn::Linear::new(COUNT, 1, &Generator::new(0, device)?))?;
        load_weights(&safetensors, &layer.without_bias(), LoadOptions::default())
    })?;
    assert_refused_unread(|device| load_npy(sparse(&npy_header(COUNT as u64)), device).map(drop))?;
    assert_refused_unread(|device| {
        TensorFile::open(sparse(&ckpt_header(&[COUNT], 4 * COUNT)))?.read("", device).map(drop)
    })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod under_a_memory_cap {
    use fastrand::Rng;
    use wspore::ErrorKind;
    use wspore::io::LoadOptions;

    use super::*;
    use crate::capped::{ballast, capped};
    use crate::mutation::mutate;

    const ROOM: usize = 8 << 20;

    /// Each bad file, with what its error says.
    fn refused() -> Vec<(Vec<u8>, &'static str)> {
        // Each pair holds the one before it twice.
        let laughs = |leaf: &[u8]| [leaf, &b"q\0h\0\x86".repeat(40)].concat();
        let array = [npy_header(2), vec![0; 8]].concat();
        let (boast, honest) = ([npy_header(1 << 29), vec![0; 8]].concat(), member("a.npy", &array));
        let boasted = boast.len() as u32 - 8 + (1 << 31);
        let padded = member("a.npy", &[array.clone(), vec![0; 1 << 16]].concat()).deflated();
        vec![
            (pickle(&[vec![b']'; 20_000], vec![b'a'; 19_999]].concat()), "nested past the limit of 64"),
            (pickle(&[vec![b'N'], vec![0x85; 50_000]].concat()), "nested past the limit of 64"),
            (pickle(&laughs(b"]")), "references expand"),
            (zip(&torch(&laughs(&view(0, &[2], &[1])))), "references expand"),
            (pickle(b"X\xff\xff\xff\x7f"), "cut short"),
            (pickle(b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff"), "cut short"),
            (pickle(b"Nr\xff\xff\xff\xffj\xfe\xff\xff\xff"), "not well formed"),
            (pickle(b"NN"), "not well formed"),
            (pickle(b"cunheard\nOf\n0N"), "unheard.Of"),
            (pickle(b"(iunheard\nOf\n"), "unheard.Of"),
            (pickle(b"\x82\x01"), "opcode"),
            (zip(&torch(&view(1, &[2], &[1]))), "ends at byte 12 of a storage of 8"),
            (zip(&torch(&view(0, &[1 << 30], &[1]))), "of a storage of 8"),
            (zip(&torch(&view(0, &[3, 3], &[i64::MAX, i64::MAX]))), "of a storage of 8"),
            (zip(&torch(&view(1, &[2], &[-1]))), "does not describe"),
            (zip(&torch(&view(0, &[2], &[]))), "cannot have the strides"),
            (zip(&torch(&view(0, &[1 << 30], &[0]))), "repeats 1 stored"),
            (zip(&torch(&view(0, &[1 << 40, 1 << 40], &[0, 0]))), "past the limit"),
            (zip(&torch(&view(0, &[2], &[1]))[..1]), "lacks its storage"),
            (zip(&[torch(b"N"), torch(b"]")].concat()), "comes twice"),
            (
                zip(&[Member { length: 1 << 27, is_deflated: true, ..member("a/data.pkl", &[0; 1 << 18]) }]),
                "past the limit",
            ),
            (zip(&[member("a.npy", &boast)]), "cut short"),
            (zip(&[Member { length: boasted, ..member("a.npy", &boast) }]), "claims"),
            (zip(&[Member { length: boasted, ..member("a.npy", &boast).deflated() }]), "claims"),
            (zip(&[Member { length: honest.length, checksum: honest.checksum, ..padded }]), "checksum"),
            (zip(&[honest.clone(), Member { name: "b.npy".into(), offset: Some(0), ..honest }]), "zip bomb"),
            (zip(&[member("model/config.json", b"{}")]), "model/config.json"),
            (ckpt_header(&[1 << 28], 1 << 30), "cut short"),
            (ckpt_header(&[1 << 28], 0), "takes 1073741824 bytes, not 0"),
            (ckpt_header(&[1; 1000], 0), "axes"),
        ]
    }

    #[test]
    fn a_bomb_or_a_boast_is_refused_before_it_is_allocated() -> Result<()> {
        capped(|_| {
            let (cases, _ballast) = (refused(), ballast(ROOM));
            for (bytes, cause) in &cases {
                let error = read_all(bytes).expect_err(cause);
                let is_refusal = matches!(error.kind(), ErrorKind::Format | ErrorKind::Limit);
                assert!(is_refusal && error.message().contains(cause), "{error:?} lacks {cause:?}");
            }
            assert_eq!(read_all(&pickle(&vec![b']'; 1 << 20])).unwrap_err().kind(), ErrorKind::OutOfMemory);
            Ok(())
        })
    }

    /// The members of an archive that stores them as they are.
    fn unzip(bytes: &[u8]) -> Option<Vec<Member>> {
        let archive = rawzip::ZipArchive::from_slice(bytes).ok()?;
        let unpack = |entry: rawzip::ZipFileHeaderRecord| {
            let name = std::str::from_utf8(entry.file_path().as_bytes()).ok()?;
            let is_stored = entry.compression_method() == rawzip::CompressionMethod::STORE;
            is_stored.then_some(member(name, archive.get_entry(entry.wayfinder()).ok()?.data()))
        };
        archive.entries().map(|entry| unpack(entry.ok()?)).collect()
    }

    /// As `mutate`, or a change to a pickle that mostly leaves it well formed, so that it reaches the code behind the
    /// parser: another small integer or memo key, or a value in front of another.
    fn mutate_deeply(bytes: &mut Vec<u8>, rng: &mut Rng) {
        const WRAPPERS: [&[u8]; 6] = [b"\x85", b"0N", b"0]", b"0J\xff\xff\xff\x7f", b"0h\x01", b"Q"];
        let found = (rng.usize(..bytes.len())..bytes.len().saturating_sub(2)).find(|&at| b"Khq".contains(&bytes[at]));
        match (found, rng.u8(..4)) {
            (Some(at), 0) => bytes[at + 1] = rng.u8(..40),
            (Some(at), 1) => drop(bytes.splice(at + 2..at + 2, WRAPPERS[rng.usize(..WRAPPERS.len())].to_vec())),
            _ => mutate(bytes, rng),
        }
    }

    /// `WSPORE_FUZZ_ROUNDS` makes this run longer.
    fn fuzz(names: &[&str]) -> Result<()> {
        capped(|host| {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/training/data/foreign");
            let originals = names.iter().map(|name| std::fs::read(format!("{folder}/{name}")).unwrap());
            let originals: Vec<_> = originals.map(|bytes| (unzip(&bytes), bytes)).collect();
            let rounds = std::env::var("WSPORE_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
            let (_ballast, mut opened) = (ballast(ROOM), 0);
            for seed in 0..rounds {
                let mut rng = Rng::with_seed(seed);
                let (members, mut bytes) = originals[rng.usize(..originals.len())].clone();
                match members.filter(|_| rng.u8(..4) > 0) {
                    // Inside one member, most often the first, which is the pickle. Its checksum is made to match.
                    Some(mut members) => {
                        let at = if rng.bool() { 0 } else { rng.usize(..members.len()) };
                        let Member { name, mut stored, .. } = members[at].clone();
                        (0..rng.usize(1..4).min(stored.len())).for_each(|_| mutate_deeply(&mut stored, &mut rng));
                        let changed = member(&name, &stored);
                        members[at] = if rng.u8(..8) == 0 { changed.deflated() } else { changed };
                        bytes = zip(&members);
                    }
                    None => (0..rng.usize(1..4)).for_each(|_| mutate_deeply(&mut bytes, &mut rng)),
                }
                let options = LoadOptions::default().allow_unknown_classes(rng.bool()).allow_duplicates(rng.bool());
                let file = TensorFile::open_with(written(&bytes), options.clone());
                let file =
                    file.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Format, "seed {seed}: {error}"));
                let Ok(mut file) = file else { continue };
                opened += 1;
                for name in file.names() {
                    match file.read(&name, &host) {
                        Ok(tensor) => assert_eq!(tensor.dtype(), file.dtype(&name)?, "seed {seed}"),
                        Err(error) => {
                            assert!(
                                matches!(error.kind(), ErrorKind::Format | ErrorKind::Limit),
                                "seed {seed}: {error}"
                            );
                        }
                    }
                }
            }
            assert!((rounds / 20..rounds * 19 / 20).contains(&opened), "{opened} of {rounds} files opened");
            Ok(())
        })
    }

    #[test]
    fn a_mutated_file_of_pytorch_is_read_or_refused() -> Result<()> {
        fuzz(&["views.pt", "legacy_views.pt", "checkpoint_2.pt", "checkpoint_5.pt", "unreadable.pt", "own_class.pt"])
    }

    #[test]
    fn a_mutated_file_of_mindspore_is_read_or_refused() -> Result<()> {
        fuzz(&["checked.ckpt", "dtypes.ckpt", "sliced.ckpt"])
    }

    #[test]
    fn a_mutated_file_of_numpy_is_read_or_refused() -> Result<()> {
        fuzz(&["labelled.npz", "compressed.npz", "zip64.npz", "dtypes.pkl"])
    }
}
