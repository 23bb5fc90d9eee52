use proptest::prelude::*;
use proptest::test_runner::Config;
use serde_json::{Value, json};
use thinkfn_core::{Dialect, Shape};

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

/// JSON Schemas of every kind that a front end makes, with the constraints that providers disagree about.
fn any_schema() -> impl Strategy<Value = Value> {
    let patterns = ["^a+$", r"^(a)\1$", "^(?!b)a$", r"\ba", "^a{1,5000}$"]
        .map(|pattern| json!({"type": "string", "pattern": pattern}));
    let formats = ["date", "date-time", "time", "uuid", "uri", "email", "decimal"]
        .map(|format| json!({"type": "string", "format": format}));
    let others = [
        json!({}),
        json!({"$ref": "#"}),
        json!({"type": ["boolean", "null"]}),
        json!({"type": "integer", "format": "uint32", "minimum": 0, "multipleOf": 2}),
        json!({"type": "number", "exclusiveMaximum": 1.5, "default": 0}),
        json!({"type": "string", "minLength": 2, "maxLength": 9}),
        json!({"enum": ["a", 1, null]}),
        json!({"const": "a"}),
    ];
    prop::sample::select([&patterns[..], &formats, &others].concat()).prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| json!({"type": "array", "items": item, "minItems": 2, "uniqueItems": true})),
            inner.clone().prop_map(|value| json!({"type": "object", "additionalProperties": value})),
            [inner.clone(), inner.clone()]
                .prop_map(|items| json!({"type": "array", "prefixItems": items, "minItems": 2, "maxItems": 2})),
            [inner.clone(), inner.clone()].prop_map(|arms| json!({"oneOf": arms})),
            [inner.clone(), inner]
                .prop_map(|[a, b]| json!({"type": "object", "properties": {"a": a, "b": b}, "required": ["a"]})),
        ]
    })
}

/// What each provider's documentation allows.
fn assert_within_subset(schema: &Value, root: &Value, dialect: Dialect, followed: &[&str]) {
    let shared = "type properties required additionalProperties items enum const anyOf $ref $defs pattern format";
    let formats = "date-time time date duration email hostname ipv4 ipv6 uuid";
    let (own, own_formats) = match dialect {
        Dialect::OpenAi => {
            ("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems minLength maxLength", "")
        }
        _ => ("default", "uri"),
    };
    let is_in =
        |word: &str, lists: [&str; 2]| lists.iter().flat_map(|list| list.split(' ')).any(|listed| listed == word);
    let (keywords, has) = (schema.as_object().unwrap(), |keyword| schema.get(keyword).is_some());
    assert!(keywords.keys().all(|keyword| is_in(keyword, [shared, own])), "{schema}");
    assert!(schema["format"].as_str().is_none_or(|format| is_in(format, [formats, own_formats])), "{schema}");
    assert!(
        ["(?", "\\", "5000"].iter().all(|sign| !schema["pattern"].as_str().unwrap_or_default().contains(sign)),
        "{schema}"
    );
    assert!(
        if has("$ref") || has("anyOf") {
            keywords.len() == 1
        } else {
            has("type") || (has("enum") && dialect == Dialect::Anthropic)
        },
        "{schema}"
    );
    assert_eq!(schema["type"] == "array", has("items"), "{schema}");
    let properties = schema["properties"].as_object().into_iter().flatten();
    if schema["type"] == "object" {
        assert!(has("properties") && schema["additionalProperties"] == false, "{schema}");
        assert!(
            properties.clone().all(|(name, _)| schema["required"].as_array().unwrap().contains(&json!(name))),
            "{schema}"
        );
    }
    for inner in properties
        .map(|(_, inner)| inner)
        .chain(schema.get("items"))
        .chain(schema["anyOf"].as_array().into_iter().flatten())
    {
        assert_within_subset(inner, root, dialect, followed);
    }
    match schema["$ref"].as_str() {
        Some(target) if followed.contains(&target) => assert_eq!(dialect, Dialect::OpenAi, "it is recursive"),
        Some(target) => {
            assert_within_subset(root.pointer(&target[1..]).unwrap(), root, dialect, &[followed, &[target]].concat())
        }
        None => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 3000, ..crate::properties::config() })]

    #[test]
    fn what_is_sent_keeps_to_the_providers_subset(schema in any_schema()) {
        let Ok(shape) = Shape::from_json(&schema.to_string()) else { return Err(TestCaseError::reject("no such type")) };
        for (dialect, lowered) in [Dialect::Anthropic, Dialect::OpenAi].into_iter().filter_map(|dialect| Some((dialect, shape.lower(dialect)?))) {
            let sent: Value = serde_json::from_str(lowered.schema.get()).unwrap();
            prop_assert_eq!(&sent["type"], "object");
            assert_within_subset(&sent, &sent, dialect, &[]);
        }
    }
}
