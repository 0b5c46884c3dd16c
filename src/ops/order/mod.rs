//! Scans and sorting.
