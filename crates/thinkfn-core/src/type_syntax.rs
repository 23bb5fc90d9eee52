//! The short way to write a type on a command line: `int`, `list[str]`, `bug|billing`, `{name: str, due?: date}`.

use crate::json::{self, Number, Syntax, Value};
use crate::{Error, ErrorKind, Result};

/// A record takes two levels of the schema, which must itself stay within the limit on nesting.
const MAX_NESTING: usize = 32;

const HINT: &str =
    "write a type such as int, 1..5, list[str], bug|billing|other, {name: str, due?: date} or @schema.json";

/// The JSON Schema of a type.
pub fn parse(text: &str) -> Result<Value> {
    let mut parser = Parser { whole: text, rest: text };
    let schema = parser.union(0)?;
    if parser.rest.trim().is_empty() { Ok(schema) } else { Err(parser.expected("the end of the type")) }
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
}

enum Arm {
    Schema(Value),
    /// A word that names no type. Beside others it is a label; alone it is more likely a slip.
    Word(String),
    Label(Value),
}

impl<'a> Parser<'a> {
    fn union(&mut self, depth: usize) -> Result<Value> {
        if depth > MAX_NESTING {
            return Err(self.error(format!("it is nested more than {MAX_NESTING} deep")));
        }
        let mut arms = Vec::new();
        while arms.is_empty() || self.take('|') {
            let start = self.rest.trim_start();
            arms.push((self.arm(depth)?, start[..start.len() - self.rest.len()].trim_end()));
        }
        let word = arms.iter().find_map(|(arm, _)| if let Arm::Word(word) = arm { Some(word) } else { None });
        if let Some(word) = word {
            let mut types = arms.iter().filter(|(arm, text)| matches!(arm, Arm::Schema(_)) && *text != "null");
            if let Some((_, name)) = types.find(|(_, text)| text.chars().all(char::is_alphabetic)) {
                let problem = format!("`{name}` names a type but `{word}` doesn't, so either could be a label");
                return Err(self.error(problem).with_hint(match word.eq_ignore_ascii_case("none") {
                    true => format!("for no value, write '{name}|null'; put labels in quotes"),
                    false => format!("put labels in quotes, as in '\"{name}\"|\"{word}\"'"),
                }));
            }
            if arms.iter().filter(|(_, text)| *text != "null").count() == 1 {
                return Err(self.error(format!("there is no type called `{word}`")));
            }
        }
        let (mut labels, mut schemas) = (Vec::new(), Vec::new());
        for (arm, _) in arms {
            match arm {
                Arm::Schema(schema) => schemas.push(schema),
                Arm::Word(word) => labels.push(Value::String(word)),
                Arm::Label(label) => labels.push(label),
            }
        }
        if !labels.is_empty() {
            schemas.insert(0, Value::object([("enum", Value::Array(labels))]));
        }
        Ok(if schemas.len() == 1 { schemas.remove(0) } else { Value::object([("anyOf", Value::Array(schemas))]) })
    }

    fn arm(&mut self, depth: usize) -> Result<Arm> {
        if self.take('{') {
            return self.record(depth).map(Arm::Schema);
        }
        if let Some(label) = self.quoted()? {
            return Ok(Arm::Label(Value::String(label)));
        }
        let word = self.word("a type")?;
        if self.take('[') {
            let arguments = self.separated(']', |parser| parser.union(depth + 1))?;
            return self.container(word, arguments).map(Arm::Schema);
        }
        let bounds = word.split_once("..").and_then(|(low, high)| Number::parse(low).zip(Number::parse(high)));
        if let Some((low, high)) = bounds {
            if low.exact() > high.exact() {
                return Err(self.error(format!("no number is in the range {word}")));
            }
            let name = if low.is_plain_integer() && high.is_plain_integer() { "integer" } else { "number" };
            return Ok(Arm::Schema(typed(name, [("minimum", Value::Number(low)), ("maximum", Value::Number(high))])));
        }
        Ok(Arm::Schema(match word {
            "str" | "string" => typed("string", []),
            "int" | "integer" => typed("integer", []),
            "float" | "number" => typed("number", []),
            "bool" | "boolean" => typed("boolean", []),
            "null" => typed("null", []),
            "list" => typed("array", []),
            "dict" => typed("object", []),
            "any" => Value::Object(Vec::new()),
            "date" | "decimal" | "uuid" => typed("string", [("format", word.into())]),
            "datetime" => typed("string", [("format", "iso-date-time".into())]),
            "time" => typed("string", [("format", "iso-time".into())]),
            _ => {
                return Ok(
                    Number::parse(word).map_or(Arm::Word(word.to_owned()), |number| Arm::Label(Value::Number(number)))
                );
            }
        }))
    }

