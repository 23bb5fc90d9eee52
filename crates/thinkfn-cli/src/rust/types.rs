//! Types as they are written in a signature: a schema to ask a model by, and a value of one as an expression.

use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Attribute, Fields, GenericArgument, Ident, Item, PathArguments, PathSegment, Type};
use thinkfn::Result;
use thinkfn::dynamic::json::{Key, Number, Value};

use super::declared::documentation;
use super::unusable;

/// Deeper than this, a type probably holds itself.
const MAX_DEPTH: usize = 8;

#[rustfmt::skip]
const INTEGERS: [(&str, i128, i128); 12] = [
    ("u8", 0, u8::MAX as _), ("u16", 0, u16::MAX as _), ("u32", 0, u32::MAX as _), ("u64", 0, u64::MAX as _),
    ("u128", 0, i128::MAX), ("usize", 0, usize::MAX as _), ("i8", i8::MIN as _, i8::MAX as _),
    ("i16", i16::MIN as _, i16::MAX as _), ("i32", i32::MIN as _, i32::MAX as _), ("i64", i64::MIN as _, i64::MAX as _),
    ("i128", i128::MIN, i128::MAX), ("isize", isize::MIN as _, isize::MAX as _),
];

#[derive(Clone)]
pub(super) enum Kind {
    Bool,
    Integer(i128, i128),
    /// How far two may differ, as a share of their size.
    Float(&'static str),
    Char,
    Str,
    String,
    Reference(Box<Kind>),
    Option(Box<Kind>),
    Slice(Box<Kind>),
    /// These three have their path as it is written, and `Vec` its item's.
    Vec(String, Box<Kind>),
    Set(String, Box<Kind>),
    Map(String, Box<Kind>, Box<Kind>),
    Tuple(Vec<Kind>),
    Struct {
        name: String,
        note: String,
        fields: Vec<Field>,
    },
    Enum {
        name: String,
        note: String,
        variants: Vec<String>,
    },
}

#[derive(Clone)]
pub(super) struct Field {
    pub(super) name: Ident,
    pub(super) note: String,
    pub(super) kind: Kind,
}

impl Kind {
    /// `neighbours` are the items of its module. One that `is_compared` must be fit for `assert_eq!`.
    pub(super) fn of(written: &Type, neighbours: &[Item], is_compared: bool) -> Result<Self> {
        Self::within(written, neighbours, is_compared, MAX_DEPTH)
    }

