use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::json;
use thinkfn::backend::{Backend, BoxFuture, Reply as Said, Request};
use thinkfn::{Call, Client, ErrorKind, Scope, Settings};
use thinkfn_standin::{Reply, Script};

use crate::{Model, isolated};

/// Score how soon this ticket needs an answer:
///   1 is next week, 5 is now.
#[thinkfn::function(ensure = |n| (1..=5).contains(n))]
async fn urgency(ticket: &str) -> thinkfn::Result<u8>;

#[thinkfn::function(
    instructions = "Count.",
    system = "Be exact.",
    model = "m",
    effort = "low",
    max_tokens = 9,
    timeout = 5
)]
fn count(client: &Client, r#type: &str) -> Result<u32, Box<dyn std::error::Error>>;

struct Desk;

impl Desk {
    /// Name the team.
    #[thinkfn::function]
    fn team(&self, ticket: String) -> Call<String>;
}

#[tokio::test]
async fn a_failed_check_goes_back_to_the_model() {
    let model = Model::saying(&["9", "4"]);
    let scope = Scope::current().with_client(model.client.clone());
    assert_eq!(scope.run(urgency("Charged twice.")).await.unwrap(), 4);
    assert!(model.prompt(0).starts_with(
        "<instructions>\nScore how soon this ticket needs an answer:\n  1 is next week, 5 is now.\n</instructions>\n\n\
         <input name=\"ticket\">\nCharged twice.\n</input>"
    ));
    assert!(model.prompt(1).contains("<rejected_reply>\n9\n</rejected_reply>"));
}

#[test]
fn options_reach_the_request() {
    let model = Model::saying(&["3"]);
    assert_eq!(count(&model.client, "a b c").unwrap(), 3);
    let body = model.body(0);
    assert_eq!(json!([body["model"], body["max_tokens"], body["output_config"]["effort"]]), json!(["m", 9, "low"]));
    assert!(body["system"].as_str().unwrap().starts_with("Be exact.\n\n"));
    assert!(model.prompt(0).contains("<input name=\"type\">") && !model.prompt(0).contains("client"));
}

#[tokio::test]
async fn a_function_can_leave_the_call_to_its_caller() {
    let model = Model::saying(&["sales", "billing"]);
    let check = |team: &String| if team == "sales" { Err("sales is closed") } else { Ok(()) };
    let answer = Desk.team("Refund?".into()).client(&model.client).ensure(check).answer().await.unwrap();
    assert_eq!((&*answer.value, answer.model.as_deref()), ("billing", Some("claude-opus-5-5")));
    assert_eq!((&*answer.rejected[0].reply, &*answer.rejected[0].reason), ("sales", "sales is closed"));
    assert_eq!((answer.usage.requests, answer.usage.tokens.input, answer.usage.tokens.output), (2, 100, 10));
    assert_eq!(answer.usage.usd, Some(2.0 * (50.0 * 4.0 + 5.0 * 20.0) / 1e6));
}

#[tokio::test]
async fn blocking_calls_work_inside_a_runtime_and_share_a_connection() {
    let model = Model::playing(Script::always(Reply::value(1)));
    assert_eq!((0..300).map(|_| model.ask::<u32>().blocking().unwrap()).sum::<u32>(), 300);
    assert!(model.server.seen().connections <= 3, "{:?}", model.server.seen().connections);
}

#[test]
fn giving_up_keeps_every_reply_and_its_reason() {
    let model = Model::saying(&["a", "b\u{1b}[2J", "3"]);
    let error = model.ask::<u8>().name("rate").retries(1).blocking().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidReply);
    assert!(
        error.message().starts_with(r#"rate got no valid answer in 2 replies; the last was "b\u{1b}[2J""#),
        "{error}"
    );
    assert_eq!(error.rejected().iter().map(|rejected| &*rejected.reply).collect::<Vec<_>>(), ["a", "b\u{1b}[2J"]);
    assert_eq!(error.usage().tokens.output, 10);
}

#[test]
fn inputs_are_the_same_on_every_run() {
    #[derive(Serialize)]
    enum Kind {
        Paid { cents: u128 },
    }
    #[derive(Serialize)]
    struct Order {
        tags: HashSet<char>,
        by_id: HashMap<u8, f32>,
        kind: Kind,
    }
    let order = Order {
        tags: "fedcba".chars().collect(),
        by_id: (1..4).map(|id| (id, 0.1)).collect(),
        kind: Kind::Paid { cents: u128::MAX },
    };
    let model = Model::saying(&["1"]);
    model.ask::<u8>().input("order", &order).blocking().unwrap();
    let sent = r#"{"tags":["a","b","c","d","e","f"],"by_id":{"1":0.1,"2":0.1,"3":0.1},"kind":{"Paid":{"cents":340282366920938463463374607431768211455}}}"#;
    assert!(model.prompt(0).contains(sent), "{}", model.prompt(0));
}

#[test]
fn what_cannot_be_sent_is_refused_first() {
    let model = Model::saying(&[]);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    for (call, message) in [
        (model.ask::<u8>().input("x", &[f64::NAN]), "the input `x` can't be sent: JSON has no way to write NaN"),
        (model.ask().input("x", &deep), "the input `x` can't be sent: it is nested more than 128 deep"),
        (model.ask().input("x", "a").input("x", "b"), "two inputs are called `x`"),
        (
            model.ask().input("x", &"a".repeat(33 << 20)),
            "the inputs are larger than the limit of 32 MiB; send them in parts",
        ),
        (thinkfn::call(" ").client(&model.client), "the instructions are empty"),
    ] {
        let error = call.blocking().unwrap_err();
        assert_eq!((error.kind(), error.message()), (ErrorKind::Input, message));
    }
    assert_eq!(model.requests(), 0);
}

#[test]
fn a_program_can_bring_its_own_back_end() {
    struct Length;
    impl Backend for Length {
        fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, thinkfn::Result<Said>> {
            Box::pin(async { Ok(request.question.inputs[0].1.to_text().len().to_string().into()) })
        }
    }
    let client = isolated(Settings::new().backend("length")).with_backend("length", Length).unwrap();
    assert_eq!(count(&client, "four").unwrap(), 4);
    assert!(client.with_backend("openai", Length).is_err());
}
