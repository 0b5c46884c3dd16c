//! The members of a zip archive, which PyTorch's files and NumPy's `.npz` are.

use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};

use super::blob::Blob;
use super::file::Input;
use crate::error::{Error, Result, ensure, error};

/// Deflate spends at least two bits on a run of 258 bytes.
const MOST_INFLATION: u64 = 1032;

/// Each file in the archive, unread. None shares bytes with another or claims more than its bytes can inflate to, which
/// are the two ways to make a zip bomb.
pub(super) fn members(input: &Input) -> Result<Vec<(String, Blob)>> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_seekable(&input.file, &mut buffer).map_err(unreadable)?;
    let (mut entries, mut members, mut extents) = (archive.entries(&mut buffer), Vec::new(), Vec::new());
    while let Some(entry) = entries.next_entry().map_err(unreadable)? {
        let name = String::from_utf8_lossy(entry.file_path().as_bytes()).into_owned();
        ensure!(!entry.flags().is_encrypted(), Format, "{name:?} is encrypted; unzip it first");
        let is_inside = |end| end <= input.length;
        ensure!(is_inside(entry.local_header_offset()), Format, "the file is damaged: {name:?} starts past its end");
        let (start, end) = archive.get_entry(entry.wayfinder()).map_err(unreadable)?.compressed_data_range();
        ensure!(is_inside(end), Format, "the file is damaged: {name:?} ends past its end");
        extents.push((entry.local_header_offset(), end));

        let (length, packed) = (entry.uncompressed_size_hint(), end - start);
        let blob = match entry.compression_method() {
            CompressionMethod::STORE if length == packed => Blob::at(start..end),
            CompressionMethod::DEFLATE if length / MOST_INFLATION <= packed => Blob::deflated(start..end, length),
            CompressionMethod::STORE | CompressionMethod::DEFLATE => {
                return Err(error!(Format, "the file is damaged: {name:?} claims {length} bytes, and has {packed}"));
            }
            method => return Err(error!(Format, "{name:?} is compressed by {method}, and only deflate is read")),
        };
        if !entry.is_dir() || length > 0 {
            // PyTorch writes zero if it is told to compute no checksums.
            members.push((name, blob.with_checksum(Some(entry.crc32()).filter(|&checksum| checksum != 0))));
        }
    }
    // A writer without zip64 lets the count wrap at 16 bits.
    let (found, listed) = (extents.len() as u64, archive.entries_hint());
    ensure!(found >= listed, Format, "the file is damaged: its directory has {found} of {listed} members");
    extents.sort_unstable();
    ensure!(extents.is_sorted_by(|a, b| a.1 <= b.0), Format, "the archive's members overlap, as in a zip bomb");
    Ok(members)
}

fn unreadable(error: rawzip::Error) -> Error {
    error!(
        Format,
        "the zip archive is cut short or damaged ({error}); download it again, or convert a PyTorch file to \
         safetensors where it still loads"
    )
}
