//! Flattens what a pickle holds into tensors and metadata, each named by the keys that lead to it.

use super::objects::{Pickle, PyCall, PyObject, PyValue};
use super::tensor::{Storages, array, scalar};
use crate::error::{Result, ensure, error};
use crate::io::contents::{Contents, StoredTensor};

/// The walk recurses.
const MAX_DEPTH: usize = 64;
/// Shared references let a small pickle describe a huge tree ("billion laughs"). So the walk has a budget, in about the
/// bytes that it makes: this much, and so much more for each byte of the pickle, up to a limit.
const LEAST_BUDGET: u64 = 1 << 20;
const BUDGET_PER_BYTE: u64 = 64;
const MAX_BUDGET: u64 = 1 << 28;
const VISIT_COST: usize = 8;
const ENTRY_COST: usize = 256;

pub(super) fn flatten(pickle: &Pickle, storages: &Storages) -> Result<Contents> {
    let budget = (LEAST_BUDGET + BUDGET_PER_BYTE * pickle.length).min(MAX_BUDGET);
    let (contents, path, ancestors) = Default::default();
    let mut walk = PickleWalk { pickle, storages, contents, path, ancestors, budget };
    walk.visit(pickle.root)?;
    Ok(walk.contents)
}

struct PickleWalk<'a> {
    pickle: &'a Pickle,
    storages: &'a Storages,
    contents: Contents,
    path: String,
    ancestors: Vec<PyValue>,
    budget: u64,
}

impl PickleWalk<'_> {
    fn spend(&mut self, cost: usize) -> Result<()> {
        let left = self.budget.checked_sub(cost as u64);
        self.budget =
            left.ok_or_else(|| error!(Format, "the pickle's references expand past the limit for its size"))?;
        Ok(())
    }

    fn visit(&mut self, value: PyValue) -> Result<()> {
        // An object inside itself holds nothing new.
        let Some(object) = self.pickle.object(value).filter(|_| !self.ancestors.contains(&value)) else {
            return Ok(());
        };
        ensure!(self.ancestors.len() < MAX_DEPTH, Format, "the pickle is nested past the limit of {MAX_DEPTH}");
        self.spend(VISIT_COST)?;
        self.ancestors.push(value);
        match object {
            PyObject::List(items) => self.items(items)?,
            PyObject::Dict(entries) => self.entries(entries)?,
            PyObject::Persistent(_) => self.tensor(self.storages.whole(self.pickle, value))?,
            PyObject::Call(call) => self.call(call)?,
            PyObject::Text(_) | PyObject::Bytes(_) | PyObject::Long(_) | PyObject::Global(_) => {}
        }
        self.ancestors.pop();
        Ok(())
    }

    /// Runs `body` with `key` added to the path.
    fn under(&mut self, key: &str, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.spend(VISIT_COST + key.len())?;
        let length = self.path.len();
        self.path.extend([if length > 0 { "." } else { "" }, key]);
        body(self)?;
        self.path.truncate(length);
        Ok(())
    }

    fn items(&mut self, items: &[PyValue]) -> Result<()> {
        self.spend(items.len())?;
        let mut objects = items.iter().enumerate().filter(|(_, item)| matches!(item, PyValue::Object(_)));
        objects.try_for_each(|(position, &item)| self.under(&position.to_string(), |walk| walk.visit(item)))
    }

    fn entries(&mut self, entries: &[PyValue]) -> Result<()> {
        let count = self.contents.tensors.len();
        for (position, &[key, value]) in entries.as_chunks().0.iter().enumerate() {
            match self.pickle.print(key) {
                Some(key) => self.under(&key, |walk| match walk.pickle.print(value) {
                    Some(text) => walk.note(text),
                    None => walk.visit(value),
                })?,
                None => self.under(&position.to_string(), |walk| walk.items(&[key, value]))?,
            }
        }
        if self.contents.tensors.len() > count {
            self.spend(self.path.len())?;
            self.contents.nested.insert(self.path.clone());
        }
        Ok(())
    }

    fn call(&mut self, call: &PyCall) -> Result<()> {
        let pickle = self.pickle;
        let function = pickle.global(call.function).unwrap_or_default();
        let arguments = pickle.list(call.arguments).unwrap_or_default();
        match (function, arguments, pickle.list(call.state)) {
            ("numpy._core.multiarray._reconstruct", _, Some(&[_, shape, dtype, order, data]))
            | ("numpy._core.numeric._frombuffer", &[data, dtype, shape, order, ..], _) => {
                let data = self.bytes(data)?;
                return self.tensor(array(pickle, data, [dtype, shape, order]));
            }
            ("numpy._core.multiarray.scalar", &[dtype, data], _) => {
                let data = self.bytes(data)?;
                return scalar(pickle, data, dtype).map_or(Ok(()), |text| self.note(text));
            }
            // A tensor with attributes of its own.
            ("torch._tensor._rebuild_from_type_v2", &[function, _class, arguments, attributes], _) => {
                self.apply(pickle.global(function).unwrap_or_default(), pickle.list(arguments).unwrap_or_default())?;
                self.visit(attributes)?;
            }
            _ => self.apply(function, arguments)?,
        }
        self.items(&call.items)?;
        self.entries(&call.entries)?;
        self.visit(call.state)
    }

    fn apply(&mut self, function: &str, arguments: &[PyValue]) -> Result<()> {
        let pickle = self.pickle;
        match (function.strip_prefix("torch._utils._rebuild_"), arguments) {
            (Some("parameter" | "device_tensor_from_cpu_tensor" | "device_tensor_from_numpy"), &[data, ..]) => {
                self.visit(data)
            }
            (Some("parameter_with_state"), &[data, _, _, attributes]) => {
                self.visit(data).and_then(|()| self.visit(attributes))
            }
            (Some(kind), _) => self.tensor(self.storages.rebuild(pickle, kind, arguments)),
            // Python 2 gave it a list of pairs.
            (None, &[pairs]) if function == "collections.OrderedDict" && pickle.list(pairs).is_some() => {
                let pairs = pickle.list(pairs).unwrap_or_default();
                self.spend(pairs.len())?;
                let pairs: Option<Vec<[_; 2]>> = pairs.iter().map(|&pair| pickle.list(pair)?.try_into().ok()).collect();
                let pairs =
                    pairs.ok_or_else(|| error!(Format, "the file is damaged: a dictionary has half an entry"))?;
                self.entries(pairs.as_flattened())
            }
            (None, &[contents]) => self.visit(contents),
            (None, _) => self.items(arguments),
        }
    }

    /// What is not bytes, such as the list in an array of objects, gives none.
    fn bytes(&mut self, value: PyValue) -> Result<Vec<u8>> {
        let bytes = self.pickle.bytes(value).unwrap_or_default().into_owned();
        self.spend(bytes.len()).map(|()| bytes)
    }

    fn tensor(&mut self, tensor: Result<StoredTensor>) -> Result<()> {
        self.spend(ENTRY_COST + self.path.len() + tensor.as_ref().map_or_else(|error| error.message().len(), |_| 0))?;
        self.contents.tensors.push((self.path.clone(), tensor));
        Ok(())
    }

    fn note(&mut self, text: String) -> Result<()> {
        self.spend(ENTRY_COST / 4 + self.path.len() + text.len())?;
        self.contents.metadata.insert(self.path.clone(), text);
        Ok(())
    }
}