    fn container(&self, name: &str, mut arguments: Vec<Value>) -> Result<Value> {
        Ok(match (name, arguments.len()) {
            ("list", 1) => typed("array", [("items", arguments.remove(0))]),
            ("set", 1) => typed("array", [("items", arguments.remove(0)), ("uniqueItems", Value::Bool(true))]),
            ("tuple", 1..) => typed("array", [("prefixItems", Value::Array(arguments))]),
            ("dict", 2) => {
                let (value, mut key) = (arguments.remove(1), arguments.remove(0));
                if key == typed("integer", []) {
                    key = typed("string", [("pattern", "^-?(0|[1-9][0-9]*)$".into())]);
                }
                typed("object", [("propertyNames", key), ("additionalProperties", value)])
            }
            _ => return Err(self.error("the containers are list[T], set[T], tuple[A, B, ...] and dict[K, V]")),
        })
    }

    fn record(&mut self, depth: usize) -> Result<Value> {
        let mut required = Vec::new();
        let properties = self.separated('}', |parser| {
            let name = match parser.quoted()? {
                Some(name) => name,
                None => parser.word("a field's name")?.to_owned(),
            };
            if !parser.take('?') {
                required.push(name.as_str().into());
            }
            if parser.take(':') { Ok((name, parser.union(depth + 1)?)) } else { Err(parser.expected("`:`")) }
        })?;
        match json::repeated_key(&properties) {
            Some(name) => Err(self.error(format!("the field `{name}` appears twice"))),
            None => {
                Ok(typed("object", [("properties", Value::object(properties)), ("required", Value::Array(required))]))
            }
        }
    }

    fn separated<T>(&mut self, closing: char, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            let has_comma = self.take(',');
            if self.take(closing) {
                return Ok(items);
            }
            if !has_comma {
                return Err(self.expected(&format!("`,` or `{closing}`")));
            }
        }
    }

    fn quoted(&mut self) -> Result<Option<String>> {
        let rest = self.rest.trim_start();
        let Some(quote) = rest.chars().next().filter(|first| matches!(first, '"' | '\'')) else { return Ok(None) };
        let end = rest[1..].find(quote).ok_or_else(|| self.error("a quote is never closed"))? + 2;
        self.rest = &rest[end..];
        let text = json::parse(&rest[..end], Syntax::Lenient).map_err(|error| self.error(error.to_string()))?;
        Ok(text.as_str().map(str::to_owned))
    }

    /// Everything up to the next punctuation, so that `not spam` is one label.
    fn word(&mut self, wanted: &str) -> Result<&'a str> {
        let end = self.rest.find(['|', ',', ':', '?', '[', ']', '{', '}', '"']).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        if word.trim().is_empty() {
            return Err(self.expected(wanted));
        }
        self.rest = rest;
        Ok(word.trim())
    }

    fn take(&mut self, punctuation: char) -> bool {
        self.rest.trim_start().strip_prefix(punctuation).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, wanted: &str) -> Error {
        match self.rest.trim() {
            "" => self.error(format!("it ends before {wanted}")),
            rest => self.error(format!("expected {wanted} at `{}`", crate::text::abridge(rest, 40))),
        }
    }

    fn error(&self, problem: impl AsRef<str>) -> Error {
        let message = format!("`{}` is not a type: {}", crate::text::abridge(self.whole, 200), problem.as_ref());
        Error::new(ErrorKind::UnsupportedType, message).with_hint(HINT)
    }
}

fn typed<const N: usize>(name: &str, keywords: [(&str, Value); N]) -> Value {
    Value::object([("type", name.into())].into_iter().chain(keywords))
}
