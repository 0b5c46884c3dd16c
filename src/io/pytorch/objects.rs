//! What a pickle describes, as inert data. Objects refer to each other by position in one list (an arena), so cycles
//! are harmless and dropping them does not recurse.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum PyValue {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Object(usize),
}

#[derive(Debug)]
pub(super) enum PyObject {
    Text(String),
    Bytes(Vec<u8>),
    /// An integer past 64 bits, little-endian.
    Long(Vec<u8>),
    /// A list, a tuple or a set.
    List(Vec<PyValue>),
    /// Keys and values in turn.
    Dict(Vec<PyValue>),
    /// The dotted name of a class or function.
    Global(String),
    /// A persistent id, by which PyTorch refers to a storage.
    Persistent(PyValue),
    Call(Box<PyCall>),
}

/// A call that is noted and never made, with what the pickle would then put in its result.
#[derive(Debug, Default)]
pub(super) struct PyCall {
    pub function: PyValue,
    pub arguments: PyValue,
    pub items: Vec<PyValue>,
    pub entries: Vec<PyValue>,
    pub state: PyValue,
}

#[derive(Debug, Default)]
pub(super) struct Pickle {
    pub objects: Vec<PyObject>,
    pub root: PyValue,
    /// How many bytes of the file it took.
    pub length: u64,
}

impl PyValue {
    pub fn size(self) -> Option<u64> {
        if let Self::Int(number) = self { number.try_into().ok() } else { None }
    }
}

impl Pickle {
    pub fn object(&self, value: PyValue) -> Option<&PyObject> {
        if let PyValue::Object(position) = value { self.objects.get(position) } else { None }
    }

    pub fn text(&self, value: PyValue) -> Option<&str> {
        if let PyObject::Text(text) = self.object(value)? { Some(text) } else { None }
    }

    pub fn list(&self, value: PyValue) -> Option<&[PyValue]> {
        if let PyObject::List(items) = self.object(value)? { Some(items) } else { None }
    }

    pub fn global(&self, value: PyValue) -> Option<&str> {
        if let PyObject::Global(name) = self.object(value)? { Some(name) } else { None }
    }

    /// The function's name, the arguments and the state.
    pub fn call(&self, value: PyValue) -> Option<(&str, &[PyValue], PyValue)> {
        let PyObject::Call(call) = self.object(value)? else { return None };
        Some((self.global(call.function)?, self.list(call.arguments)?, call.state))
    }

    /// Protocol 2 has no bytes, and spells them as a call that encodes text. Python 2's strings are bytes already.
    pub fn bytes(&self, value: PyValue) -> Option<Cow<'_, [u8]>> {
        match (self.object(value)?, self.call(value)) {
            (PyObject::Bytes(bytes), _) => Some(bytes.into()),
            (PyObject::Text(text), _) => Some(text.as_bytes().into()),
            (_, Some(("_codecs.encode", &[text, _], _))) => {
                Some(self.text(text)?.chars().map(|latin1| latin1 as u8).collect())
            }
            (_, Some(("builtins.bytes", [], _))) => Some(Cow::default()),
            _ => None,
        }
    }

    /// A number, a string or the name of a class, as Python would print it.
    pub fn print(&self, value: PyValue) -> Option<String> {
        match value {
            PyValue::None => Some("None".into()),
            PyValue::Bool(truth) => Some(if truth { "True" } else { "False" }.into()),
            PyValue::Int(number) => Some(number.to_string()),
            PyValue::Float(number) => Some(format!("{number:?}")),
            PyValue::Object(_) => self.text(value).or(self.global(value)).map(Into::into),
        }
    }
}
