//! Datasets: samples by index, in a seeded order, as batches.
//!
//! An epoch's batches depend only on the seed and the epoch's number, on every machine and in every release, so a run
//! can resume in the middle of one.
//!
//! ```
//! use wspore::data::Dataset;
//! use wspore::prelude::*;
//!
//! let x = Tensor::arange(0, 10, 1, &Device::auto()?)?;
//! let (train, test) = Dataset::from_tensors((x.clone(), x.neg()?))?.shuffle(7).split(0.8)?;
//! let sizes = train.batch(3)?.prefetch(2).epoch(0)?.map(|batch| Ok(batch?.0.len()));
//! assert_eq!((sizes.collect::<Result<Vec<_>>>()?, test.len()), (vec![3, 3, 2], 2));
//! # Ok::<(), wspore::Error>(())
//! ```

mod dataset;
mod loader;
mod prefetch;
mod selection;

pub use dataset::{Dataset, Samples};
pub use loader::DataLoader;
