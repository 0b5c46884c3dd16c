//! NumPy's `.npy` files.

use std::path::Path;

use super::file::{Input, at_path, write_atomically};
use super::npy_header::Header;
use crate::device::Device;
use crate::error::{Result, ensure, error};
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
        let mut input = Input::open(path.as_ref())?;
        let opening = input.read(0, 8, "the start of a .npy header")?;
        let hint = if opening.starts_with(b"PK") { "; unzip a .npz archive first" } else { "" };
        ensure!(opening.starts_with(MAGIC), Format, "this is not a .npy file{hint}");
        let width = match opening[6..] {
            [1, 0] => 2,
            [2 | 3, 0] => 4,
            _ => return Err(error!(Format, "version {}.{} of the .npy format is not known", opening[6], opening[7])),
        };
        let length =
            input.read(8, width, "the header's length")?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
        ensure!(length <= MAX_HEADER_BYTES, Format, "the header claims to be {length} bytes long");
        let Header { ty, is_big_endian, is_fortran } =
            Header::parse(&String::from_utf8_lossy(&input.read(8 + width, length, "the header")?))?;

        let start = 8 + width + length;
        let mut bytes = input.read(start, ty.bytes(), &format!("the data of {ty}"))?;
        let spare = input.length - start - ty.bytes();
        ensure!(spare == 0, Format, "{spare} bytes follow the data of {ty}; save each array in a file of its own");
        if is_big_endian {
            bytes.chunks_exact_mut(ty.dtype.size()).for_each(<[u8]>::reverse);
        }
        if !is_fortran {
            return Tensor::from_bytes(&ty.shape, ty.dtype, &bytes, device);
        }
        let stored = Tensor::from_bytes(ty.shape.iter().rev().copied().collect::<Vec<_>>(), ty.dtype, &bytes, device)?;
        stored.permute((0..ty.rank() as isize).rev().collect::<Vec<_>>())?.contiguous()
    })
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
