//! JSON Schema to nodes.
//!
//! A node is compiled from a list of schemas that must all hold, which is what `$ref`, `allOf` and the keywords beside
//! an `anyOf` amount to. The same list always gives the same node, so a recursive type closes its loop.

use std::collections::{HashMap, HashSet};

use fancy_regex::Regex;

use super::bounds::{LIST_LENGTH, Length, MAP_LENGTH, Range, Relation, STRING_LENGTH};
use super::{Extra, Field, Format, Kind, Label, Node, NodeId, Record, Text, unsupported};
use crate::Result;
use crate::json::{MAX_DEPTH, Value};

const MAX_NODES: usize = 100_000;

/// Keywords that constrain values in ways that a shape can't check.
const UNCHECKABLE: &[&str] =
    &["not", "if", "contains", "dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"];

/// Keywords that say nothing about a node of their own when they sit beside a `$ref`.
const ANNOTATIONS: &[&str] =
    &["$ref", "$schema", "$defs", "definitions", "title", "description", "default", "examples", "deprecated"];

pub(super) fn compile(schema: &Value) -> Result<Vec<Node>> {
    let mut compiler = Compiler { root: schema, nodes: Vec::new(), known: HashMap::new(), path: Vec::new() };
    compiler.node([schema]).map_err(|error| match compiler.path.join(".") {
        path if path.is_empty() => error,
        path => error.map_message(|message| format!("{message} (at `{path}`)")),
    })?;
    let mut nodes = compiler.nodes;
    for at in 0..nodes.len() {
        simplify_union(&mut nodes, NodeId(at))?;
    }
    Ok(nodes)
}

/// One schema among those that make a node, and how many of its choices have been made.
#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Value,
    decided: usize,
}

impl<'a> Part<'a> {
    fn next_choice(&self) -> Option<&'a [Value]> {
        ["anyOf", "oneOf"]
            .into_iter()
            .filter_map(|keyword| self.schema.get(keyword))
            .nth(self.decided)
            .map(Value::items)
    }
}

struct Parts<'a>(Vec<Part<'a>>);

impl<'a> Parts<'a> {
    fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |part| part.schema.get(keyword))
    }

    fn text(&self, keyword: &'static str) -> Option<&'a str> {
        self.all(keyword).find_map(Value::as_str)
    }

    /// An annotation, which belongs to the union and not to its arms once a choice has been made.
    fn own(&self, keyword: &str) -> Option<&'a Value> {
        self.0.iter().filter(|part| part.decided == 0).find_map(|part| part.schema.get(keyword))
    }

    fn types(&self) -> Option<Vec<&'a str>> {
        let listed = |types: &'a Value| types.items().iter().chain([types]).filter_map(Value::as_str).collect();
        self.all("type").map(listed).reduce(|mut kept: Vec<&str>, other| {
            kept.retain(|name| other.contains(name));
            kept
        })
    }

    fn range(&self) -> Range {
        let mut range = Range::default();
        for relation in Relation::ALL {
            self.all(relation.keyword()).filter_map(Value::as_number).for_each(|bound| range.add(relation, bound));
        }
        range
    }

    fn length(&self, [min, max]: [&'static str; 2]) -> Length {
        let counts = |keyword| self.all(keyword).filter_map(Value::as_number).map(|count| count.to_float() as usize);
        Length { min: counts(min).max().unwrap_or(0), max: counts(max).min() }
    }
}

struct Compiler<'a> {
    root: &'a Value,
    nodes: Vec<Node>,
    known: HashMap<Vec<(*const Value, usize)>, NodeId>,
    /// The fields that lead to the node being compiled; left as it is by an error.
    path: Vec<&'a str>,
}

impl<'a> Compiler<'a> {
    fn node(&mut self, schemas: impl IntoIterator<Item = &'a Value>) -> Result<NodeId> {
        let mut parts = Parts(Vec::new());
        for schema in schemas {
            self.gather(schema, &mut parts, 0)?;
        }
        self.node_of(&parts)
    }

