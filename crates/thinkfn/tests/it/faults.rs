use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use thinkfn::{ErrorKind, Settings};
use thinkfn_standin::{Fault, Reply, Script, StandIn};

use crate::{FORMATS, KEY, Model, isolated};

fn broken(fault: Fault) -> Reply {
    Reply { fault: Some(fault), ..Reply::value(9) }
}

fn stopping(stop: &str) -> Reply {
    Reply { stop: Some(stop.to_owned()), ..Reply::text("4") }
}

#[test]
fn outages_are_retried_without_using_up_re_asks() {
    for backend in FORMATS {
        for fault in
            [Reply::status(529), broken(Fault::Error), broken(Fault::End), broken(Fault::Drop), broken(Fault::Pings)]
        {
            let model = Model::on(backend, Script::of([fault.clone(), Reply::value(4)]));
            let value = model.ask::<u8>().retries(0).timeout(Duration::from_millis(500)).blocking();
            assert_eq!((value.unwrap(), model.requests()), (4, 2), "{backend} {fault:?}");
        }
    }
}

#[test]
fn the_timeout_is_for_silence_not_for_length() {
    let slow = Reply { characters_per_event: Some(1), pause_ms: 100, ..Reply::text("0123456789ab") };
    let model = Model::playing(Script::of([slow, Reply { delay_ms: 60_000, ..Reply::default() }]));
    let ask = || model.ask::<String>().timeout(Duration::from_secs(1)).transport_retries(0).blocking();
    assert_eq!(ask().unwrap(), "0123456789ab");
    assert!(ask().unwrap_err().message().ends_with("the model made no progress for 1s"));
}

#[test]
fn retry_after_is_honoured() {
    for (header, value) in [("retry-after", "1"), ("retry-after-ms", "1000")] {
        let model = Model::playing(Script::of([Reply::status(429).header(header, value), Reply::value(4)]));
        model.ask::<u8>().blocking().unwrap();
        let requests = model.server.seen().requests;
        assert!(requests[1].seconds - requests[0].seconds >= 1.0);
    }
    let model = Model::playing(Script::of([Reply::status(429).header("retry-after", "Fri, 31 Dec 2100 00:00:00 GMT")]));
    let error = model.ask::<u8>().blocking().unwrap_err();
    assert!(error.hint().unwrap().starts_with("the provider asks for a wait of"), "{error}");
}

#[test]
fn what_waiting_cannot_cure_is_not_retried() {
    let coded = |code: &str| Reply { code: Some(code.to_owned()), ..Reply::status(429) };
    let no_credit = Reply { message: Some("Your credit balance is too low".into()), ..Reply::status(400) };
    for backend in FORMATS {
        for (reply, kind) in [
            (Reply::status(401), ErrorKind::Auth),
            (Reply::status(402), ErrorKind::Billing),
            (coded("insufficient_quota"), ErrorKind::Billing),
            (coded("enforced_spend_limit_reached"), ErrorKind::Billing),
            (no_credit.clone(), ErrorKind::Billing),
            (Reply::status(404), ErrorKind::Config),
            (Reply { status: Some(403), ..coded("model_not_found") }, ErrorKind::Config),
            (Reply { status: Some(400), ..coded("bio_policy") }, ErrorKind::Refused),
            (Reply { message: Some("Request too large for m".into()), ..Reply::status(429) }, ErrorKind::Request),
            (Reply::status(400), ErrorKind::Request),
            (Reply::status(500).header("x-should-retry", "false"), ErrorKind::Request),
            (Reply { status: Some(401), ..broken(Fault::Error) }, ErrorKind::Auth),
            (stopping("length"), ErrorKind::CutOff),
            (stopping("refusal"), ErrorKind::Refused),
        ] {
            let model = Model::on(backend, Script::of([reply.clone(), Reply::text("fine")]));
            let error = model.ask::<String>().blocking().unwrap_err();
            assert_eq!((error.kind(), model.requests()), (kind, 1), "{backend} {reply:?}");
        }
    }
}

#[test]
fn a_reply_that_stopped_for_an_unknown_reason_is_asked_for_again() {
    for backend in FORMATS {
        let model = Model::on(backend, Script::of([stopping("schema_enforcement_failed"), Reply::value(5)]));
        assert_eq!(model.ask::<u8>().blocking().unwrap(), 5);
    }
}