    fn within(written: &Type, neighbours: &[Item], is_compared: bool, depth: usize) -> Result<Self> {
        let unknown = || {
            unusable(format!("no test value can be written for `{}`", text_of(written))).with_hint(
                "use numbers, strings, the standard collections, and this module's own structs and plain enums",
            )
        };
        let of = |inner: &Type| Self::within(inner, neighbours, is_compared, depth.checked_sub(1).ok_or_else(unknown)?);
        let boxed = |inner| of(inner).map(Box::new);
        let path = match written {
            Type::Reference(reference) if reference.mutability.is_none() => {
                return boxed(&reference.elem).map(Self::Reference);
            }
            Type::Slice(slice) => return boxed(&slice.elem).map(Self::Slice),
            Type::Tuple(tuple) if tuple.elems.len() > 1 => {
                return tuple.elems.iter().map(of).collect::<Result<_>>().map(Self::Tuple);
            }
            Type::Path(path) => &path.path,
            _ => return Err(unknown()),
        };
        let last = path.segments.last().ok_or_else(unknown)?;
        let (name, whole) = (
            last.ident.to_string(),
            Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())).join("::"),
        );
        let compared = |attributes| match is_compared
            && !["Debug", "PartialEq"].iter().all(|name| derives(attributes, name))
        {
            true => {
                Err(unusable(format!("tests can't compare a `{name}`")).with_hint("derive Debug and PartialEq for it"))
            }
            false => Ok(documentation(attributes)),
        };
        Ok(
            match (
                neighbours.iter().find(|item| name_of(item).is_some_and(|own| *own == whole)),
                &*name,
                &arguments_of(last)[..],
            ) {
                (Some(Item::Type(alias)), _, []) => of(&alias.ty)?,
                (Some(Item::Struct(item)), _, []) if matches!(item.fields, Fields::Named(_)) => {
                    let field = |field: &syn::Field| {
                        Ok(Field {
                            name: field.ident.clone().ok_or_else(unknown)?,
                            note: documentation(&field.attrs),
                            kind: of(&field.ty)?,
                        })
                    };
                    Self::Struct {
                        note: compared(&item.attrs)?,
                        fields: item.fields.iter().map(field).collect::<Result<_>>()?,
                        name,
                    }
                }
                (Some(Item::Enum(item)), _, []) if item.variants.iter().all(|variant| variant.fields.is_empty()) => {
                    Self::Enum {
                        note: compared(&item.attrs)?,
                        variants: item.variants.iter().map(|variant| variant.ident.to_string()).collect(),
                        name,
                    }
                }
                (Some(_), ..) => return Err(unknown()),
                (_, "bool", []) => Self::Bool,
                (_, "f32", []) => Self::Float("1e-5"),
                (_, "f64", []) => Self::Float("1e-9"),
                (_, "char", []) => Self::Char,
                (_, "str", []) => Self::Str,
                (_, "String", []) => Self::String,
                (_, "Option", [inner]) => Self::Option(boxed(inner)?),
                (_, "Vec", [item]) => Self::Vec(text_of(item), boxed(item)?),
                (_, "BTreeSet" | "HashSet", [item]) => Self::Set(whole, boxed(item)?),
                (_, "BTreeMap" | "HashMap", [key, value]) => Self::Map(whole, boxed(key)?, boxed(value)?),
                _ => INTEGERS
                    .iter()
                    .find(|(own, ..)| *own == name)
                    .map(|(_, least, most)| Self::Integer(*least, *most))
                    .ok_or_else(unknown)?,
            },
        )
    }

    pub(super) fn schema(&self) -> Value {
        let of_type =
            |name: &str, more: Vec<(&str, Value)>| Value::object([("type", name.into())].into_iter().chain(more));
        let number = |number: &i128| Value::Number(Number::from_integer(*number));
        match self {
            Self::Bool => of_type("boolean", vec![]),
            Self::Integer(least, most) => {
                of_type("integer", vec![("minimum", number(least)), ("maximum", number(most))])
            }
            Self::Float(_) => of_type("number", vec![]),
            Self::Char => of_type("string", vec![("minLength", 1.into()), ("maxLength", 1.into())]),
            Self::Str | Self::String => of_type("string", vec![]),
            Self::Reference(inner) => inner.schema(),
            Self::Option(inner) => {
                Value::object([("anyOf", Value::Array(vec![inner.schema(), of_type("null", vec![])]))])
            }
            Self::Slice(item) | Self::Vec(_, item) => of_type("array", vec![("items", item.schema())]),
            Self::Set(_, item) => of_type("array", vec![("items", item.schema()), ("uniqueItems", Value::Bool(true))]),
            Self::Map(_, key, value) => {
                of_type("object", vec![("propertyNames", key.schema()), ("additionalProperties", value.schema())])
            }
            Self::Tuple(items) => {
                let (schemas, length) = (Value::Array(items.iter().map(Self::schema).collect()), || items.len().into());
                of_type("array", vec![("prefixItems", schemas), ("minItems", length()), ("maxItems", length())])
            }
            Self::Struct { note, fields, .. } => {
                let properties = fields.iter().map(|field| (field.key(), noted(field.kind.schema(), &field.note)));
                let required = Value::Array(fields.iter().map(|field| Value::String(field.key())).collect());
                noted(of_type("object", vec![("properties", Value::object(properties)), ("required", required)]), note)
            }
            Self::Enum { note, variants, .. } => noted(
                Value::object([("enum", Value::Array(variants.iter().cloned().map(Value::String).collect()))]),
                note,
            ),
        }
    }

    /// `value` has been checked against the schema.
    pub(super) fn expression(&self, value: &Value) -> String {
        let (text, list) =
            (value.to_text(), |item: &Self| commas(value.items().iter().map(|value| item.expression(value))));
        match self {
            Self::Bool | Self::Integer(..) => text.into_owned(),
            Self::Float(_) => format!("{:?}", value.as_number().map_or(0.0, Number::to_float)),
            Self::Char => format!("{:?}", text.chars().next().unwrap_or_default()),
            Self::Str => format!("{text:?}"),
            Self::String => format!("{text:?}.to_owned()"),
            Self::Reference(inner) if matches!(**inner, Self::Str) => inner.expression(value),
            Self::Reference(inner) => format!("&{}", inner.expression(value)),
            Self::Option(_) if *value == Value::Null => "None".into(),
            Self::Option(inner) => format!("Some({})", inner.expression(value)),
            Self::Slice(item) => format!("[{}]", list(item)),
            Self::Vec(written, _) if value.items().is_empty() => format!("Vec::<{written}>::new()"),
            Self::Vec(_, item) => format!("vec![{}]", list(item)),
            Self::Set(path, item) => format!("{path}::from([{}])", list(item)),
            Self::Map(path, key, item) => {
                let pair = |(name, value): &(Key, Value)| {
                    format!("({}, {})", key.expression(&name.as_str().into()), item.expression(value))
                };
                format!("{path}::from([{}])", commas(value.members().iter().map(pair)))
            }
            Self::Tuple(kinds) => {
                format!("({})", commas(kinds.iter().zip(value.items()).map(|(kind, value)| kind.expression(value))))
            }
            Self::Struct { name, fields, .. } => {
                format!(
                    "{name} {{ {} }}",
                    commas(fields.iter().map(|field| format!("{}: {}", field.name, field.expression(value))))
                )
            }
            Self::Enum { name, .. } => format!("{name}::{text}"),
        }
    }
}

impl Field {
    /// Its part of a record.
    pub(super) fn expression(&self, record: &Value) -> String {
        self.kind.expression(&record[&self.key()])
    }

    fn key(&self) -> String {
        self.name.unraw().to_string()
    }
}

pub(super) fn name_of(item: &Item) -> Option<&Ident> {
    match item {
        Item::Struct(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

pub(super) fn arguments_of(segment: &PathSegment) -> Vec<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return Vec::new() };
    arguments
        .args
        .iter()
        .filter_map(|argument| if let GenericArgument::Type(inner) = argument { Some(inner) } else { None })
        .collect()
}

pub(super) fn commas(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn noted(schema: Value, note: &str) -> Value {
    let others = schema.members().iter().filter(|(key, _)| note.is_empty() || key != "description").cloned();
    Value::Object(others.chain((!note.is_empty()).then(|| ("description".into(), note.into()))).collect())
}

fn derives(attributes: &[Attribute], name: &str) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("derive") && attribute.meta.to_token_stream().to_string().contains(name)
    })
}

fn text_of(written: &Type) -> String {
    syn::spanned::Spanned::span(written).source_text().unwrap_or_else(|| written.to_token_stream().to_string())
}
