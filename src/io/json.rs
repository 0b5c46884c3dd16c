//! JSON in which a key may not have two values. `serde_json` alone would keep the last without a word.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::nn::load_options::LoadOptions;

pub(super) fn parse(bytes: &[u8], options: &LoadOptions) -> serde_json::Result<Value> {
    // Editors on Windows add a byte order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if options.allow_duplicates {
        return serde_json::from_slice(bytes);
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    let value = UniqueKeys.deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

struct UniqueKeys;

impl<'de> DeserializeSeed<'de> for UniqueKeys {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! plain_values {
    ($($method:ident($type:ty))*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    plain_values!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(Self)?;
            if map.get(&key).is_some_and(|earlier| *earlier != value) {
                return Err(Error::custom(format!("{key:?} comes twice, and allow_duplicates would take the last")));
            }
            map.insert(key, value);
        }
        Ok(map.into())
    }
}
