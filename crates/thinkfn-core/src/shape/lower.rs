//! A shape as a schema: whole for the prompt, or within the subset that a provider enforces.
//!
//! A lowered schema only steers the model. It carries no descriptions, which the prompt has already, and leaves out
//! what the provider would refuse; the reply is checked against the shape either way. Providers' caps on size are not
//! modelled, because a request that is refused for its schema is sent again without one.

use std::sync::Arc;

use super::bounds::{LIST_LENGTH, MAP_LENGTH, STRING_LENGTH};
use super::{Extra, Kind, Label, NodeId, ROOT, Record, Shape, Text};
use crate::json::Value;

/// The key under which an answer that is not an object is asked for.
pub(crate) const WRAPPER_KEY: &str = "value";

const DECIMAL_PATTERN: &str = "^-?(0|[1-9][0-9]*)([.][0-9]+)?$";

/// A provider's subset of JSON Schema.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Dialect {
    /// Anthropic's: closed objects; no recursion, and no limits on numbers or lengths.
    Anthropic,
    /// OpenAI's strict mode: closed objects whose every field is required.
    OpenAi,
    /// Servers that turn the schema into a grammar, such as llama.cpp and vLLM: nearly everything.
    Grammar,
}

impl Dialect {
    pub(super) const COUNT: usize = 3;
}

/// How an answer was asked for, where that differs from the shape itself.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Framing {
    /// It was asked for as `{"value": ...}`. Providers want an object, and small models misspell bare numbers.
    pub wrapped: bool,
    /// Optional fields were made required, with `null` standing for "left out".
    pub null_means_absent: bool,
}

/// A schema to send to a provider.
#[derive(Debug)]
pub struct Lowered {
    /// The schema, as JSON.
    pub schema: Arc<serde_json::value::RawValue>,
    /// How to read replies to it.
    pub framing: Framing,
}

impl Shape {
    /// The schema for a provider's structured output; none for free text, or where the dialect can't express the type.
    pub fn lower(&self, dialect: Dialect) -> Option<&Lowered> {
        let lower = || {
            let wrapped = !matches!(self.kind(ROOT), Kind::Record(_) | Kind::Map { .. });
            let schema = serde_json::value::to_raw_value(&Writer::new(self, Some(dialect)).document(wrapped)?).ok()?;
            let framing = Framing { wrapped, null_means_absent: dialect != Dialect::Grammar };
            Some(Lowered { schema: schema.into(), framing })
        };
        self.lowered[dialect as usize].get_or_init(|| if self.is_text() { None } else { lower() }).as_ref()
    }

    /// Everything that the shape knows, descriptions included.
    pub(super) fn annotated_schema(&self) -> Value {
        Writer::new(self, None).document(false).unwrap_or(Value::Null)
    }

    /// The same, as a tool's arguments must be described: with an object at the root, which may be a wrapper.
    pub(crate) fn as_arguments(&self, wrapped: bool) -> Value {
        Writer::new(self, None).with_definitions(wrapped).unwrap_or(Value::Null)
    }

    fn is_recursive(&self, id: NodeId, visits: &mut [Option<bool>]) -> bool {
        if let Some(finished) = visits[id.0] {
            return !finished;
        }
        visits[id.0] = Some(false);
        let recursive = self.kind(id).children().into_iter().any(|child| self.is_recursive(child, visits));
        visits[id.0] = Some(true);
        recursive
    }
}

type Keywords = Vec<(&'static str, Value)>;

struct Writer<'a> {
    shape: &'a Shape,
    /// None for the prompt.
    dialect: Option<Dialect>,
    /// Nodes that have children and several parents. Written out in each place, they could grow without end.
    shared: Vec<NodeId>,
}

impl<'a> Writer<'a> {
    fn new(shape: &'a Shape, dialect: Option<Dialect>) -> Self {
        let (mut uses, mut waiting, mut shared) = (vec![0; shape.nodes.len()], vec![ROOT], Vec::new());
        while let Some(id) = waiting.pop() {
            let children = shape.kind(id).children();
            uses[id.0] += 1;
            match uses[id.0] {
                1 => waiting.extend(children),
                2 if !children.is_empty() => shared.push(id),
                _ => {}
            }
        }
        Self { shape, dialect, shared }
    }