    fn gather(&self, schema: &'a Value, parts: &mut Parts<'a>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH || parts.0.len() > MAX_DEPTH {
            return Err(unsupported("the type is defined only in terms of itself"));
        }
        if !matches!(schema, Value::Object(_) | Value::Bool(true)) {
            return Err(unsupported(format!("no value fits the schema {schema}")));
        }
        if let Some(keyword) = UNCHECKABLE.iter().find(|keyword| schema.get(keyword).is_some()) {
            return Err(unsupported(format!("the schema keyword `{keyword}` can't be checked")));
        }
        let reference = schema.get("$ref").and_then(Value::as_str);
        if reference.is_none() || schema.members().iter().any(|(keyword, _)| !ANNOTATIONS.contains(&&**keyword)) {
            parts.0.push(Part { schema, decided: 0 });
        }
        let referenced = reference.map(|reference| self.resolve(reference)).transpose()?;
        let members = schema.get("allOf").map_or(&[][..], Value::items);
        referenced.into_iter().chain(members).try_for_each(|schema| self.gather(schema, parts, depth + 1))
    }

    fn resolve(&self, reference: &str) -> Result<&'a Value> {
        let step = |schema: &'a Value, name: &str| {
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            schema.get(&name.replace("~1", "/").replace("~0", "~"))
        };
        let pointer = reference.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/'));
        let found = pointer.and_then(|pointer| pointer.split('/').skip(1).try_fold(self.root, step));
        found.ok_or_else(|| unsupported(format!("the reference `{reference}` is not in the schema")))
    }

    fn node_of(&mut self, parts: &Parts<'a>) -> Result<NodeId> {
        let key: Vec<_> = parts.0.iter().map(|part| (std::ptr::from_ref(part.schema), part.decided)).collect();
        if let Some(known) = self.known.get(&key) {
            return Ok(*known);
        }
        if self.nodes.len() >= MAX_NODES || self.path.len() > MAX_DEPTH {
            return Err(unsupported(format!("the type has more than {MAX_NODES} parts or {MAX_DEPTH} levels")));
        }
        let id = self.add(Kind::Any);
        self.known.insert(key, id);
        let own_text = |keyword| parts.own(keyword).and_then(Value::as_str).map(str::to_owned);
        let mark = parts.own("x-mark").and_then(Value::as_number).map(|mark| mark.to_float() as u32);
        self.nodes[id.0] =
            Node { kind: self.kind(parts)?, title: own_text("title"), note: own_text("description"), mark };
        Ok(id)
    }

    fn add(&mut self, kind: Kind) -> NodeId {
        self.nodes.push(Node { kind, ..Node::default() });
        NodeId(self.nodes.len() - 1)
    }

    fn kind(&mut self, parts: &Parts<'a>) -> Result<Kind> {
        if let Some((at, choices)) = parts.0.iter().enumerate().find_map(|(at, part)| Some((at, part.next_choice()?))) {
            let arm = |choice| {
                let mut arm = Parts(parts.0.clone());
                arm.0[at].decided += 1;
                // A bare union adds nothing to its arms, which can then be shared with other uses of them.
                let is_bare =
                    |keyword: &str| ANNOTATIONS.contains(&keyword) || matches!(keyword, "x-mark" | "discriminator");
                if arm.0[at].schema.members().iter().filter(|(keyword, _)| !is_bare(keyword)).count() == 1 {
                    arm.0.remove(at);
                }
                self.gather(choice, &mut arm, 0)?;
                self.node_of(&arm)
            };
            return choices.iter().map(arm).collect::<Result<_>>().map(Kind::Union);
        }
        if let Some(labels) = labels(parts)? {
            return Ok(Kind::Labels(labels));
        }
        match parts.types().unwrap_or_else(|| implied_types(parts)).as_slice() {
            [only] => self.kind_of_type(only, parts),
            several => {
                let arm = |name: &&str| self.kind_of_type(name, parts).map(|kind| self.add(kind));
                several.iter().map(arm).collect::<Result<_>>().map(Kind::Union)
            }
        }
    }

    fn kind_of_type(&mut self, name: &str, parts: &Parts<'a>) -> Result<Kind> {
        let format = parts.text("format");
        Ok(match name {
            ANY => Kind::Any,
            "null" => Kind::Null,
            "boolean" => Kind::Bool,
            "integer" => Kind::Integer(parts.range()),
            "number" => Kind::Float { range: parts.range(), single: format == Some("float") },
            "string" if format == Some("decimal") => Kind::Decimal(parts.range()),
            "string" => Kind::String(Text {
                length: parts.length(STRING_LENGTH),
                pattern: only(parts.all("pattern").filter_map(Value::as_str), "pattern")?.map(regex).transpose()?,
                format: format.and_then(Format::named),
                unchecked_format: format.filter(|name| Format::named(name).is_none()).map(str::to_owned),
            }),
            "array" => self.array(parts)?,
            "object" => self.object(parts)?,
            other => return Err(unsupported(format!("`{other}` is not a JSON type"))),
        })
    }

    fn child(&mut self, step: &'a str, schemas: impl IntoIterator<Item = &'a Value>) -> Result<NodeId> {
        self.path.push(step);
        let child = self.node(schemas)?;
        self.path.pop();
        Ok(child)
    }

    fn array(&mut self, parts: &Parts<'a>) -> Result<Kind> {
        let length = parts.length(LIST_LENGTH);
        // Draft 7 wrote a tuple as a list under `items`.
        let positions =
            parts.all("prefixItems").chain(parts.all("items")).filter(|items| matches!(items, Value::Array(_)));
        if let Some(positions) = only(positions, "prefixItems")?.map(Value::items) {
            if length.min > positions.len() {
                return Err(unsupported("a tuple can't be followed by further items"));
            }
            return positions.iter().map(|item| self.child("[]", [item])).collect::<Result<_>>().map(Kind::Tuple);
        }
        let unique = parts.all("uniqueItems").any(|unique| *unique == Value::Bool(true));
        Ok(Kind::List { item: self.child("[]", parts.all("items"))?, length, unique })
    }

    fn object(&mut self, parts: &Parts<'a>) -> Result<Kind> {
        let others = || parts.all("additionalProperties").chain(parts.all("unevaluatedProperties"));
        let closed = others().any(|others| *others == Value::Bool(false));
        let patterned = only(parts.all("patternProperties").flat_map(Value::members), "patternProperties")?;
        let length = parts.length(MAP_LENGTH);
        let has_fields = parts.all("properties").chain(parts.all("required")).next().is_some();
        if has_fields
            && (patterned.is_some() || parts.all("propertyNames").next().is_some() || length.phrase("").is_some())
        {
            return Err(unsupported("an object can't have both named fields and limits on its keys"));
        }
        if let Some((pattern, value)) = patterned {
            let key = self.add(Kind::String(Text { pattern: Some(regex(pattern)?), ..Text::default() }));
            return Ok(Kind::Map { key, value: self.child("*", [value])?, length });
        }
        if !has_fields && !closed {
            static STRING: std::sync::LazyLock<Value> =
                std::sync::LazyLock::new(|| Value::object([("type", "string".into())]));
            let key = self.child("*", parts.all("propertyNames").chain([&*STRING]))?;
            return Ok(Kind::Map { key, value: self.child("*", others())?, length });
        }
        let extra = match others().next() {
            _ if closed => Extra::Refuse,
            Some(_) => Extra::Keep(self.child("*", others())?),
            None => Extra::Ignore,
        };
        self.record(parts, extra).map(Kind::Record)
    }

    fn record(&mut self, parts: &Parts<'a>, extra: Extra) -> Result<Record> {
        let required: Vec<&str> = parts.all("required").flat_map(Value::items).filter_map(Value::as_str).collect();
        let declared = parts.all("properties").flat_map(Value::members).map(|(name, schema)| (&**name, Some(schema)));
        let mut positions = HashMap::new();
        let mut schemas: Vec<(&str, Vec<&Value>)> = Vec::new();
        for (name, schema) in declared.chain(required.iter().map(|name| (*name, None))) {
            let at = *positions.entry(name.to_owned()).or_insert(schemas.len());
            if at == schemas.len() {
                schemas.push((name, Vec::new()));
            }
            schemas[at].1.extend(schema);
        }
        let required: HashSet<&str> = required.into_iter().collect();
        let mut fields = Vec::with_capacity(schemas.len());
        for (name, schemas) in schemas {
            let annotation = |keyword| schemas.iter().find_map(|schema| schema.get(keyword));
            let beside_reference = annotation("$ref").and(annotation("description"));
            fields.push(Field {
                name: name.to_owned(),
                required: required.contains(name),
                note: beside_reference.and_then(Value::as_str).map(str::to_owned),
                default: annotation("default").cloned(),
                node: self.child(name, schemas.iter().copied())?,
            });
        }
        Ok(Record { fields, positions, extra })
    }
}

