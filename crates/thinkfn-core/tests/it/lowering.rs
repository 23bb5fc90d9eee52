use serde_json::{Value, json};
use thinkfn_core::Dialect;

use crate::shape;

fn lowered(written: &str, dialect: Dialect) -> Option<Value> {
    shape(written).lower(dialect).map(|lowered| serde_json::from_str(lowered.schema.get()).unwrap())
}

fn closed(properties: Value, required: Value) -> Option<Value> {
    Some(json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}))
}

const TREE: &str =
    r##"{"properties": {"children": {"type": "array", "items": {"$ref": "#"}}}, "required": ["children"]}"##;

#[test]
fn a_scalar_is_wrapped_and_keeps_the_bounds_that_the_provider_takes() {
    let wrapped = |value| closed(json!({"value": value}), json!(["value"]));
    assert_eq!(lowered("1..5", Dialect::Anthropic), wrapped(json!({"type": "integer"})));
    assert_eq!(lowered("1..5", Dialect::OpenAi), wrapped(json!({"type": "integer", "minimum": 1, "maximum": 5})));
    assert_eq!(lowered("a|b", Dialect::Anthropic), wrapped(json!({"enum": ["a", "b"]})));
    assert_eq!(lowered("a|b", Dialect::OpenAi), wrapped(json!({"type": "string", "enum": ["a", "b"]})));
}

#[test]
fn optional_fields_become_nullable_only_for_strict_providers() {
    let nullable = json!({"a": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}});
    assert_eq!(lowered("{a?: bool}", Dialect::OpenAi), closed(nullable, json!(["a"])));
    assert_eq!(lowered("{a?: bool}", Dialect::Grammar), closed(json!({"a": {"type": "boolean"}}), json!([])));
}

#[test]
fn what_a_dialect_cannot_express_is_left_to_the_prompt() {
    for written in ["dict[str, int]", "{a: tuple[int, str]}", "list[any]"] {
        assert_eq!((lowered(written, Dialect::Anthropic), lowered(written, Dialect::OpenAi)), (None, None));
        assert!(lowered(written, Dialect::Grammar).is_some());
    }
    assert_eq!(lowered("str", Dialect::Grammar), None);
    assert_eq!(lowered(TREE, Dialect::Anthropic), None);
    let tree = lowered(TREE, Dialect::OpenAi).unwrap();
    assert_eq!(tree["properties"]["children"]["items"], json!({"$ref": "#/$defs/T0"}));
    assert_eq!(tree["$defs"]["T0"]["properties"], tree["properties"]);
}

#[test]
fn patterns_that_break_grammar_compilers_are_not_sent() {
    let sent = |pattern: &str| {
        let schema = json!({"properties": {"a": {"type": "string", "pattern": pattern}}}).to_string();
        lowered(&schema, Dialect::Grammar).unwrap()["properties"]["a"].get("pattern").is_some()
    };
    assert_eq!(["^[0-9]+$", r"^\d+$", "[0-9]+", "^(?!0)[0-9]+$"].map(sent), [true, false, false, false]);
}
