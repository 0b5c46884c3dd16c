//! The pools, as users call them.

use super::filter::Filter;
use super::image::{Extent, IMAGE, Names, VOLUME, checked_extent, extent, names, pixels_in, wanted_extent};
use super::max_pool::{MaxPool, counted_within};
use super::pixels::ONE_PASS;
use super::resample::resample;
use super::sizes::deepened;
use super::window::{Window, pool_windows};
use super::{Pair, Pool3dOptions, PoolOptions, Triple};
use crate::error::{Result, ensure, named};
use crate::tensor::{Tensor, apply};

/// The pools that make up a sliding max pool. A large window takes an axis at a time, which saves work where windows
/// overlap. The innermost goes first, which keeps the order that ties are broken in.
fn max_passes(names: Names, x: &Tensor, rank: usize, kernel: Extent, options: Pool3dOptions) -> Result<Vec<MaxPool>> {
    let (windows, size) = pool_windows(x.shape(), rank, kernel, options)?;
    if pixels_in(windows.map(Window::span)) <= ONE_PASS {
        return Ok(vec![MaxPool { names, windows: Some(windows), size }]);
    }
    let mut so_far = extent(x.shape());
    let pass = |axis: usize| {
        let mut alone = [Window::IDENTITY; 3];
        (alone[axis], so_far[axis]) = (windows[axis], size[axis]);
        MaxPool { names, windows: Some(alone), size: so_far }
    };
    Ok((0..3).rev().filter(|&axis| windows[axis] != Window::IDENTITY).map(pass).collect())
}

fn max_pool(names: Names, x: &Tensor, rank: usize, kernel: Extent, options: Pool3dOptions) -> Result<Tensor> {
    named(names[0], || {
        max_passes(names, x, rank, kernel, options)?.into_iter().try_fold(x.clone(), |x, pass| apply(pass, &[&x]))
    })
}

fn avg_pool(names: Names, x: &Tensor, rank: usize, kernel: Extent, options: Pool3dOptions) -> Result<Tensor> {
    let Pool3dOptions { dilation, count_padding, .. } = options;
    named(names[0], || {
        let given = &dilation[VOLUME - rank..];
        ensure!(dilation == [1; 3], Argument, "only a max pool takes a dilation, here {given:?}");
        let (windows, size) = pool_windows(x.shape(), rank, kernel, options)?;
        resample(names, x, windows.map(|window| Filter::Average { window, count_padding }), size)
    })
}

fn adaptive_pool(names: Names, x: &Tensor, size: &[usize], takes_max: bool) -> Result<Tensor> {
    named(names[0], || {
        checked_extent(x.shape(), size.len() + 2)?;
        let size = wanted_extent(size)?;
        match takes_max {
            true => apply(MaxPool { names, windows: None, size }, &[x]),
            false => resample(names, x, [Filter::Adaptive; 3], size),
        }
    })
}

