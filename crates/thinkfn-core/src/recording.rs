//! The name of a recorded call. It is thunc's format 2, so that recordings made with either library replay in both.
//!
//! The name covers what the program wrote, and not our wording, the back end or the model.

use crate::Shape;
use crate::json::{Key, Value};
use crate::text::{hex, sha256};

const FORMAT: usize = 2;

/// The keywords that are part of the name. thunc knows the first line; descriptions and bounds are left out, since a
/// recorded answer is checked again anyway.
const NAMED_KEYWORDS: &[&str] = &[
    "type",
    "enum",
    "required",
    "anyOf",
    "items",
    "additionalProperties",
    "properties", //
    "const",
    "format",
    "oneOf",
    "allOf",
    "prefixItems",
];

/// A type that uses another many times over is written out no further than this many parts.
const MAX_PARTS: usize = 100_000;

/// What was recorded.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A call to this function.
    Call(Option<&'a str>),
    /// An agent's run.
    Run {
        /// The agent's name.
        agent: &'a str,
        /// The task's name.
        task: &'a str,
        /// The tools that were offered, in order.
        tools: &'a [&'a str],
    },
}

/// The name, in hexadecimal. `opening` is the program's own part of the system prompt.
pub fn key(subject: Subject<'_>, opening: Option<&str>, instructions: &str, inputs: Value, shape: &Shape) -> String {
    let subject = match subject {
        Subject::Call(name) => vec![("kind", "call".into()), ("function", name.map_or(Value::Null, Value::from))],
        Subject::Run { agent, task, tools } => vec![
            ("kind", "run".into()),
            ("agent", agent.into()),
            ("task", task.into()),
            ("tools", Value::Array(tools.iter().copied().map(Value::from).collect())),
        ],
    };
    let returns = Outliner { root: shape.schema(), within: Vec::new(), parts: 0 }.outline(shape.schema());
    let call = Value::object(subject.into_iter().chain([
        ("format", FORMAT.into()),
        ("system", opening.map_or(Value::Null, Value::from)),
        ("instructions", instructions.trim().into()),
        ("inputs", inputs),
        ("returns", returns),
    ]));
    hex(&sha256(as_python_writes(&call).as_bytes()))
}

struct Outliner<'a> {
    root: &'a Value,
    within: Vec<&'a str>,
    parts: usize,
}

impl<'a> Outliner<'a> {
    fn outline(&mut self, schema: &'a Value) -> Value {
        self.parts += 1;
        if let Some(reference) = schema["$ref"].as_str() {
            let definition = reference.strip_prefix("#/$defs/").and_then(|name| self.root["$defs"].get(name));
            let Some(definition) = definition.filter(|_| !self.within.contains(&reference) && self.parts < MAX_PARTS)
            else {
                return Value::Object(Vec::new());
            };
            self.within.push(reference);
            let outline = self.outline(definition);
            self.within.pop();
            return outline;
        }
        let keyword = |(keyword, value): &'a (Key, Value)| {
            let outline = match (keyword.as_str(), value) {
                ("type" | "enum" | "required" | "const" | "format", _) | (_, Value::Bool(_)) => value.clone(),
                ("properties", _) => Value::Object(
                    value.members().iter().map(|(name, field)| (name.clone(), self.outline(field))).collect(),
                ),
                (_, Value::Array(schemas)) => Value::Array(schemas.iter().map(|schema| self.outline(schema)).collect()),
                _ => self.outline(value),
            };
            (keyword.clone(), outline)
        };
        Value::Object(
            schema.members().iter().filter(|(keyword, _)| NAMED_KEYWORDS.contains(&&**keyword)).map(keyword).collect(),
        )
    }
}

/// As `json.dumps(value, sort_keys=True, ensure_ascii=False)` does.
fn as_python_writes(value: &Value) -> String {
    match value.unmarked() {
        Value::Array(items) => format!("[{}]", items.iter().map(as_python_writes).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| key);
            let member = |(key, value): &(Key, Value)| format!("{}: {}", Value::from(&**key), as_python_writes(value));
            format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_json(),
    }
}
