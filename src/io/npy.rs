//! NumPy's `.npy` files, and `.npz` archives of them.

use std::io::Read;
use std::path::Path;

use super::blob::Blob;
use super::contents::{Contents, StoredTensor, packed_strides};
use super::file::{Input, at_path, next_bytes};
use super::npy_header::Header;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::host::write_atomically;
use crate::tensor::Tensor;

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far more than a header of plain elements needs.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Reads a `.npy` file of version 1, 2 or 3, in either byte order and in C or Fortran order. Two raw bytes (`V2`) are
/// read as `bf16`, which is how NumPy saves that type from `ml_dtypes`.
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) if it cannot be read, and [`Format`](crate::ErrorKind::Format) if it is of another
/// format, is not as long as its header says, or holds objects, strings, records or complex numbers.
/// [`Limit`](crate::ErrorKind::Limit), before the data is read, if `device` cannot hold it.
///
/// ```
/// # use wspore::{Device, Tensor, io};
/// # let (folder, device) = (tempfile::tempdir().unwrap(), Device::auto()?);
/// # let path = folder.path().join("x.npy");
/// io::save_npy(&path, &Tensor::new([2], [1i64, -2], &device)?)?;
/// assert_eq!(io::load_npy(&path, &device)?.to_vec::<i64>()?, [1, -2]);
/// # Ok::<(), wspore::Error>(())
/// ```
pub fn load_npy(path: impl AsRef<Path>, device: &Device) -> Result<Tensor> {
    at_path("load_npy", path.as_ref(), || {
        let input = Input::open(path.as_ref())?;
        let tensor = locate(&input, Blob::at(0..input.length))?;
        tensor.read(&input, tensor.ty.dtype, device, false)
    })
}

/// The arrays of a `.npz` archive. Any other member is listed too, so that a load does not pass over it unasked.
pub(super) fn read_archive(input: &Input, members: Vec<(String, Blob)>) -> Contents {
    let tensor =
        |(name, blob): (String, Blob)| (name.strip_suffix(".npy").unwrap_or(&name).into(), locate(input, blob));
    Contents { tensors: members.into_iter().map(tensor).collect(), ..Contents::default() }
}

/// The array in `blob`, of which this reads only the header.
fn locate(input: &Input, blob: Blob) -> Result<StoredTensor> {
    let (start, Header { ty, is_big_endian, is_fortran }) = header(blob.unchecked(input, 0)?)?;
    let (end, length) = (start + ty.bytes(), blob.length);
    ensure!(end <= length, Format, "the file is cut short: it has {length} bytes, and the data of {ty} ends at {end}");
    let spare = length - end;
    ensure!(spare == 0, Format, "{spare} bytes follow the data of {ty}; save each array in a file of its own");
    let strides = packed_strides(&ty.shape, is_fortran);
    StoredTensor::strided(ty, blob.into(), start, strides, is_big_endian)
}

/// Where the data starts, and what it is.
fn header(mut reader: impl Read) -> Result<(u64, Header)> {
    let opening = next_bytes(&mut reader, 8)?;
    let hint = if opening.starts_with(b"PK") { "; open a .npz archive with TensorFile, or unzip it" } else { "" };
    ensure!(opening.starts_with(MAGIC), Format, "this is not a .npy file{hint}");
    let width = match opening[6..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        _ => return Err(error!(Format, "version {}.{} of the .npy format is not known", opening[6], opening[7])),
    };
    let length = next_bytes(&mut reader, width)?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    ensure!(length <= MAX_HEADER_BYTES, Format, "the header claims to be {length} bytes long");
    Ok((8 + width + length, Header::parse(&String::from_utf8_lossy(&next_bytes(reader, length)?))?))
}

/// Writes a tensor as a `.npy` file. NumPy has no `bf16`, so that is written as two raw bytes, which
/// `array.view(ml_dtypes.bfloat16)` turns back into numbers.
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) if the file cannot be written. The old file stays as it was.
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let text = Header::describe(tensor.ty());
    // The data starts on a multiple of 64 bytes, after a newline.
    let length = (MAGIC.len() + 4 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    let header =
        [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat();
    at_path("save_npy", path.as_ref(), || write_atomically(path.as_ref(), [Ok(header), tensor.to_bytes()]))
}
