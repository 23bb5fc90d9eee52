//! A type, compiled from JSON Schema into the closed form that everything else works from.

mod arms;
mod bounds;
mod check;
mod choices;
mod compile;
mod describe;
mod format;
mod keys;
mod lower;
mod problems;
mod scalars;

use std::collections::HashMap;
use std::sync::OnceLock;

use fancy_regex::Regex;

use self::bounds::{Length, Range};
pub(crate) use self::check::Source;
pub use self::choices::{Choice, ChoiceKind};
use self::format::Format;
pub(crate) use self::keys::{is_no_wrapper, signals_failure};
pub(crate) use self::lower::WRAPPER_KEY;
pub use self::lower::{Dialect, Framing, Lowered};
pub use self::problems::{Path, Problems};
use crate::json::{self, Syntax, Value};
use crate::{Error, ErrorKind, Result};

/// A return type: what to ask a model for, and what to accept from it.
#[derive(Debug)]
pub struct Shape {
    /// The root is the first. Nodes refer to each other by position, so that a type can contain itself.
    nodes: Vec<Node>,
    schema: Value,
    fingerprint: OnceLock<[u8; 32]>,
    description: OnceLock<String>,
    lowered: [OnceLock<Option<Lowered>>; Dialect::COUNT],
}

impl Shape {
    /// Compiles a JSON Schema. A keyword that constrains values but that we couldn't check is an error.
    ///
    /// Two keywords are ours. `x-mark` is a number that comes back on checked values as [`Value::Marked`].
    /// `x-names`, beside `enum`, gives each value a name that a reply may use in its place.
    pub fn compile(schema: Value) -> Result<Self> {
        let nodes = compile::compile(&schema)?;
        let shape = Self {
            nodes,
            schema,
            fingerprint: OnceLock::new(),
            description: OnceLock::new(),
            lowered: Default::default(),
        };
        shape.refuse_twin_arms()?;
        Ok(shape)
    }

    /// Compiles a JSON Schema from its text.
    pub fn from_json(schema: &str) -> Result<Self> {
        let schema =
            json::parse(schema, Syntax::Strict).map_err(|error| unsupported(format!("bad schema: {error}")))?;
        Self::compile(schema)
    }

    /// The schema that this was compiled from.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// A digest of what the model is told of the type, which is the same in every front end.
    pub fn fingerprint(&self) -> &[u8; 32] {
        self.fingerprint.get_or_init(|| crate::text::digest([self.annotated_schema().to_json().as_bytes()]))
    }

    /// The names of the fields, if the answer is a record, or a record or null.
    pub fn field_names(&self) -> Option<Vec<&str>> {
        let mut arms = self.arms(&ROOT).iter().filter(|arm| !matches!(self.kind(**arm), Kind::Null));
        let record = self.record(*arms.next().filter(|_| arms.next().is_none())?)?;
        let is_closed = !matches!(record.extra, Extra::Keep(_)) && !record.fields.is_empty();
        is_closed.then(|| record.fields.iter().map(|field| field.name.as_str()).collect())
    }

    /// Whether the answer is free text, which is taken as it is rather than as JSON.
    pub fn is_text(&self) -> bool {
        let is_free =
            matches!(self.kind(ROOT), Kind::String(Text { format: None, unchecked_format: None, pattern: None, .. }));
        is_free && self.node(ROOT).mark.is_none()
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    fn kind(&self, id: NodeId) -> &Kind {
        &self.node(id).kind
    }

    /// A union's arms, or else the node itself.
    fn arms<'a>(&'a self, id: &'a NodeId) -> &'a [NodeId] {
        if let Kind::Union(arms) = self.kind(*id) { arms } else { std::slice::from_ref(id) }
    }

    fn record(&self, id: NodeId) -> Option<&Record> {
        if let Kind::Record(record) = self.kind(id) { Some(record) } else { None }
    }

    fn admits_null(&self, id: NodeId) -> bool {
        self.arms(&id).iter().any(|arm| match self.kind(*arm) {
            Kind::Labels(labels) => labels.iter().any(|label| label.value == Value::Null),
            other => matches!(other, Kind::Null | Kind::Any),
        })
    }

    /// Whether `{key: ...}` could be the answer itself, and so is not to be taken for a wrapper around it.
    pub(crate) fn claims_key(&self, key: &str) -> bool {
        self.arms(&ROOT).iter().any(|arm| match self.kind(*arm) {
            Kind::Record(record) => {
                let names_the_type = self.node(*arm).title.as_deref() == Some(key);
                record.positions.contains_key(key) || (record.find_loosely(key).is_some() && !names_the_type)
            }
            other => matches!(other, Kind::Map { .. } | Kind::Any),
        })
    }
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::UnsupportedType, message)
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
struct NodeId(usize);

const ROOT: NodeId = NodeId(0);

#[derive(Debug, Default)]
struct Node {
    kind: Kind,
    title: Option<String>,
    note: Option<String>,
    mark: Option<u32>,
}

#[derive(Debug, Default)]
enum Kind {
    #[default]
    Any,
    Null,
    Bool,
    Integer(Range),
    Float {
        range: Range,
        single: bool,
    },
    /// An exact number, which travels as a string.
    Decimal(Range),
    String(Text),
    Labels(Vec<Label>),
    List {
        item: NodeId,
        length: Length,
        unique: bool,
    },
    Tuple(Vec<NodeId>),
    Map {
        key: NodeId,
        value: NodeId,
        length: Length,
    },
    Record(Record),
    Union(Vec<NodeId>),
}

impl Kind {
    fn children(&self) -> Vec<NodeId> {
        match self {
            Self::List { item, .. } => vec![*item],
            Self::Map { key, value, .. } => vec![*key, *value],
            Self::Tuple(children) | Self::Union(children) => children.clone(),
            Self::Record(record) => {
                let extra = if let Extra::Keep(extra) = record.extra { Some(extra) } else { None };
                record.fields.iter().map(|field| field.node).chain(extra).collect()
            }
            Self::Any
            | Self::Null
            | Self::Bool
            | Self::Integer(_)
            | Self::Float { .. }
            | Self::Decimal(_)
            | Self::String(_)
            | Self::Labels(_) => Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
struct Text {
    length: Length,
    pattern: Option<Regex>,
    format: Option<&'static Format>,
    unchecked_format: Option<String>,
}

#[derive(Clone, Debug)]
struct Label {
    value: Value,
    name: Option<String>,
    note: Option<String>,
}

#[derive(Debug)]
struct Record {
    fields: Vec<Field>,
    positions: HashMap<String, usize>,
    extra: Extra,
}

#[derive(Debug)]
struct Field {
    name: String,
    node: NodeId,
    required: bool,
    note: Option<String>,
    default: Option<Value>,
}

/// What becomes of keys that a record doesn't declare.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Extra {
    Ignore,
    Refuse,
    Keep(NodeId),
}

impl Record {
    /// The position of the field called `key`, or of the only one that differs from it just in case and separators.
    fn find_loosely(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied().or_else(|| {
            let mut alike = (0..self.fields.len()).filter(|at| keys::same_name(&self.fields[*at].name, key));
            alike.next().filter(|_| alike.next().is_none())
        })
    }
}
