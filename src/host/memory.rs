//! Fallible allocation. Every vector that grows with a tensor comes from here, since `Vec`'s own methods abort the
//! process when memory runs out. So do `collect`, hash maps and stable sorts.

use crate::error::{Result, error};

/// An empty vector with room for `count` items.
pub(crate) fn try_with_capacity<T>(count: u64) -> Result<Vec<T>> {
    let mut items = Vec::new();
    match usize::try_from(count).map(|count| items.try_reserve_exact(count)) {
        Ok(Ok(())) => Ok(items),
        _ => Err(error!(OutOfMemory, "no room on the host for {} bytes", count.saturating_mul(size_of::<T>() as u64))),
    }
}

/// `vec![item; count]`.
pub(crate) fn try_repeat<T: Clone>(item: T, count: u64) -> Result<Vec<T>> {
    let mut items = try_with_capacity(count)?;
    items.resize(count as usize, item);
    Ok(items)
}

/// `items.to_vec()`.
pub(crate) fn try_to_vec<T: Clone>(items: &[T]) -> Result<Vec<T>> {
    let mut copy = try_with_capacity(items.len() as u64)?;
    copy.extend_from_slice(items);
    Ok(copy)
}

/// `items.collect()`, into room for the upper bound of their `size_hint`.
pub(crate) fn try_collect<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = try_with_capacity(items.size_hint().1.unwrap_or(usize::MAX) as u64)?;
    all.extend(items);
    Ok(all)
}
