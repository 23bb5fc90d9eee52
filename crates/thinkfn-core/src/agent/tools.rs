//! Tools as a model sees them, and the checking of their arguments.

use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;

use crate::json::{self, Key, Syntax, Value};
use crate::rules::{Kind, Rules};
use crate::shape::{Source, WRAPPER_KEY};
use crate::{Error, ErrorKind, Framing, Result, Shape};

/// The tool that ends a run with its answer.
pub const FINISH: &str = "finish";

/// Providers take 64, and Claude Code puts `mcp__tf__` before ours.
const MAX_NAME_BYTES: usize = 55;

/// A tool that a model is offered.
#[derive(Clone, Debug)]
pub struct Tool {
    /// What the model calls it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Arc<RawValue>,
    /// Whether it changes nothing, so that it may run beside others that don't.
    pub is_read_only: bool,
    /// None for a tool that checks its own arguments.
    shape: Option<Arc<Shape>>,
}

impl Tool {
    /// A tool of the program's own, whose arguments are the fields of `shape`.
    pub fn new(name: &str, description: &str, shape: Arc<Shape>) -> Result<Self> {
        let schema = shape.as_arguments(false);
        if schema["type"].as_str() != Some("object") {
            let problem = format!("the arguments of the tool `{name}` must be a struct with named fields");
            return Err(Error::new(ErrorKind::Config, problem));
        }
        Ok(Self { shape: Some(shape), ..Self::unchecked(name, description, &schema)? })
    }

    /// A tool that checks its own arguments, as an MCP server's does.
    pub fn unchecked(name: &str, description: &str, schema: &Value) -> Result<Self> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Error::new(ErrorKind::Config, format!("a tool can't be called {name:?}"))
                .with_hint(format!("use up to {MAX_NAME_BYTES} ASCII letters, digits, `_` and `-`")));
        }
        Ok(Self::described(name, description, schema))
    }

    /// The tool that takes an answer of this shape.
    pub fn finish(answer: &Shape) -> Self {
        let description =
            "End the task with its answer. Call it alone, after seeing the results of all your other calls.";
        Self::described(FINISH, description, &answer.as_arguments(true))
    }

    fn described(name: &str, description: &str, schema: &Value) -> Self {
        let schema = serde_json::value::to_raw_value(schema).unwrap_or_default().into();
        Self { name: name.to_owned(), description: description.to_owned(), schema, is_read_only: false, shape: None }
    }

    /// The arguments, checked and with their marks, or else what is wrong with them.
    pub(super) fn check(&self, arguments: &Value) -> Result<Value, String> {
        let Some(shape) = &self.shape else { return Ok(arguments.clone()) };
        // Models write null for an argument that they mean to leave out.
        let framing = Framing { wrapped: false, null_means_absent: true };
        let check = |arguments: &Value| shape.check(arguments, Source::Json, framing);
        let checked = check(arguments).or_else(|problems| check(&self.decoded(arguments)).map_err(|_| problems));
        checked.map_err(|problems| format!("the arguments of {} are wrong: {problems}", self.name))
    }

    /// With any list or object that was sent as JSON in a string taken out of it.
    fn decoded(&self, arguments: &Value) -> Value {
        let schema = json::parse(self.schema.get(), Syntax::Strict).unwrap_or(Value::Null);
        let decode = |(name, value): &(Key, Value)| {
            let text = value.as_str().filter(|_| schema["properties"][name]["type"].as_str() != Some("string"));
            let decoded = text.and_then(|text| json::parse(text, Syntax::Lenient).ok());
            (name.clone(), decoded.unwrap_or_else(|| value.clone()))
        };
        Value::Object(arguments.members().iter().map(decode).collect())
    }
}

/// The answer in `finish`'s arguments, checked as a function's reply is.
pub(super) fn answer_in(arguments: &Value, shape: &Shape) -> Result<Value, String> {
    let check = |value| shape.fit(value);
    let checked = match arguments.members() {
        [(key, value)] if key == WRAPPER_KEY => match value.as_str() {
            Some(text) if shape.is_text() && text.trim().is_empty() => return Err("the value is empty".to_owned()),
            Some(text) if !shape.is_text() => {
                check(value).or_else(|problems| shape.read(text, Framing::default()).map_err(|_| problems))
            }
            _ => check(value).or_else(|problems| check(arguments).map_err(|_| problems)),
        },
        [_, ..] if shape.field_names().is_some() => check(arguments),
        _ => return Err("finish takes one argument, `value`".to_owned()),
    };
    checked.map_err(|problems| problems.to_string())
}

