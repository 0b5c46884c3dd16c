//! Python's pickle protocols 2 to 5: a stack machine, which here builds only data. Nothing is imported or called.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use super::objects::{Pickle, PyCall, PyObject, PyValue};
use crate::error::{Error, Result, ensure, error};
use crate::io::file::{MAX_HEADER_BYTES, damaged, next_bytes};

/// One byte can make an object or a value, so their numbers have limits of their own. A tensor takes about 7 objects
/// and 30 opcodes.
const MAX_OBJECTS: usize = 1 << 21;
const MAX_OPCODES: usize = 1 << 24;
/// Python fills lists and dictionaries 1,000 items at a time, so only a huge tuple or deep nesting comes near this.
const MAX_STACK: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 1 << 10;

/// Reads one pickle from `reader`, which has `length` bytes left.
pub(super) fn parse(reader: impl BufRead, length: u64) -> Result<Pickle> {
    let (pickle, stack, marks, memo) = Default::default();
    let mut machine = Unpickler { reader, available: length, pickle, stack, marks, memo };
    for _ in 0..MAX_OPCODES {
        match machine.array()? {
            [b'.'] => {
                let root = machine.pop()?;
                // Whatever else is on the stack would be lost.
                return if machine.stack.is_empty() { Ok(Pickle { root, ..machine.pickle }) } else { Err(malformed()) };
            }
            [opcode] => machine.step(opcode)?,
        }
        let depth = machine.stack.len() + machine.marks.len();
        ensure!(depth <= MAX_STACK, Format, "the pickle nests or stacks its values past the limit of {MAX_STACK}");
    }
    Err(error!(Format, "the pickle is past the limit of {MAX_OPCODES} opcodes"))
}

fn malformed() -> Error {
    error!(Format, "the file is damaged: its pickle is not well formed")
}

fn no_room<E>(_: E) -> Error {
    error!(OutOfMemory, "no room on the host for the file's pickle")
}

