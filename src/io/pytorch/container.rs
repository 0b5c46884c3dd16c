//! Where the pickle and the storages lie: in a zip archive, or before PyTorch 1.6, one after another.

use std::collections::HashMap;
use std::io::BufReader;

use super::objects::{Pickle, PyObject};
use super::tensor::{StorageId, Storages};
use super::{classes, pickle, walk};
use crate::error::{Result, ensure, error};
use crate::io::blob::Blob;
use crate::io::contents::Contents;
use crate::io::file::{Input, MAX_HEADER_BYTES, next_bytes};
use crate::nn::load_options::LoadOptions;

/// The number that the legacy format's first pickle holds.
const LEGACY_MAGIC: [u8; 10] = [0x6c, 0xfc, 0x9c, 0x46, 0xf9, 0x20, 0x6a, 0xa8, 0x50, 0x19];
const LEGACY_VERSION: u64 = 1001;

/// If `member` is an archive's pickle, the folder that all members are in, with its slash.
pub(in crate::io) fn folder_of_pickle(member: &str) -> Option<String> {
    member.split_once('/').filter(|(_, name)| *name == "data.pkl").map(|(folder, _)| format!("{folder}/"))
}

pub(in crate::io) fn read_archive(
    input: &Input,
    folder: &str,
    members: Vec<(String, Blob)>,
    options: &LoadOptions,
) -> Result<Contents> {
    let mut records = HashMap::new();
    for (member, blob) in members {
        let Some(name) = member.strip_prefix(folder) else {
            ensure!(folder_of_pickle(&member).is_none(), Format, "this archive holds more than one PyTorch file");
            continue;
        };
        let is_new = records.insert(name.to_owned(), blob).is_none();
        ensure!(
            is_new || options.allow_duplicates,
            Format,
            "{member:?} comes twice, and allow_duplicates would take the last"
        );
    }
    ensure!(
        !records.contains_key("constants.pkl"),
        Format,
        "this is a TorchScript archive, which holds a program; save torch.jit.load(path).state_dict() instead"
    );
    let order =
        records.get("byteorder").map(|order| order.read(input, 0, |text| next_bytes(text, order.length.min(8))));
    let is_big_endian = match order.transpose()?.as_deref() {
        None | Some(b"little") => false,
        Some(b"big") => true,
        Some(_) => return Err(error!(Format, "the file is damaged: its byte order is neither little nor big")),
    };

    let record = &records["data.pkl"];
    let length = record.length;
    ensure!(length <= MAX_HEADER_BYTES, Format, "a pickle of {length} bytes is past the limit of {MAX_HEADER_BYTES}");
    let pickle = checked(record.read(input, 0, |reader| pickle::parse(BufReader::new(reader), length))?, options)?;
    ensure!(pickle.length == length, Format, "the file is damaged: {} bytes follow its pickle", length - pickle.length);
    let blobs = records.into_iter().filter_map(|(name, blob)| Some((name.strip_prefix("data/")?.into(), blob.into())));
    walk::flatten(&pickle, &Storages { blobs: blobs.collect(), is_big_endian })
}

/// The legacy format: pickles of a magic number, a version, the writer's system, the contents and the storages' keys,
/// and then each storage after its count of elements. Any other pickle is read alone, for its NumPy arrays.
pub(in crate::io) fn read_pickles(input: &Input, options: &LoadOptions) -> Result<Contents> {
    let (mut reader, mut end, mut storages) = (input.stream()?, 0, Storages::default());
    let mut next = || pickle::parse(&mut reader, input.length - end).inspect(|pickle| end += pickle.length);
    let mut pickle = checked(next()?, options)?;
    if matches!(pickle.object(pickle.root), Some(PyObject::Long(number)) if *number == LEGACY_MAGIC) {
        let is_known = checked(next()?, options)?.root.size() == Some(LEGACY_VERSION);
        ensure!(is_known, Format, "this PyTorch file is not of version {LEGACY_VERSION} of the legacy format");
        let _system = checked(next()?, options)?;
        pickle = checked(next()?, options)?;
        let keys = checked(next()?, options)?;
        (storages, end) = legacy_storages(input, end, &pickle, &keys)?;
    }
    let spare = input.length - end;
    ensure!(spare == 0, Format, "{spare} bytes follow what was saved first; save each object in a file of its own");
    walk::flatten(&pickle, &storages)
}

/// The storages from byte `end` on, and where they end. Only the ids in `pickle` tell how large their elements are.
fn legacy_storages(input: &Input, mut end: u64, pickle: &Pickle, keys: &Pickle) -> Result<(Storages, u64)> {
    let ids = pickle.objects.iter().filter_map(|object| StorageId::of(pickle, object));
    let mut sizes: HashMap<_, _> = ids.map(|id| (id.key, id.dtype.size)).collect();
    let mismatched = || error!(Format, "the file is damaged: it lists other storages than its tensors have");
    let mut storages = Storages::default();
    for &key in keys.list(keys.root).ok_or_else(mismatched)? {
        let (key, size) = keys.text(key).and_then(|key| sizes.remove_entry(key)).ok_or_else(mismatched)?;
        let count = u64::from_le(bytemuck::pod_read_unaligned(&input.read(end, 8, "the size of a storage")?));
        let (start, length) = (end + 8, input.length);
        end = start.saturating_add(count.saturating_mul(size));
        ensure!(
            end <= length,
            Format,
            "the file is cut short: it has {length} bytes, and a storage ends at byte {end}"
        );
        storages.blobs.insert(key.into(), Blob::at(start..end).into());
    }
    Ok((storages, end))
}

fn checked(pickle: Pickle, options: &LoadOptions) -> Result<Pickle> {
    if options.allow_unknown_classes { Ok(pickle) } else { classes::check(&pickle).map(|()| pickle) }
}
