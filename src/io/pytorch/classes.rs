//! The classes and functions that a pickle may name.

use super::objects::{Pickle, PyObject};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};

/// By module: those that describe tensors, and the plain containers and values that people save beside them.
const KNOWN: [(&str, &str); 15] = [
    ("_codecs", "encode"),
    ("argparse", "Namespace"),
    ("builtins", "bool bytearray bytes complex dict float frozenset int list long range set slice str tuple xrange"),
    ("collections", "Counter OrderedDict defaultdict deque"),
    ("datetime", "date datetime time timedelta timezone"),
    ("numpy", "dtype ndarray"),
    ("numpy._core.multiarray", "_reconstruct scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("pathlib", "Path PosixPath PurePosixPath PureWindowsPath WindowsPath"),
    ("torch", "Size Tensor device per_channel_affine per_channel_affine_float_qparams per_tensor_affine"),
    ("torch._tensor", "_rebuild_from_type_v2"),
    ("torch.nn.parameter", "Parameter"),
    ("torch.serialization", "_get_layout"),
    ("torch.torch_version", "TorchVersion"),
    ("types", "SimpleNamespace"),
];

/// PyTorch's name for a dtype, that of its storage class if it has one, its bytes, and our dtype if there is one.
const DTYPES: [(&str, &str, u64, Option<DType>); 26] = [
    ("bool", "Bool", 1, Some(DType::Bool)),
    ("int8", "Char", 1, Some(DType::I8)),
    ("uint8", "Byte", 1, Some(DType::U8)),
    ("int16", "Short", 2, Some(DType::I16)),
    ("uint16", "", 2, Some(DType::U16)),
    ("int32", "Int", 4, Some(DType::I32)),
    ("uint32", "", 4, Some(DType::U32)),
    ("int64", "Long", 8, Some(DType::I64)),
    ("uint64", "", 8, Some(DType::U64)),
    ("float16", "Half", 2, Some(DType::F16)),
    ("bfloat16", "BFloat16", 2, Some(DType::BF16)),
    ("float32", "Float", 4, Some(DType::F32)),
    ("float64", "Double", 8, Some(DType::F64)),
    ("complex32", "", 4, None),
    ("complex64", "ComplexFloat", 8, None),
    ("complex128", "ComplexDouble", 16, None),
    ("float8_e4m3fn", "", 1, None),
    ("float8_e4m3fnuz", "", 1, None),
    ("float8_e5m2", "", 1, None),
    ("float8_e5m2fnuz", "", 1, None),
    ("float8_e8m0fnu", "", 1, None),
    ("float4_e2m1fn_x2", "", 1, None),
    ("qint8", "QInt8", 1, None),
    ("quint8", "QUInt8", 1, None),
    ("quint4x2", "QUInt4x2", 1, None),
    ("qint32", "QInt32", 4, None),
];

#[derive(Clone, Copy)]
pub(super) struct TorchDType {
    name: &'static str,
    pub size: u64,
    ours: Option<DType>,
}

impl TorchDType {
    /// That of a global such as `torch.float32` or `torch.FloatStorage`. An untyped storage counts in bytes.
    pub fn of(global: &str) -> Option<Self> {
        let name = global.strip_prefix("torch.")?;
        let name = if name == "storage.UntypedStorage" { "uint8" } else { name.trim_start_matches("cuda.") };
        let storage = name.strip_suffix("Storage").filter(|storage| !storage.is_empty());
        let &(name, _, size, ours) = DTYPES.iter().find(|row| row.0 == name || Some(row.1) == storage)?;
        Some(Self { name, size, ours })
    }

    pub fn ours(self) -> Result<DType> {
        self.ours.ok_or_else(|| error!(Format, "wspore lacks the dtype torch.{}", self.name))
    }
}

/// Refuses a pickle that names any other global, whether or not it uses it.
pub(super) fn check(pickle: &Pickle) -> Result<()> {
    let is_known = |global: &str| {
        let (module, name) = global.rsplit_once('.').unwrap_or_default();
        KNOWN.iter().any(|(known, names)| *known == module && names.split(' ').any(|known| known == name))
            || (module == "torch._utils" && name.starts_with("_rebuild_"))
            || TorchDType::of(global).is_some()
    };
    let unknown = pickle.objects.iter().find_map(|object| match object {
        PyObject::Global(name) if !is_known(name) => Some(name),
        _ => None,
    });
    let Some(name) = unknown else { return Ok(()) };
    let has_module = pickle.objects.iter().any(|object| matches!(object, PyObject::Text(text) if text == "_modules"));
    ensure!(
        !has_module,
        Format,
        "this holds a whole pickled model, with the class {name}; save its state_dict() instead"
    );
    Err(error!(
        Format,
        "the pickle names the unknown class or function {name}, and nothing in it is run; save only tensors and plain \
         values, or load with allow_unknown_classes"
    ))
}