/// `items.extend(more)`, which would abort if memory ran out.
fn grow<T>(items: &mut Vec<T>, more: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Result<()> {
    let more = more.into_iter();
    items.try_reserve(more.len()).map(|()| items.extend(more)).map_err(no_room)
}

struct Unpickler<R> {
    reader: R,
    available: u64,
    pickle: Pickle,
    stack: Vec<PyValue>,
    /// The height of the stack at each open MARK.
    marks: Vec<usize>,
    memo: HashMap<u64, PyValue>,
}

impl<R: BufRead> Unpickler<R> {
    /// The comments have the opcodes' names in Python's `pickletools`.
    fn step(&mut self, opcode: u8) -> Result<()> {
        let value = match opcode {
            0x80 => return self.number(1).map(drop),                         // PROTO
            0x95 => return self.number(8).map(drop),                         // FRAME
            b'(' => return grow(&mut self.marks, [self.stack.len()]),        // MARK
            b'0' => return self.pop().map(drop),                             // POP
            b'1' => return self.pop_marked().map(drop),                      // POP_MARK
            b'q' => return self.number(1).and_then(|key| self.memoize(key)), // BINPUT
            b'r' => return self.number(4).and_then(|key| self.memoize(key)), // LONG_BINPUT
            0x94 => return self.memoize(self.memo.len() as u64),             // MEMOIZE
            b'a' => return self.pop_last(1).and_then(|items| self.fill(items, false)), // APPEND
            b'e' | 0x90 => return self.pop_marked().and_then(|items| self.fill(items, false)), // APPENDS, ADDITEMS
            b's' => return self.pop_last(2).and_then(|entries| self.fill(entries, true)), // SETITEM
            b'u' => return self.pop_marked().and_then(|entries| self.fill(entries, true)), // SETITEMS
            b'b' => return self.build(),                                     // BUILD
            b'h' => self.recall(1)?,                                         // BINGET
            b'j' => self.recall(4)?,                                         // LONG_BINGET
            b'N' => PyValue::None,
            0x88 | 0x89 => PyValue::Bool(opcode == 0x88),
            b'K' => PyValue::Int(self.number(1)? as i64),
            b'M' => PyValue::Int(self.number(2)? as i64),
            b'J' => PyValue::Int(i32::from_le_bytes(self.array()?).into()),
            // Python 2 wrote integers past 32 bits as text.
            b'I' => PyValue::Int(self.line()?.parse().map_err(|_| malformed())?),
            0x8a => self.long(1)?,
            0x8b => self.long(4)?,
            b'G' => PyValue::Float(f64::from_be_bytes(self.array()?)),
            _ => self.object(opcode).and_then(|object| self.add(object))?,
        };
        grow(&mut self.stack, [value])
    }

    fn object(&mut self, opcode: u8) -> Result<PyObject> {
        Ok(match opcode {
            b'U' | 0x8c => self.text(1)?,                      // SHORT_BINSTRING, SHORT_BINUNICODE
            b'T' | b'X' => self.text(4)?,                      // BINSTRING, BINUNICODE
            0x8d => self.text(8)?,                             // BINUNICODE8
            b'C' => PyObject::Bytes(self.counted(1)?),         // SHORT_BINBYTES
            b'B' => PyObject::Bytes(self.counted(4)?),         // BINBYTES
            0x8e | 0x96 => PyObject::Bytes(self.counted(8)?),  // BINBYTES8, BYTEARRAY8
            b']' | b')' | 0x8f => PyObject::List(Vec::new()),  // EMPTY_LIST, EMPTY_TUPLE, EMPTY_SET
            b't' | 0x91 => PyObject::List(self.pop_marked()?), // TUPLE, FROZENSET
            0x85..=0x87 => PyObject::List(self.pop_last(usize::from(opcode - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => PyObject::Dict(Vec::new()),
            b'Q' => PyObject::Persistent(self.pop()?), // BINPERSID
            // GLOBAL
            b'c' => global(&self.line()?, &self.line()?)?,
            // STACK_GLOBAL
            0x93 => {
                let (name, module) = (self.pop()?, self.pop()?);
                let (module, name) = self.pickle.text(module).zip(self.pickle.text(name)).ok_or_else(malformed)?;
                global(module, name)?
            }
            // REDUCE, NEWOBJ, and NEWOBJ_EX, which has keyword arguments too.
            b'R' | 0x81 | 0x92 => {
                let items = self.pop_last(usize::from(opcode == 0x92))?;
                let (arguments, function) = (self.pop()?, self.pop()?);
                PyObject::Call(Box::new(PyCall { function, arguments, items, ..PyCall::default() }))
            }
            // INST
            b'i' => {
                return Err(error!(Format, "the pickle calls {}.{}, which is not read", self.line()?, self.line()?));
            }
            _ => return Err(error!(Format, "the file is damaged, or its pickle has an opcode not read: {opcode:#x}")),
        })
    }

    fn add(&mut self, object: PyObject) -> Result<PyValue> {
        let position = self.pickle.objects.len();
        ensure!(position < MAX_OBJECTS, Format, "the pickle is past the limit of {MAX_OBJECTS} objects");
        grow(&mut self.pickle.objects, [object]).map(|()| PyValue::Object(position))
    }

    fn pop(&mut self) -> Result<PyValue> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn pop_last(&mut self, count: usize) -> Result<Vec<PyValue>> {
        let (start, mut items) = (self.stack.len().checked_sub(count).ok_or_else(malformed)?, Vec::new());
        items.try_reserve_exact(count).map_err(no_room)?;
        items.extend(self.stack.drain(start..));
        Ok(items)
    }

    fn pop_marked(&mut self) -> Result<Vec<PyValue>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_last(count.ok_or_else(malformed)?)
    }

    fn top(&mut self) -> Result<&mut PyObject> {
        let Some(&PyValue::Object(position)) = self.stack.last() else { return Err(malformed()) };
        Ok(&mut self.pickle.objects[position])
    }

    /// Adds items, or keys and values, to the object on top.
    fn fill(&mut self, values: Vec<PyValue>, are_entries: bool) -> Result<()> {
        match (self.top()?, are_entries) {
            (_, true) if values.len() % 2 == 1 => Err(malformed()),
            (PyObject::List(held), false) | (PyObject::Dict(held), true) => grow(held, values),
            (PyObject::Call(call), false) => grow(&mut call.items, values),
            (PyObject::Call(call), true) => grow(&mut call.entries, values),
            _ => Err(malformed()),
        }
    }

    fn build(&mut self) -> Result<()> {
        let state = self.pop()?;
        match self.top()? {
            PyObject::Call(call) if call.state == PyValue::None => call.state = state,
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn memoize(&mut self, key: u64) -> Result<()> {
        ensure!(self.memo.len() < MAX_OBJECTS, Format, "the pickle is past the limit of {MAX_OBJECTS} objects");
        self.memo.try_reserve(1).map_err(no_room)?;
        self.memo.insert(key, *self.stack.last().ok_or_else(malformed)?);
        Ok(())
    }

    fn recall(&mut self, width: usize) -> Result<PyValue> {
        let key = self.number(width)?;
        self.memo.get(&key).copied().ok_or_else(malformed)
    }

    /// Counts `count` more bytes as read, if there can be so many.
    fn spend(&mut self, count: u64) -> Result<()> {
        let end = self.pickle.length.saturating_add(count);
        ensure!(end <= self.available, Format, "the file is cut short or damaged: it ends inside a pickle");
        ensure!(end <= MAX_HEADER_BYTES, Format, "the pickle is past the limit of {MAX_HEADER_BYTES} bytes");
        self.pickle.length = end;
        Ok(())
    }

    fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.spend(bytes.len() as u64)?;
        self.reader.read_exact(bytes).map_err(damaged)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read(&mut bytes).map(|()| bytes)
    }

    /// An unsigned number of `width` bytes.
    fn number(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(&mut bytes[..width]).map(|()| u64::from_le_bytes(bytes))
    }

    /// A count of `width` bytes, and then that many.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>> {
        let count = self.number(width)?;
        self.spend(count)?;
        next_bytes(&mut self.reader, count)
    }

    fn text(&mut self, width: usize) -> Result<PyObject> {
        let text = String::from_utf8(self.counted(width)?);
        Ok(text.map_or_else(|error| PyObject::Bytes(error.into_bytes()), PyObject::Text))
    }

    fn long(&mut self, width: usize) -> Result<PyValue> {
        let bytes = self.counted(width)?;
        if bytes.len() > 8 {
            return self.add(PyObject::Long(bytes));
        }
        let sign = bytes.last().map_or(0, |&byte| i64::from(byte as i8 >> 7));
        Ok(PyValue::Int(bytes.iter().rfold(sign, |number, &byte| number << 8 | i64::from(byte))))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        self.reader.by_ref().take(MAX_NAME_BYTES as u64).read_until(b'\n', &mut line).map_err(damaged)?;
        let text = line.strip_suffix(b"\n");
        self.spend(text.unwrap_or(&line).len() as u64 + 1)?;
        text.map(|text| String::from_utf8_lossy(text).into_owned()).ok_or_else(malformed)
    }
}

/// A global under the name that today's Python and NumPy have for it.
fn global(module: &str, name: &str) -> Result<PyObject> {
    ensure!(module.len() + name.len() <= MAX_NAME_BYTES, Format, "the pickle has a class with too long a name");
    let module = match module {
        "__builtin__" => "builtins",
        "numpy.core.multiarray" => "numpy._core.multiarray",
        "numpy.core.numeric" => "numpy._core.numeric",
        "pathlib._local" => "pathlib",
        _ => module,
    };
    Ok(PyObject::Global(format!("{module}.{name}")))
}