/// The tools that every agent may have, in the order in which they are offered.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[expect(missing_docs, reason = "each is its tool's name")]
pub enum BuiltIn {
    List,
    Read,
    Search,
    Write,
    Edit,
    Run,
    Remember,
}

impl BuiltIn {
    /// All of them.
    pub const ALL: [Self; 7] =
        [Self::List, Self::Read, Self::Search, Self::Write, Self::Edit, Self::Run, Self::Remember];

    /// What the model calls it.
    pub fn name(self) -> &'static str {
        self.definition().0
    }

    /// The one that has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// Whether some rule could allow it.
    pub fn is_offered(self, rules: &Rules) -> bool {
        rules.could(match self {
            Self::List | Self::Read | Self::Search => Kind::Read,
            Self::Write | Self::Edit => Kind::Write,
            Self::Run => Kind::Run,
            Self::Remember => Kind::Memory,
        })
    }

    /// Its description and arguments.
    pub fn tool(self) -> Result<Tool> {
        static COMPILED: [OnceLock<Result<Tool>>; BuiltIn::ALL.len()] = [const { OnceLock::new() }; _];
        let compile = || {
            let (name, description, required, properties) = self.definition();
            let schema = format!(
                r#"{{"type": "object", "properties": {{{properties}}}, "required": {required:?},
                    "additionalProperties": false}}"#
            );
            let is_read_only = matches!(self, Self::List | Self::Read | Self::Search);
            Ok(Tool { is_read_only, ..Tool::new(name, description, Arc::new(Shape::from_json(&schema)?))? })
        };
        COMPILED[self as usize].get_or_init(compile).clone()
    }

    /// Its name, description, required arguments and all its arguments.
    fn definition(self) -> (&'static str, &'static str, &'static [&'static str], &'static str) {
        match self {
            Self::List => (
                "list",
                "List the files under a folder. The nearest levels come first, and a folder that doesn't fit shows \
                 how much it holds.",
                &[],
                r#""path": {"type": "string", "default": "."}"#,
            ),
            Self::Read => (
                "read",
                "Read a text file. Each line comes after its number and two spaces, which aren't in the file.",
                &["path"],
                r#""path": {"type": "string"},
                   "offset": {"type": "integer", "minimum": 1, "default": 1, "description": "The first line."},
                   "limit": {"type": "integer", "minimum": 1, "default": 400, "description": "How many lines."},
                   "column": {"type": "integer", "minimum": 1, "description": "Where to start in a line that was cut."}"#,
            ),
            Self::Search => (
                "search",
                "Find the lines that match a regular expression, in a file or under a folder.",
                &["pattern"],
                r#""pattern": {"type": "string", "description": "Start it with (?i) to ignore case."},
                   "path": {"type": "string", "default": "."},
                   "glob": {"type": "string", "description": "Only such files, as in *.{py,pyi} or src/**/*.rs."},
                   "context": {"type": "integer", "minimum": 0, "maximum": 20, "description": "Lines around each match."},
                   "files_only": {"type": "boolean", "description": "Give only the names of the files."}"#,
            ),
            Self::Write => (
                "write",
                "Make a file, or replace one that you have read whole. To change part of a file, use edit.",
                &["path", "content"],
                r#""path": {"type": "string"}, "content": {"type": "string"}"#,
            ),
            Self::Edit => (
                "edit",
                "Replace exact text in a file. `old` must occur once, unless `replace_all` is set. For several \
                 changes to one file give `edits` instead: they are made in order, all or none.",
                &["path"],
                r#""path": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"},
                   "replace_all": {"type": "boolean"},
                   "edits": {"type": "array", "minItems": 1, "maxItems": 50, "items": {
                       "type": "object", "required": ["old", "new"], "additionalProperties": false, "properties": {
                           "old": {"type": "string"}, "new": {"type": "string"}, "replace_all": {"type": "boolean"}}}}"#,
            ),
            Self::Run => (
                "run",
                "Run a command, with no input, and get its exit code and output. Whatever it starts ends when it does.",
                &["command"],
                r#""command": {"type": "string"}, "cwd": {"type": "string", "default": "."}"#,
            ),
            Self::Remember => (
                "remember",
                "Save one line for your later runs: a lasting fact that took effort to find.",
                &["note"],
                r#""note": {"type": "string", "minLength": 1, "maxLength": 500}"#,
            ),
        }
    }
}
