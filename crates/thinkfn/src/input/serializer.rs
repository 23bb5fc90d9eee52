//! A Rust value as JSON that is the same on every run.
//!
//! `serde_json::to_value` won't do: it can't tell a map, whose order may be random, from a struct, whose order helps
//! the model; it turns NaN into null; and it refuses large integers.

use std::fmt::{self, Display};

use serde::Serialize;
use serde::ser::{self, Error as _};
use thinkfn_core::json::{Key, MAX_DEPTH, Number, Value, repeated_key};

use super::canonical_order;

pub(super) fn to_value(value: &(impl Serialize + ?Sized)) -> Result<Value, Problem> {
    value.serialize(Serializer { depth: 0 })
}

#[derive(Debug)]
pub(super) struct Problem(String);

impl Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Problem {}

impl ser::Error for Problem {
    fn custom<T: Display>(problem: T) -> Self {
        Self(problem.to_string())
    }
}

type Outcome<T = Value> = Result<T, Problem>;

#[derive(Clone, Copy)]
struct Serializer {
    depth: usize,
}

/// A list or an object being filled.
struct Compound {
    inner: Serializer,
    variant: Option<&'static str>,
    items: Vec<Value>,
    members: Vec<(Key, Value)>,
}

impl Serializer {
    fn compound(self, variant: Option<&'static str>) -> Outcome<Compound> {
        if self.depth == MAX_DEPTH {
            return Err(Problem(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        Ok(Compound { inner: Self { depth: self.depth + 1 }, variant, items: Vec::new(), members: Vec::new() })
    }
}

fn number(text: String) -> Outcome {
    Number::parse(&text).map(Value::Number).ok_or_else(|| Problem(format!("JSON has no way to write {text}")))
}

fn in_variant(variant: Option<&str>, value: Value) -> Outcome {
    Ok(match variant {
        Some(variant) => Value::object([(variant, value)]),
        None => value,
    })
}

macro_rules! numbers {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method(self, value: $kind) -> Outcome {
            number(format!("{value:?}"))
        }
    )*};
}

impl ser::Serializer for Serializer {
    type Ok = Value;
    type Error = Problem;
    type SerializeSeq = Compound;
    type SerializeTuple = Compound;
    type SerializeTupleStruct = Compound;
    type SerializeTupleVariant = Compound;
    type SerializeMap = Compound;
    type SerializeStruct = Compound;
    type SerializeStructVariant = Compound;

    numbers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128);
    numbers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128);
    numbers!(serialize_f32: f32, serialize_f64: f64);

    fn serialize_bool(self, value: bool) -> Outcome {
        Ok(Value::Bool(value))
    }

    fn serialize_char(self, value: char) -> Outcome {
        Ok(Value::String(value.into()))
    }

    fn serialize_str(self, value: &str) -> Outcome {
        Ok(value.into())
    }

    fn serialize_bytes(self, _: &[u8]) -> Outcome {
        Err(Problem::custom("bytes mean nothing to a model; decode them, or make an `Attachment` of them"))
    }

    fn serialize_none(self) -> Outcome {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Outcome {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Outcome {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Outcome {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Outcome {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Outcome {
        in_variant(Some(variant), value.serialize(self.compound(None)?.inner)?)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Outcome {
        let inner = self.compound(None)?.inner;
        let mut items = items.into_iter().map(|item| item.serialize(inner)).collect::<Outcome<Vec<_>>>()?;
        // serde has no notion of a set, so the type's name is the only sign that the order is random.
        if std::any::type_name::<I>().split('<').next().is_some_and(|name| name.ends_with("HashSet")) {
            canonical_order(&mut items);
        }
        Ok(Value::Array(items))
    }

    fn serialize_seq(self, _: Option<usize>) -> Outcome<Compound> {
        self.compound(None)
    }

    fn serialize_tuple(self, _: usize) -> Outcome<Compound> {
        self.compound(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Outcome<Compound> {
        self.compound(None)
    }

    fn serialize_tuple_variant(self, _: &'static str, _: u32, variant: &'static str, _: usize) -> Outcome<Compound> {
        self.compound(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Outcome<Compound> {
        self.compound(None)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Outcome<Compound> {
        self.compound(None)
    }

    fn serialize_struct_variant(self, _: &'static str, _: u32, variant: &'static str, _: usize) -> Outcome<Compound> {
        self.compound(Some(variant))
    }
}

macro_rules! lists {
    ($($interface:ident::$method:ident),*) => {$(
        impl ser::$interface for Compound {
            type Ok = Value;
            type Error = Problem;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Outcome<()> {
                item.serialize(self.inner).map(|item| self.items.push(item))
            }

            fn end(self) -> Outcome {
                in_variant(self.variant, Value::Array(self.items))
            }
        }
    )*};
}

lists!(SerializeSeq::serialize_element, SerializeTuple::serialize_element);
lists!(SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field);

macro_rules! records {
    ($($interface:ident),*) => {$(
        impl ser::$interface for Compound {
            type Ok = Value;
            type Error = Problem;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Outcome<()> {
                value.serialize(self.inner).map(|value| self.members.push((name.into(), value)))
            }

            fn end(self) -> Outcome {
                in_variant(self.variant, Value::Object(self.members))
            }
        }
    )*};
}

records!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for Compound {
    type Ok = Value;
    type Error = Problem;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Outcome<()> {
        key.serialize(self.inner).map(|key| self.members.push((key.to_text().into(), Value::Null)))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome<()> {
        let (_, place) = self.members.last_mut().ok_or_else(|| Problem::custom("a map has a value with no key"))?;
        value.serialize(self.inner).map(|value| *place = value)
    }

    fn end(mut self) -> Outcome {
        self.members.sort_by(|(one, _), (other, _)| one.cmp(other));
        match repeated_key(&self.members) {
            Some(key) => Err(Problem(format!("two keys are both written {key:?}"))),
            None => Ok(Value::Object(self.members)),
        }
    }
}