    fn is_strict(&self) -> bool {
        matches!(self.dialect, Some(Dialect::Anthropic | Dialect::OpenAi))
    }

    fn takes_limits(&self) -> bool {
        self.dialect != Some(Dialect::Anthropic)
    }

    fn document(&self, wrapped: bool) -> Option<Value> {
        let shape = self.shape;
        if self.dialect == Some(Dialect::Anthropic) && shape.is_recursive(ROOT, &mut vec![None; shape.nodes.len()]) {
            return None;
        }
        match self.dialect {
            None => self.complete(self.reference(ROOT)?),
            Some(_) => self.with_definitions(wrapped),
        }
    }

    fn with_definitions(&self, wrapped: bool) -> Option<Value> {
        self.complete(match wrapped {
            false => self.definition(ROOT)?,
            true => vec![
                ("type", "object".into()),
                ("properties", Value::object([(WRAPPER_KEY, self.schema(ROOT)?)])),
                ("required", Value::Array(vec![WRAPPER_KEY.into()])),
                ("additionalProperties", Value::Bool(false)),
            ],
        })
    }

    fn complete(&self, mut root: Keywords) -> Option<Value> {
        if !self.shared.is_empty() {
            let define = |(at, id): (usize, &NodeId)| Some((format!("T{at}"), Value::object(self.definition(*id)?)));
            root.push((
                "$defs",
                Value::object(self.shared.iter().enumerate().map(define).collect::<Option<Vec<_>>>()?),
            ));
        }
        Some(Value::object(root))
    }

    fn schema(&self, id: NodeId) -> Option<Value> {
        self.reference(id).map(Value::object)
    }

    fn schemas(&self, ids: &[NodeId]) -> Option<Value> {
        ids.iter().map(|id| self.schema(*id)).collect::<Option<_>>().map(Value::Array)
    }

    fn reference(&self, id: NodeId) -> Option<Keywords> {
        match self.shared.iter().position(|shared| *shared == id) {
            Some(at) => Some(vec![("$ref", Value::String(format!("#/$defs/T{at}")))]),
            None => self.definition(id),
        }
    }

    fn definition(&self, id: NodeId) -> Option<Keywords> {
        let node = self.shape.node(id);
        let typed = |name: &str, limits: &mut dyn Iterator<Item = (&'static str, Value)>| -> Keywords {
            [("type", name.into())].into_iter().chain(limits.filter(|_| self.takes_limits())).collect()
        };
        let mut keywords = match &node.kind {
            Kind::Any | Kind::Tuple(_) | Kind::Map { .. } if self.is_strict() => return None,
            Kind::Any => Vec::new(),
            Kind::Null => vec![("type", "null".into())],
            Kind::Bool => vec![("type", "boolean".into())],
            Kind::Integer(range) => typed("integer", &mut range.keywords()),
            Kind::Float { range, .. } => typed("number", &mut range.keywords()),
            Kind::Decimal(_) => vec![("type", "string".into()), ("pattern", DECIMAL_PATTERN.into())],
            Kind::String(text) => {
                let mut keywords = typed("string", &mut text.length.keywords(STRING_LENGTH));
                keywords.extend(self.string_form(text));
                keywords
            }
            Kind::Labels(labels) => self.labels(labels),
            Kind::List { item, length, unique } => {
                let mut keywords = typed("array", &mut length.keywords(LIST_LENGTH));
                keywords.push(("items", self.schema(*item)?));
                keywords.extend((*unique && self.dialect.is_none()).then_some(("uniqueItems", Value::Bool(true))));
                keywords
            }
            Kind::Tuple(items) => {
                let mut keywords =
                    typed("array", &mut LIST_LENGTH.into_iter().map(|limit| (limit, items.len().into())));
                keywords.push(("prefixItems", self.schemas(items)?));
                keywords
            }
            Kind::Map { key, value, length } => {
                let mut keywords = vec![("type", "object".into()), ("additionalProperties", self.schema(*value)?)];
                if self.dialect.is_none() {
                    keywords.push(("propertyNames", self.schema(*key)?));
                    keywords.extend(length.keywords(MAP_LENGTH));
                }
                keywords
            }
            Kind::Record(record) => self.record(record)?,
            Kind::Union(arms) => vec![("anyOf", self.schemas(arms)?)],
        };
        if self.dialect.is_none() {
            let beyond_keywords = match &node.kind {
                Kind::Labels(labels) => labels.iter().any(|label| label.phrase() != label.value.to_json()),
                other => matches!(
                    other,
                    Kind::Decimal(_)
                        | Kind::String(Text { format: Some(_), .. } | Text { unchecked_format: Some(_), .. })
                ),
            };
            let notes: Vec<_> =
                node.note.clone().into_iter().chain(beyond_keywords.then(|| self.shape.phrase(id))).collect();
            let title = node.title.as_deref().filter(|_| matches!(node.kind, Kind::Record(_)));
            keywords.splice(0..0, title.map(|title| ("title", title.into())));
            keywords.extend((!notes.is_empty()).then(|| ("description", Value::String(notes.join("; ")))));
        }
        Some(keywords)
    }