#[test]
fn an_endless_reply_is_refused() {
    let model = Model::playing(Script::always(Reply {
        characters_per_event: Some(1 << 20),
        ..Reply::text("x".repeat(17 << 20))
    }));
    let error = model.ask::<String>().blocking().unwrap_err();
    assert!(error.message().ends_with("the reply is longer than the limit of 16 MiB"), "{error}");
    assert_eq!(model.requests(), 1);
}

#[test]
fn no_error_holds_a_key_and_no_redirect_carries_one() {
    let elsewhere = StandIn::start(Script::always(Reply::value(4))).unwrap();
    let quoting = Reply { message: Some(format!("bad key {KEY}")), ..Reply::status(401) };
    let model = Model::playing(Script::of([
        quoting,
        Reply::status(307).header("location", &format!("{}/v1/messages", elsewhere.url())),
    ]));
    assert!(model.ask::<u8>().blocking().unwrap_err().message().ends_with("HTTP 401: bad key [key]"));
    assert_eq!(model.ask::<u8>().blocking().unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(elsewhere.seen().count, 0);

    for padding in 650..750 {
        let message = Some(format!("{} {KEY} {}", "x".repeat(padding), "y".repeat(2000)));
        model.server.play(Script::of([Reply { message, ..Reply::status(401) }]));
        assert!(!model.ask::<u8>().blocking().unwrap_err().message().contains(&KEY[..6]));
    }

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let client = isolated(Settings::new().api_key(KEY).base_url(format!("http://me:{KEY}@{closed}/?key={KEY}")));
    let error = thinkfn::call::<u8>("Answer.").client(&client).blocking().unwrap_err();
    assert!(error.message().contains("couldn't connect") && error.message().ends_with("(tried 3 times)"), "{error}");
    assert!(!format!("{error:?} {client:?}").contains(KEY));
}

#[tokio::test]
async fn dropping_a_call_stops_its_request() {
    let model = Model::playing(Script::always(broken(Fault::Pings)));
    let in_flight = async |wanted| {
        while model.server.seen().in_flight != wanted {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        _ = model.ask::<u8>().into_future() => panic!("the stream never ends"),
        () = in_flight(1) => {}
    }
    tokio::time::timeout(Duration::from_secs(10), in_flight(0)).await.unwrap();
}

#[test]
fn the_trace_is_private_and_has_tokens_and_cost() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.jsonl");
    let script = Script::of([Reply::status(529), Reply::text("x"), Reply::value(4), Reply::status(401)]);
    let model = Model::playing(script).with(Settings::new().trace(&path));
    model.ask::<u8>().name("rate").input("text", "a\u{2028}b").blocking().unwrap();
    model.ask::<u8>().blocking().unwrap_err();

    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.is_ascii() && !text.contains(KEY));
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (field, value) in [
        ("function", json!("rate")),
        ("model", json!("claude-opus-5-5")),
        ("inputs", json!({"text": "a\u{2028}b"})),
        ("answers", json!(["x", r#"{"value":4}"#])),
        ("value", json!(4)),
        ("attempts", json!(2)),
        ("requests", json!(3)),
        ("input_tokens", json!(100)),
        ("usd", json!(0.0006)),
    ] {
        assert_eq!(lines[0][field], value, "{field}");
    }
    assert_eq!((&lines[1]["ok"], lines[1]["error"].as_str().unwrap().contains("HTTP 401")), (&json!(false), true));
}

#[test]
fn a_trace_that_cannot_be_written_warns_once_and_the_result_stands() {
    let folder = tempfile::tempdir().unwrap();
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let noted = warnings.clone();
    let mut model = Model::playing(Script::always(Reply::value(4))).with(Settings::new().trace(folder.path()));
    model.client = model.client.on_warning(move |warning| noted.lock().unwrap().push(warning.to_owned()));
    assert_eq!([model.ask::<u8>().blocking().unwrap(), model.ask().blocking().unwrap()], [4, 4]);
    assert_eq!(warnings.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn the_next_model_takes_over_after_an_outage_or_invalid_answers_but_not_a_bad_key() {
    for (cheap, outcome, requests) in
        [(Reply::status(529), Ok(4), 4), (Reply::text("x"), Ok(4), 4), (Reply::status(401), Err(ErrorKind::Auth), 1)]
    {
        let model = Model::playing(Script { when: vec![("cheap".into(), cheap)], ..Script::always(Reply::value(4)) });
        let answer = model.ask::<u8>().models(["cheap", "dear"]).answer().await;
        assert!(answer.iter().all(|answer| answer.model.as_deref() == Some("dear")));
        assert_eq!(
            (answer.map(|answer| answer.value).map_err(|error| error.kind()), model.requests()),
            (outcome, requests)
        );
    }
}