/// Stands for a schema with no `type`; not a name that JSON Schema uses.
const ANY: &str = "*";

/// The type that a schema without `type` means by its other keywords.
fn implied_types(parts: &Parts<'_>) -> Vec<&'static str> {
    let has = |keywords: &[&'static str]| keywords.iter().any(|keyword| parts.all(keyword).next().is_some());
    let implied = [
        ("object", has(&["properties", "required", "additionalProperties", "patternProperties", "propertyNames"])),
        ("array", has(&["items", "prefixItems", "minItems", "maxItems", "uniqueItems"])),
        ("string", has(&["pattern", "minLength", "maxLength"])),
        ("number", has(&Relation::ALL.map(Relation::keyword))),
    ];
    let types: Vec<_> = implied.into_iter().filter_map(|(name, implied)| implied.then_some(name)).collect();
    if types.is_empty() { vec![ANY] } else { types }
}

fn labels(parts: &Parts<'_>) -> Result<Option<Vec<Label>>> {
    let lists: Vec<_> =
        parts.all("enum").map(Value::items).chain(parts.all("const").map(std::slice::from_ref)).collect();
    let Some((first, others)) = lists.split_first() else { return Ok(None) };
    if first.iter().any(|value| matches!(value, Value::Array(_) | Value::Object(_))) {
        return Err(unsupported("a choice can only be among strings, numbers, booleans and null"));
    }
    let names = parts.all("x-names").next().map_or(&[][..], Value::items);
    let label = |(at, value): (usize, &Value)| Label {
        value: value.clone(),
        name: names.get(at).and_then(Value::as_str).map(str::to_owned),
        note: None,
    };
    let in_every_list = |label: &Label| others.iter().all(|other| other.contains(&label.value));
    let labels: Vec<_> = first.iter().enumerate().map(label).filter(in_every_list).collect();
    if labels.is_empty() { Err(unsupported("the choice has no values")) } else { Ok(Some(labels)) }
}

fn only<T>(mut found: impl Iterator<Item = T>, keyword: &str) -> Result<Option<T>> {
    match (found.next(), found.next()) {
        (first, None) => Ok(first),
        (_, Some(_)) => Err(unsupported(format!("more than one `{keyword}` applies to the same value"))),
    }
}

fn regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| unsupported(format!("the pattern `{pattern}` is not valid: {error}")))
}

