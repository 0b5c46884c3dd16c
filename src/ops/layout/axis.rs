//! Adding, dropping, merging, swapping and repeating axes, by way of the views.

use crate::error::{Result, ensure, named};
use crate::layout::{Shape, resolve_axis};
use crate::tensor::Tensor;

/// Each tiled axis becomes two, and those before them one, which must stay within the limit on rank.
const TILED_AT_ONCE: usize = 3;

impl Tensor {
    /// A view without `axis`, whose size must be 1.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis, and [`Shape`](crate::ErrorKind::Shape) if its
    /// size is not 1.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([2, 1, 3], 0, &Device::auto()?)?.squeeze(1)?.shape(), [2, 3]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn squeeze(&self, axis: isize) -> Result<Tensor> {
        named("squeeze", || {
            let mut shape = Shape::from_slice(self.shape());
            let size = shape.remove(resolve_axis(axis, self.rank())?);
            ensure!(size == 1, Shape, "axis {axis} of shape {:?} has size {size}, not 1", self.shape());
            self.reshape(shape)
        })
    }

    /// A view with a new axis of size 1, which is `axis` of the result.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the result has no such axis, and [`Limit`](crate::ErrorKind::Limit)
    /// if the rank is already 8.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([2, 3], 0, &Device::auto()?)?.unsqueeze(-1)?.shape(), [2, 3, 1]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn unsqueeze(&self, axis: isize) -> Result<Tensor> {
        named("unsqueeze", || {
            let mut shape = Shape::from_slice(self.shape());
            shape.insert(resolve_axis(axis, self.rank() + 1)?, 1);
            self.reshape(shape)
        })
    }

    /// Merges the axes from `from_axis` on into one. A tensor of rank 0 becomes a vector of one element.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there is no such axis.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// assert_eq!(Tensor::full([2, 3, 4], 0, &Device::auto()?)?.flatten(1)?.shape(), [2, 12]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn flatten(&self, from_axis: isize) -> Result<Tensor> {
        named("flatten", || {
            let (kept, merged) = self.shape().split_at(resolve_axis(from_axis, self.rank().max(1))?);
            self.reshape([kept, &[merged.iter().product()]].concat())
        })
    }

    /// A view with the axes `a` and `b` swapped.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if there are no such axes.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([2, 2], [1, 2, 3, 4], &Device::auto()?)?;
    /// assert_eq!(x.transpose(-2, -1)?.to_vec::<i32>()?, [1, 3, 2, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn transpose(&self, a: isize, b: isize) -> Result<Tensor> {
        named("transpose", || {
            let mut axes: Vec<_> = (0..self.rank() as isize).collect();
            axes.swap(resolve_axis(a, self.rank())?, resolve_axis(b, self.rank())?);
            self.permute(axes)
        })
    }

    /// Repeats the whole tensor `repeats[i]` times along axis `i`. As in NumPy, the shorter of the shape and `repeats`
    /// gets leading ones.
    ///
    /// # Errors
    /// [`Limit`](crate::ErrorKind::Limit) if the result is too large.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let tiled = Tensor::new([2], [1, 2], &Device::auto()?)?.tile([2, 2])?;
    /// assert_eq!(tiled.shape(), [2, 4]);
    /// assert_eq!(tiled.to_vec::<i32>()?, [1, 2, 1, 2, 1, 2, 1, 2]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn tile(&self, repeats: impl AsRef<[usize]>) -> Result<Tensor> {
        let rank = self.rank().max(repeats.as_ref().len());
        let [mut shape, repeats] =
            [self.shape(), repeats.as_ref()].map(|sizes| [&vec![1; rank - sizes.len()], sizes].concat());
        named("tile", || {
            let tiled: Shape = shape.iter().zip(&repeats).map(|(size, &times)| size.saturating_mul(times)).collect();
            self.ty().with_shape(&tiled).check_limits()?;
            if tiled.contains(&0) {
                return self.flatten(0)?.narrow(..0, 0)?.reshape(tiled)?.trimmed();
            }
            let axes: Vec<_> = (0..rank).filter(|&axis| repeats[axis] > 1).collect();
            let mut x = self.clone();
            for round in axes.chunks(TILED_AT_ONCE) {
                let mut split = vec![shape[..round[0]].iter().product()];
                let mut repeated = split.clone();
                for (at, &axis) in round.iter().enumerate() {
                    let block = shape[axis..round.get(at + 1).copied().unwrap_or(rank)].iter().product();
                    split.extend([1, block]);
                    repeated.extend([repeats[axis], block]);
                    shape[axis] = tiled[axis];
                }
                x = x.reshape(split)?.broadcast_to(repeated)?;
            }
            x.reshape(tiled)
        })
    }
}