impl Tensor {
    /// The greatest value in each window of images `[n, channels, h, w]`. The result is `[n, channels, h', w']`,
    /// where `h' = (h + 2 * padding - dilation * (kh - 1) - 1) / stride + 1`. NaN passes through, and the first of
    /// equal values gets the gradient.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is not 4 or the window does not fit the padded image,
    /// [`Argument`](crate::ErrorKind::Argument) for a kernel, stride or dilation of 0 or padding of more than half the
    /// window, and [`DType`](crate::ErrorKind::DType) unless the dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, PoolOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 4], [1f32, 5.0, 2.0, 0.0, 3.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// assert_eq!(x.max_pool2d(2, PoolOptions::default())?.to_vec::<f32>()?, [5.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn max_pool2d(&self, kernel: impl Into<Pair>, options: PoolOptions) -> Result<Tensor> {
        max_pool(names!("max_pool2d"), self, IMAGE, deepened(1, kernel.into().0), options.deepened())
    }

    /// [`max_pool2d`](Self::max_pool2d), and where in its image each value came from, as the `i32` `row * w + column`.
    /// A dilated window that has only padding gives -1.
    ///
    /// # Errors
    /// Those of `max_pool2d`.
    ///
    /// ```
    /// # use wspore::{Device, PoolOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 4], [1f32, 5.0, 2.0, 0.0, 3.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// let (values, indices) = x.max_pool2d_with_indices(2, PoolOptions::default())?;
    /// assert_eq!((values.to_vec::<f32>()?, indices.to_vec::<i32>()?), (vec![5.0, 7.0], vec![1, 6]));
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn max_pool2d_with_indices(&self, kernel: impl Into<Pair>, options: PoolOptions) -> Result<(Tensor, Tensor)> {
        let (names, kernel) = (names!("max_pool2d_with_indices"), deepened(1, kernel.into().0));
        named(names[0], || {
            let (mut x, mut sources) = (self.clone(), Vec::new());
            for pass in max_passes(names, self, IMAGE, kernel, options.deepened())? {
                let y = apply(pass, &[&x])?;
                sources.push(MaxPool { names: [names[0]; 2], ..pass }.winners(&x)?);
                x = y;
            }
            // Position -1 is another -1, behind the rest.
            let trace_back = |earlier: Tensor, later: &Tensor| earlier.flatten(0)?.pad([[0, 1]], -1)?.gather(later, 0);
            let winners = sources[1..].iter().try_fold(sources[0].clone(), trace_back)?;
            Ok((x, counted_within(&winners, pixels_in(extent(self.shape())))?))
        })
    }

    /// As [`max_pool2d`](Self::max_pool2d) on volumes `[n, channels, d, h, w]`.
    ///
    /// # Errors
    /// Those of `max_pool2d`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Device, Pool3dOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 1, 4], [1f32, 5.0, 2.0, 0.0, 3.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// assert_eq!(x.max_pool3d([2, 1, 2], Pool3dOptions::default())?.to_vec::<f32>()?, [5.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn max_pool3d(&self, kernel: impl Into<Triple>, options: Pool3dOptions) -> Result<Tensor> {
        max_pool(names!("max_pool3d"), self, VOLUME, kernel.into().0, options)
    }

    /// The mean of each window of images `[n, channels, h, w]`. The result is `[n, channels, h', w']`, where
    /// `h' = (h + 2 * padding - kh) / stride + 1`.
    ///
    /// # Errors
    /// Those of [`max_pool2d`](Self::max_pool2d), and [`Argument`](crate::ErrorKind::Argument) for a dilation.
    ///
    /// ```
    /// # use wspore::{Device, PoolOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 4], [1f32, 5.0, 2.0, 1.0, 2.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// assert_eq!(x.avg_pool2d(2, PoolOptions::default())?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn avg_pool2d(&self, kernel: impl Into<Pair>, options: PoolOptions) -> Result<Tensor> {
        avg_pool(names!("avg_pool2d"), self, IMAGE, deepened(1, kernel.into().0), options.deepened())
    }

    /// As [`avg_pool2d`](Self::avg_pool2d) on volumes `[n, channels, d, h, w]`.
    ///
    /// # Errors
    /// Those of `avg_pool2d`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Device, Pool3dOptions, Tensor};
    /// let x = Tensor::new([1, 1, 2, 1, 4], [1f32, 5.0, 2.0, 1.0, 2.0, 4.0, 7.0, 6.0], &Device::auto()?)?;
    /// assert_eq!(x.avg_pool3d([2, 1, 2], Pool3dOptions::default())?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn avg_pool3d(&self, kernel: impl Into<Triple>, options: Pool3dOptions) -> Result<Tensor> {
        avg_pool(names!("avg_pool3d"), self, VOLUME, kernel.into().0, options)
    }

    /// Averages images `[n, channels, h, w]` to `[n, channels, size[0], size[1]]`. Row `y` of the result covers the
    /// rows from `y * h / size[0]`, rounded down, to `(y + 1) * h / size[0]`, rounded up, and likewise for columns.
    ///
    /// # Errors
    /// [`Shape`](crate::ErrorKind::Shape) if the rank is not 4 or the images are empty,
    /// [`Argument`](crate::ErrorKind::Argument) for a size of 0, and [`DType`](crate::ErrorKind::DType) unless the
    /// dtype is `f32`, `f16` or `bf16`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 1, 3], [1f32, 3.0, 7.0], &Device::auto()?)?;
    /// assert_eq!(x.adaptive_avg_pool2d([1, 2])?.to_vec::<f32>()?, [2.0, 5.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn adaptive_avg_pool2d(&self, size: impl Into<Pair>) -> Result<Tensor> {
        adaptive_pool(names!("adaptive_avg_pool2d"), self, &size.into().0, false)
    }

    /// As [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d) on volumes `[n, channels, d, h, w]`.
    ///
    /// # Errors
    /// Those of `adaptive_avg_pool2d`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 2, 1, 2], [1f32, 3.0, 7.0, 5.0], &Device::auto()?)?;
    /// assert_eq!(x.adaptive_avg_pool3d(1)?.to_vec::<f32>()?, [4.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn adaptive_avg_pool3d(&self, size: impl Into<Triple>) -> Result<Tensor> {
        adaptive_pool(names!("adaptive_avg_pool3d"), self, &size.into().0, false)
    }

    /// The greatest value in each window of [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d). NaN passes through, and
    /// the first of equal values gets the gradient.
    ///
    /// # Errors
    /// Those of `adaptive_avg_pool2d`.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 1, 3], [1f32, 3.0, 7.0], &Device::auto()?)?;
    /// assert_eq!(x.adaptive_max_pool2d([1, 2])?.to_vec::<f32>()?, [3.0, 7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn adaptive_max_pool2d(&self, size: impl Into<Pair>) -> Result<Tensor> {
        adaptive_pool(names!("adaptive_max_pool2d"), self, &size.into().0, true)
    }

    /// As [`adaptive_max_pool2d`](Self::adaptive_max_pool2d) on volumes `[n, channels, d, h, w]`.
    ///
    /// # Errors
    /// Those of `adaptive_max_pool2d`, with a rank of 5.
    ///
    /// ```
    /// # use wspore::{Device, Tensor};
    /// let x = Tensor::new([1, 1, 2, 1, 2], [1f32, 3.0, 7.0, 5.0], &Device::auto()?)?;
    /// assert_eq!(x.adaptive_max_pool3d(1)?.to_vec::<f32>()?, [7.0]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn adaptive_max_pool3d(&self, size: impl Into<Triple>) -> Result<Tensor> {
        adaptive_pool(names!("adaptive_max_pool3d"), self, &size.into().0, true)
    }
}
