//! The fields of ONNX's protobuf messages that the importer reads. Declaring them here spares users `protoc`.

use prost::Message;
use prost::bytes::Bytes;

use crate::dtype::DType;
use crate::error::{Result, error};

/// Declares messages, with each field's protobuf type in brackets before it.
macro_rules! messages {
    ($($name:ident { $([$($encoding:tt)+] $field:ident: $type:path,)* })*) => {$(
        #[derive(Message)]
        pub(super) struct $name {
            $(#[prost($($encoding)+)] pub $field: $type,)*
        }
    )*};
}

messages! {
    ModelProto {
        [int64, tag = "1"] ir_version: i64,
        [message, optional, tag = "7"] graph: Option<GraphProto>,
        [message, repeated, tag = "8"] opset_import: Vec<OperatorSetProto>,
        [message, repeated, tag = "14"] metadata_props: Vec<EntryProto>,
        [message, repeated, tag = "25"] functions: Vec<FunctionProto>,
    }
    OperatorSetProto {
        [string, tag = "1"] domain: String,
        [int64, tag = "2"] version: i64,
    }
    EntryProto {
        [string, tag = "1"] key: String,
        [bytes = "bytes", tag = "2"] value: Bytes,
    }
    FunctionProto {
        [string, tag = "1"] name: String,
        [string, repeated, tag = "4"] input: Vec<String>,
        [string, repeated, tag = "5"] output: Vec<String>,
        [message, repeated, tag = "7"] node: Vec<NodeProto>,
        [message, repeated, tag = "9"] opset_import: Vec<OperatorSetProto>,
        [string, tag = "10"] domain: String,
        [message, repeated, tag = "11"] attribute_proto: Vec<AttributeProto>,
        [string, tag = "13"] overload: String,
    }
    GraphProto {
        [message, repeated, tag = "1"] node: Vec<NodeProto>,
        [message, repeated, tag = "5"] initializer: Vec<TensorProto>,
        [message, repeated, tag = "11"] input: Vec<ValueInfoProto>,
        [message, repeated, tag = "12"] output: Vec<ValueInfoProto>,
        [message, repeated, tag = "13"] value_info: Vec<ValueInfoProto>,
        [bytes = "bytes", repeated, tag = "15"] sparse_initializer: Vec<Bytes>,
        [message, repeated, tag = "16"] metadata_props: Vec<EntryProto>,
    }
    NodeProto {
        [string, repeated, tag = "1"] input: Vec<String>,
        [string, repeated, tag = "2"] output: Vec<String>,
        [string, tag = "3"] name: String,
        [string, tag = "4"] op_type: String,
        [message, repeated, tag = "5"] attribute: Vec<AttributeProto>,
        [string, tag = "7"] domain: String,
        [string, tag = "8"] overload: String,
    }
    AttributeProto {
        [string, tag = "1"] name: String,
        [float, tag = "2"] f: f32,
        [int64, tag = "3"] i: i64,
        [bytes = "bytes", tag = "4"] s: Bytes,
        [message, optional, boxed, tag = "5"] t: Option<Box<TensorProto>>,
        [message, optional, boxed, tag = "6"] g: Option<Box<GraphProto>>,
        [float, repeated, tag = "7"] floats: Vec<f32>,
        [int64, repeated, tag = "8"] ints: Vec<i64>,
        [bytes = "bytes", repeated, tag = "9"] strings: Vec<Bytes>,
        [int32, tag = "20"] kind: i32,
        [string, tag = "21"] ref_attr_name: String,
    }
    TensorProto {
        [int64, repeated, tag = "1"] dims: Vec<i64>,
        [int32, tag = "2"] data_type: i32,
        [float, repeated, tag = "4"] float_data: Vec<f32>,
        [int32, repeated, tag = "5"] int32_data: Vec<i32>,
        [int64, repeated, tag = "7"] int64_data: Vec<i64>,
        [string, tag = "8"] name: String,
        [bytes = "bytes", tag = "9"] raw_data: Bytes,
        [double, repeated, tag = "10"] double_data: Vec<f64>,
        [uint64, repeated, tag = "11"] uint64_data: Vec<u64>,
        [message, repeated, tag = "13"] external_data: Vec<EntryProto>,
        [bool, tag = "14"] is_external: bool,
    }
    ValueInfoProto {
        [string, tag = "1"] name: String,
        [message, optional, tag = "2"] ty: Option<TypeProto>,
        [message, repeated, tag = "4"] metadata_props: Vec<EntryProto>,
    }
    TypeProto {
        [message, optional, tag = "1"] tensor_type: Option<TensorTypeProto>,
        [bytes = "bytes", optional, tag = "4"] sequence_type: Option<Bytes>,
        [bytes = "bytes", optional, tag = "5"] map_type: Option<Bytes>,
        [bytes = "bytes", optional, tag = "9"] optional_type: Option<Bytes>,
    }
    TensorTypeProto {
        [int32, tag = "1"] elem_type: i32,
        [message, optional, tag = "2"] shape: Option<ShapeProto>,
    }
    ShapeProto {
        [message, repeated, tag = "1"] dim: Vec<DimensionProto>,
    }
    DimensionProto {
        [int64, optional, tag = "1"] dim_value: Option<i64>,
        [string, tag = "2"] dim_param: String,
    }
}

pub(super) fn entry<'a>(entries: &'a [EntryProto], key: &str) -> Option<&'a [u8]> {
    entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value[..])
}

/// The dtype with this number in `TensorProto.DataType`.
pub(super) fn dtype_of(code: i64) -> Result<DType> {
    let lacking = match code {
        1 => return Ok(DType::F32),
        2 => return Ok(DType::U8),
        3 => return Ok(DType::I8),
        4 => return Ok(DType::U16),
        5 => return Ok(DType::I16),
        6 => return Ok(DType::I32),
        7 => return Ok(DType::I64),
        9 => return Ok(DType::Bool),
        10 => return Ok(DType::F16),
        11 => return Ok(DType::F64),
        12 => return Ok(DType::U32),
        13 => return Ok(DType::U64),
        16 => return Ok(DType::BF16),
        8 => "strings",
        14 | 15 => "complex numbers",
        17..=20 | 24 => "8-bit floats",
        21 | 22 => "4-bit integers",
        23 => "4-bit floats",
        25 | 26 => "2-bit integers",
        27 | 28 => "6-bit floats",
        _ => return Err(error!(DType, "the unknown element type {code}")),
    };
    Err(error!(DType, "{lacking}"))
}
