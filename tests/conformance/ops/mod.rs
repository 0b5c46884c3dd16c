//! From an op's name and attributes in a case to a call of the crate.

mod conv;
mod elementwise;
mod fourier;
mod index;
mod layout;
mod linalg;
mod norm;
mod order;
mod reduce;
pub mod sized;
mod vision;

use std::cell::RefCell;

use serde_json::{Map, Value};
use wspore::{Device, Result, Tensor};

use crate::case::float;

/// A family's ops: `None` for a name that is not one of them.
type Family = fn(&str, &[Tensor], &Attrs) -> Option<Result<Vec<Tensor>>>;

const FAMILIES: &[Family] = &[
    conv::run,
    elementwise::run,
    fourier::run,
    index::run,
    layout::run,
    linalg::run,
    norm::run,
    order::run,
    reduce::run,
    vision::run,
];

/// Panics, and so fails the case, on an unknown op or attribute.
pub fn run(op: &str, inputs: &[Tensor], attrs: &Value, device: &Device) -> Result<Vec<Tensor>> {
    let attrs = Attrs::new(attrs, device);
    attrs.finish(
        FAMILIES.iter().find_map(|family| family(op, inputs, &attrs)).unwrap_or_else(|| panic!("unknown op {op}")),
    )
}

/// A step's attributes, each of which must be taken once.
pub struct Attrs<'a> {
    unread: RefCell<Map<String, Value>>,
    pub device: &'a Device,
}

impl<'a> Attrs<'a> {
    fn new(attrs: &Value, device: &'a Device) -> Self {
        Self { unread: RefCell::new(attrs.as_object().cloned().unwrap_or_default()), device }
    }

    fn finish<T>(&self, results: T) -> T {
        assert!(self.unread.borrow().is_empty(), "unknown attributes: {:?}", self.unread.borrow());
        results
    }

    pub fn optional(&self, key: &str) -> Option<Value> {
        self.unread.borrow_mut().remove(key)
    }

    pub fn raw(&self, key: &str) -> Value {
        self.optional(key).unwrap_or_else(|| panic!("the attribute {key} is missing"))
    }

    /// Integers, `bool`s, `String`s, and arrays, `Vec`s and `Option`s of them.
    pub fn get<T: serde::de::DeserializeOwned>(&self, key: &str) -> T {
        serde_json::from_value(self.raw(key)).unwrap_or_else(|error| panic!("the attribute {key}: {error}"))
    }

    pub fn float(&self, key: &str) -> f64 {
        float(&self.raw(key))
    }
}

fn one(result: Result<Tensor>) -> Option<Result<Vec<Tensor>>> {
    Some(result.map(|tensor| vec![tensor]))
}
