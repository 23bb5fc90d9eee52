use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::Ipv4Addr;
use std::num::NonZeroU8;

use schemars::JsonSchema;
use serde::Deserialize;
use thinkfn::{ErrorKind, Returnable};

use crate::Model;

#[derive(Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "snake_case")]
enum Team {
    /// Charges and refunds.
    Billing,
    TechSupport,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Ticket {
    /// Who should take it.
    owning_team: Team,
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
    #[serde(default)]
    tags: Vec<String>,
    parent: Option<Box<Ticket>>,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
struct Circle {
    radius: f32,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(tag = "kind")]
enum Figure {
    Circle(Circle),
    Square { side: f32 },
    Point,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
struct Placed {
    x: i32,
    #[serde(flatten)]
    figure: Figure,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
enum Step {
    Stop,
    Move(i8, i8),
    Say { text: String },
}

#[track_caller]
fn reads<T: Returnable + Debug + PartialEq>(reply: &str, value: T) {
    assert_eq!(Model::saying(&[reply]).ask::<T>().retries(0).blocking().unwrap(), value);
}

#[track_caller]
fn reason<T: Returnable + Debug>(reply: &str) -> String {
    Model::saying(&[reply]).ask::<T>().retries(0).blocking().unwrap_err().rejected()[0].reason.clone()
}

#[test]
fn whatever_serde_and_schemars_describe_is_read() {
    reads("340282366920938463463374607431768211455", u128::MAX);
    reads("null", ());
    reads("x", 'x');
    reads("'10.0.0.1'", Ipv4Addr::new(10, 0, 0, 1));
    reads("Tech Support", Some(Team::TechSupport));
    reads(r#"["a", 1.0]"#, ("a".to_owned(), 1_u8));
    reads("[2, 1]", BTreeSet::from([1_u8, 2]));
    reads("[2, 1]", [2_u8, 1]);
    reads(r#"{"7": true}"#, BTreeMap::from([(7_u32, true)]));
    reads(r#"{"billing": 2}"#, BTreeMap::from([(Team::Billing, 2_u8)]));
    reads(
        r#"["stop", {"Move": [1, -1]}, {"Say": {"text": "hi"}}]"#,
        vec![Step::Stop, Step::Move(1, -1), Step::Say { text: "hi".into() }],
    );
    reads(
        r#"{"x": 1, "kind": "circle", "radius": 2}"#,
        Placed { x: 1, figure: Figure::Circle(Circle { radius: 2.0 }) },
    );
    reads(r#"{"kind": "Point"}"#, Figure::Point);
    reads(r#"{"a": [1.5]}"#, serde_json::json!({"a": [1.5]}));
    let ticket = |parent| Ticket { owning_team: Team::Billing, urgency: 2, tags: vec![], parent };
    reads(
        r#"{"owningTeam": "billing", "urgency": 2, "parent": {"owning_team": "billing", "urgency": "2"}}"#,
        ticket(Some(Box::new(ticket(None)))),
    );
}

#[test]
fn values_that_the_rust_type_cannot_hold_go_back() {
    assert_eq!(reason::<u8>("256"), "expected an integer (at least 0, at most 255), got 256");
    assert_eq!(reason::<NonZeroU8>("0"), "expected an integer (at least 1, at most 255), got 0");
    assert_eq!(reason::<f32>("1e39"), "expected a number, got 1e39");
    assert_eq!(reason::<Vec<i32>>("[1, 3000000000]"), "$[1]: invalid value: integer `3000000000`, expected i32");
    assert_eq!(
        reason::<Ticket>(r#"{"owningTeam": "billing", "urgency": 6}"#),
        "$.urgency: expected an integer (at least 1, at most 5), got 6"
    );
}

#[test]
fn descriptions_and_bounds_reach_the_model_in_field_order() {
    let model = Model::saying(&[r#"{"owningTeam": "billing", "urgency": 2}"#]);
    model.ask::<Ticket>().blocking().unwrap();
    let prompt = model.prompt(0);
    let positions = ["owningTeam", "Who should take it.", "Charges and refunds.", r#""maximum":5"#, "tags"]
        .map(|part| prompt.find(part).unwrap());
    assert!(positions.is_sorted(), "{prompt}");
}

#[test]
fn an_untagged_enum_gives_the_arm_that_fits_or_is_refused() {
    #[derive(Debug, Deserialize, JsonSchema, PartialEq)]
    #[serde(untagged)]
    enum Sound {
        Dog { name: String, breed: String },
        Cat { name: String },
    }
    #[derive(Debug, Deserialize, JsonSchema, PartialEq)]
    #[serde(untagged)]
    enum Shadowed {
        Cat { name: String },
        Dog { name: String, breed: String },
    }
    let rex = r#"{"name": "Rex", "breed": "pug"}"#;
    reads(rex, Sound::Dog { name: "Rex".into(), breed: "pug".into() });
    let model = Model::saying(&[rex]);
    assert_eq!(model.ask::<Shadowed>().blocking().unwrap_err().kind(), ErrorKind::UnsupportedType);
    assert_eq!(model.requests(), 0);
}
