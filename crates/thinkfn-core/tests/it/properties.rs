use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value};
use thinkfn_core::agent::text_protocol;
use thinkfn_core::json::{self, Syntax};
use thinkfn_core::rules::{Rules, Ruling};
use thinkfn_core::{Framing, Shape, type_syntax};

use crate::shape;

pub(crate) fn config() -> Config {
    Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn container() -> impl Strategy<Value = Value> {
    let text = prop_oneof![any::<String>(), r#"[\[\]{}"'`:,.\\ \na1]{0,8}"#];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text.clone().prop_map(Value::from),
    ];
    let around = move |inner: BoxedStrategy<Value>| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text.clone(), inner), 0..4).prop_map(|members| Map::from_iter(members).into()),
        ]
    };
    around.clone()(leaf.prop_recursive(3, 16, 4, around).boxed())
}

/// Text made of the pieces that the reader and the parsers give a meaning to.
fn soup() -> impl Strategy<Value = String> {
    let pieces =
        r#"{ } [ ] " ' “ ” ‘ ` ``` json : , . - | ? .. * \ \u d83d e 0 1 9e9 true None é a list int <think> </think>"#;
    let pieces: Vec<_> = pieces.split(' ').chain([" ", "\n", "\u{a0}"]).collect();
    prop::collection::vec(prop::sample::select(pieces), 0..14).prop_map(|pieces| pieces.concat())
}

fn shapes() -> Vec<Shape> {
    [
        "any",
        "list",
        "dict",
        "int",
        "float|bool|null",
        "a|b",
        "str|null",
        "datetime",
        "{a?: any}",
        "list[int]|dict[str, any]",
    ]
    .map(shape)
    .into()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn valid_json_reads_as_it_does_in_serde_json(value in container(), pretty: bool) {
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        let read = shape("any").read(&text, Framing::default()).unwrap();
        prop_assert_eq!(serde_json::from_str::<Value>(&read.to_json()).unwrap(), value);
    }

    #[test]
    fn no_strict_prefix_of_a_list_or_object_is_a_value(value in container(), pretty: bool) {
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        for shape in shapes() {
            for (end, _) in text.char_indices() {
                prop_assert!(shape.read(&text[..end], Framing::default()).is_err(), "read {:?}", &text[..end]);
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 5000, ..config() })]

    #[test]
    fn the_strict_parser_accepts_only_what_serde_json_does(text in soup()) {
        if json::parse(&text, Syntax::Strict).is_ok() {
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok());
        }
    }

    #[test]
    fn nothing_panics_and_what_is_read_reads_again_as_itself(text in soup()) {
        let _ = type_syntax::parse(&text).and_then(Shape::compile);
        for shape in shapes() {
            shape.read_unfinished(&text);
            if let Ok(value) = shape.read(&text, Framing::default()) {
                prop_assert_eq!(shape.read(&value.to_json(), Framing::default()), Ok(value));
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, ..config() })]

    #[test]
    fn a_reply_in_the_text_protocol_has_calls_or_else_a_problem(
        pieces in prop::collection::vec(prop::sample::select(&[r#"{"tool":"a""#, r#","args":{"#, "}", "[", "]", "```", "<invoke name=\"", "\">", "</invoke>", "<parameter name=\"", "</parameter>", "é", "\n"][..]), 0..12),
    ) {
        let turn = text_protocol::read(&pieces.concat());
        prop_assert_eq!(turn.calls.is_empty(), turn.problem.is_some());
    }

    #[test]
    fn no_rules_let_a_file_be_written_that_cant_be_read(rules in prop::collection::vec(r"(!|ask:)?(read|write)(:[ab/*?.\\\[{]{1,5})?", 0..4), path in "[ab.]{1,2}(/[ab]){0,2}") {
        if let Ok(rules) = Rules::parse(&rules) && matches!(rules.write(path.as_ref()), Ruling::Allowed) {
            prop_assert!(!matches!(rules.read(path.as_ref()), Ruling::Denied(_)));
        }
    }
}
