use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Value;

/// Meant for `serde_json`: other formats don't know how to write a number given as text.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Number(number) => {
                serde_json::from_str::<&RawValue>(number.as_str()).map_err(S::Error::custom)?.serialize(out)
            }
            Self::String(text) => out.serialize_str(text),
            Self::Array(items) => out.collect_seq(items),
            Self::Object(members) => out.collect_map(members.iter().map(|(key, value)| (key.as_str(), value))),
            Self::Marked(_, inner) => inner.serialize(out),
        }
    }
}
