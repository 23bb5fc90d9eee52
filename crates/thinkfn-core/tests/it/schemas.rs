use thinkfn_core::{ErrorKind, Shape, type_syntax};

use crate::{read, shape};

#[test]
fn bounds_are_checked_exactly() {
    for (schema, fits, misses) in [
        (r#"{"type": "number", "exclusiveMinimum": 0.1}"#, "0.10000000000000000001", "0.1"),
        (r#"{"type": "number", "multipleOf": 0.1}"#, "0.3", "0.35"),
        (r#"{"type": "integer", "maximum": 9007199254740992}"#, "9007199254740992", "9007199254740993"),
        (r#"{"type": "number", "format": "float"}"#, "1e38", "1e39"),
        (r#"{"type": "string", "format": "decimal", "minimum": 0}"#, "0.00", "-0.01"),
        (r#"{"type": "string", "maxLength": 2}"#, "éé", "abc"),
        (r#"{"type": "string", "pattern": "^(?!0)\\d+$"}"#, "'10'", "'01'"),
        (r#"{"type": "string", "format": "date-time"}"#, "2024-01-01T10:00:00Z", "2024-01-01T10:00:00"),
        (r#"{"type": "string", "format": "path"}"#, "'a/b'", "Sorry, there is none."),
        (r#"{"type": "array", "minItems": 1}"#, "[1]", "[]"),
        (r#"{"type": "object", "maxProperties": 1}"#, r#"{"a": 1}"#, r#"{"a": 1, "b": 2}"#),
        (r#"{"type": ["integer", "null"], "minimum": 1}"#, "null", "0"),
        (r#"{"allOf": [{"type": "integer", "minimum": 3}, {"minimum": 1}]}"#, "3", "2"),
        (r#"{"properties": {"a": true}, "additionalProperties": false}"#, r#"{"a": 1}"#, r#"{"a": 1, "b": 2}"#),
        (r#"{"properties": {}, "additionalProperties": {"type": "integer"}}"#, r#"{"b": 2}"#, r#"{"b": []}"#),
    ] {
        assert!(read(schema, fits).is_ok(), "{schema} refused {fits}");
        assert!(read(schema, misses).is_err(), "{schema} took {misses}");
    }
}

#[test]
fn keywords_beside_a_choice_apply_to_each_arm() {
    let flattened = r#"{"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"], "oneOf": [
        {"properties": {"text": {"type": "string"}}, "required": ["text"]},
        {"properties": {"size": {"type": "integer"}}, "required": ["size"]}]}"#;
    assert_eq!(read(flattened, r#"{"size": "2", "id": 1}"#).unwrap(), r#"{"id":1,"size":2}"#);
    assert!(read(flattened, r#"{"size": 2}"#).is_err());
}

#[test]
fn a_label_may_be_given_by_its_name() {
    let priority = r#"{"enum": [1, 2], "x-names": ["LOW", "HIGH"]}"#;
    assert_eq!(read(priority, "high").unwrap(), "2");
    assert_eq!(shape(priority).description(), "one of 1 (LOW), 2 (HIGH)");
}

#[test]
fn what_cannot_be_checked_is_refused_when_compiled() {
    for (schema, message) in [
        (r#"{"properties": {"a": {"not": {}}}}"#, "the schema keyword `not` can't be checked (at `a`)"),
        (r#"{"$ref": "https://example.com/a"}"#, "the reference `https://example.com/a` is not in the schema"),
        (r##"{"$ref": "#"}"##, "the type is defined only in terms of itself"),
        (r##"{"anyOf": [{"$ref": "#"}]}"##, "no value fits the type"),
        (r#"{"enum": [[1]]}"#, "a choice can only be among strings, numbers, booleans and null"),
        (
            r#"{"anyOf": [{"title": "Cat", "required": ["name"]}, {"title": "Dog", "required": ["name"]}]}"#,
            "Cat {name} and Dog {name} have the same fields, so no reply could say which one it means",
        ),
    ] {
        let error = Shape::from_json(schema).unwrap_err();
        assert_eq!((error.kind(), error.message()), (ErrorKind::UnsupportedType, message));
    }
}

#[test]
fn slips_in_the_type_syntax_are_explained() {
    for (written, problem) in [
        ("integr", "there is no type called `integr`"),
        ("list[strr]", "there is no type called `strr`"),
        ("strr|null", "there is no type called `strr`"),
        ("date|place", "`date` names a type but `place` doesn't, so either could be a label"),
        ("list[str", "it ends before `,` or `]`"),
        ("{a: int, a: str}", "the field `a` appears twice"),
        ("{a int}", "expected `:` at `}`"),
        ("5..1", "no number is in the range 5..1"),
        ("", "it ends before a type"),
    ] {
        assert_eq!(type_syntax::parse(written).unwrap_err().message(), format!("`{written}` is not a type: {problem}"));
    }
    assert!(type_syntax::parse("str|None").unwrap_err().to_string().contains("for no value, write 'str|null'"));
    assert!(type_syntax::parse(&"list[".repeat(100_000)).unwrap_err().message().ends_with("nested more than 32 deep"));
}