    fn string_form(&self, text: &Text) -> Option<(&'static str, Value)> {
        match (text.pattern.as_ref().map(|pattern| pattern.as_str()), text.format) {
            (Some(pattern), _) if self.dialect.is_none() || is_portable(pattern) => Some(("pattern", pattern.into())),
            (_, Some(format)) if format.is_standard() => Some(("format", format.name.into())),
            (_, Some(format)) if self.dialect.is_some() => Some(("pattern", format.pattern.into())),
            _ => None,
        }
    }

    fn labels(&self, labels: &[Label]) -> Keywords {
        let mut types: Vec<Value> = Vec::new();
        for label in labels {
            let name = Value::from(match &label.value {
                Value::Null => "null",
                Value::Bool(_) => "boolean",
                Value::Number(number) if number.is_plain_integer() => "integer",
                Value::Number(_) => "number",
                Value::String(_) | Value::Array(_) | Value::Object(_) | Value::Marked(..) => "string",
            });
            if !types.contains(&name) {
                types.push(name);
            }
        }
        let types = if types.len() == 1 { types.remove(0) } else { Value::Array(types) };
        // OpenAI wants a type on every schema; Anthropic's own SDK removes it beside `enum`.
        let typed = (self.dialect == Some(Dialect::OpenAi)).then_some(("type", types));
        typed
            .into_iter()
            .chain([("enum", Value::Array(labels.iter().map(|label| label.value.clone()).collect()))])
            .collect()
    }

    fn record(&self, record: &Record) -> Option<Keywords> {
        let (mut properties, mut required) = (Vec::new(), Vec::new());
        for field in &record.fields {
            let mut keywords = self.reference(field.node)?;
            if self.is_strict() && !field.required && !self.shape.admits_null(field.node) {
                let null = Value::object([("type", "null".into())]);
                keywords = vec![("anyOf", Value::Array(vec![Value::object(keywords), null]))];
            }
            if self.dialect.is_none() {
                if let Some(note) = &field.note {
                    let own = keywords.pop_if(|(keyword, _)| *keyword == "description");
                    let notes = own.map_or(note.clone(), |(_, own)| format!("{note}; {}", own.to_text()));
                    keywords.push(("description", Value::String(notes)));
                }
                keywords.extend(field.default.clone().map(|default| ("default", default)));
            }
            required.extend((field.required || self.is_strict()).then(|| field.name.as_str().into()));
            properties.push((field.name.clone(), Value::object(keywords)));
        }
        let mut keywords = vec![
            ("type", "object".into()),
            ("properties", Value::object(properties)),
            ("required", Value::Array(required)),
        ];
        match record.extra {
            Extra::Keep(_) if self.is_strict() => return None,
            Extra::Keep(extra) => keywords.push(("additionalProperties", self.schema(extra)?)),
            Extra::Ignore if self.dialect.is_none() => {}
            Extra::Ignore | Extra::Refuse => keywords.push(("additionalProperties", Value::Bool(false))),
        }
        Some(keywords)
    }
}

/// Grammar compilers fail on lookaround, on classes such as `\d`, on large counts and on a pattern that isn't anchored.
fn is_portable(pattern: &str) -> bool {
    let mut counts =
        pattern.split('{').skip(1).filter_map(|rest| rest.split('}').next()).flat_map(|range| range.split(','));
    pattern.starts_with('^')
        && pattern.ends_with('$')
        && !pattern.contains("(?")
        && !pattern.contains('\\')
        && counts.all(|count| count.len() < 3)
}
