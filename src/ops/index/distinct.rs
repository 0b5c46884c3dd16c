//! The distinct rows of a table that a list of ids names, at a cost that follows the list and not the table.

use super::locate::locate_ids;
use super::table::{Picks, Repeats, Table};
use crate::error::Result;
use crate::layout::Shape;
use crate::ops::{Order, SearchSide};
use crate::tensor::Tensor;

/// It has a place for each id, so that no size is read. Where ids repeat, all places but one are padding, which reads
/// zeros and writes nothing.
pub(crate) struct DistinctRows {
    picks: Picks,
    /// The place of each id's row.
    places: Tensor,
    /// That of the picked rows.
    shape: Shape,
}

impl DistinctRows {
    /// For a table of `shape`, which has an axis.
    pub fn new(name: &'static str, ids: &Tensor, shape: &[usize]) -> Result<Self> {
        let row_ids = locate_ids(name, &[ids], shape[0])?;
        let sorted = row_ids.sort(0, Order::Ascending)?.0;
        let table = Table::new(name, shape[0], shape[1..].iter().product(), Repeats::Never);
        Ok(Self {
            picks: table.at(&sorted.starts_stretch()?.select(&sorted, -1)?),
            places: sorted.searchsorted(&row_ids, SearchSide::Left)?,
            shape: [&[ids.len()], &shape[1..]].concat().into(),
        })
    }

    /// From a row for each id to the sum for each distinct one.
    pub fn sum(&self, rows: &Tensor) -> Result<Tensor> {
        rows.reshape(&self.shape)?.segment_sum(&self.places, self.places.len())
    }

    pub fn read(&self, table: &Tensor) -> Result<Tensor> {
        self.picks.gather(table, &self.shape)
    }

    /// `table` with these rows, which a plan writes in place if it owns the table.
    pub fn write(&self, table: &Tensor, rows: &Tensor) -> Result<Tensor> {
        self.picks.put(table, rows, table.shape())
    }
}

impl Tensor {
    /// These ids as `i32`. One outside `0..count` is a late `Index` error of the op `name`.
    pub(crate) fn checked_ids(&self, name: &'static str, count: usize) -> Result<Tensor> {
        locate_ids(name, &[self], count)?.reshape(self.shape())
    }

    /// Whether each element of this vector is the first, or differs from the one before.
    pub(crate) fn starts_stretch(&self) -> Result<Tensor> {
        let first = Tensor::full([self.len().min(1)], true, self.device())?;
        Tensor::concat(&[first, self.slice(1..)?.ne(self.slice(..-1)?)?], 0)
    }
}