/// Lifts the arms of nested unions, and turns a union of plain labels into one choice.
fn simplify_union(nodes: &mut [Node], id: NodeId) -> Result<()> {
    let Kind::Union(direct) = &nodes[id.0].kind else { return Ok(()) };
    let (mut arms, mut seen) = (Vec::new(), HashSet::from([id]));
    let mut waiting: Vec<NodeId> = direct.iter().rev().copied().collect();
    while let Some(arm) = waiting.pop() {
        match &nodes[arm.0] {
            _ if !seen.insert(arm) => {}
            Node { kind: Kind::Union(inner), mark: None, .. } => waiting.extend(inner.iter().rev()),
            _ => arms.push(arm),
        }
    }
    if arms.is_empty() {
        return Err(unsupported("no value fits the type"));
    }
    let plain_labels = |arm: &NodeId| match &nodes[arm.0] {
        Node { kind: Kind::Labels(labels), mark: None, note, .. } if labels.len() == 1 || note.is_none() => {
            Some(labels.iter().map(|label| Label { note: label.note.clone().or(note.clone()), ..label.clone() }))
        }
        _ => None,
    };
    let labels =
        arms.iter().map(plain_labels).collect::<Option<Vec<_>>>().map(|lists| lists.into_iter().flatten().collect());
    nodes[id.0].kind = labels.map_or(Kind::Union(arms), Kind::Labels);
    Ok(())
}
