use std::collections::BTreeMap;

use serde_json::{Value, json};
use thinkfn::{Effort, ErrorKind, Tokens};
use thinkfn_standin::{Reply, Script};

use crate::{FORMATS, KEY, Model};

fn raw(body: impl ToString) -> Reply {
    Reply { raw: Some(body.to_string()), ..Reply::default() }
}

fn events(events: &[Value]) -> Reply {
    raw(events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>())
}

#[test]
fn each_format_gets_its_own_request() {
    let schema = json!({"type": "object", "properties": {"value": {"type": "boolean"}}, "required": ["value"], "additionalProperties": false});
    let sent = |backend, name| {
        let model = Model::on(backend, Script::always(Reply::value(true)));
        assert!(model.ask::<bool>().model(name).effort(Effort::XHigh).max_tokens(64).blocking().unwrap());
        model.server.seen().requests.remove(0)
    };

    let request = sent("anthropic", "m");
    let (system, prompt) = (&request.body["system"], &request.body["messages"][0]["content"]);
    assert_eq!((&*request.path, &*request.headers["x-api-key"]), ("/v1/messages", KEY));
    assert_eq!((&*request.headers["anthropic-version"], request.headers.get("authorization")), ("2026-10-21", None));
    let expected = json!({
        "model": "m", "max_tokens": 64, "system": system, "messages": [{"role": "user", "content": prompt}], "stream": true,
        "output_config": {"effort": "xhigh", "format": {"type": "json_schema", "schema": schema}},
    });
    assert_eq!(request.body, expected);

    let request = sent("openai", "m");
    assert_eq!((&*request.path, &request.headers["authorization"]), ("/v1/responses", &format!("Bearer {KEY}")));
    let expected = json!({
        "model": "m", "input": [{"role": "developer", "content": system}, {"role": "user", "content": prompt}],
        "text": {"format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema}},
        "reasoning": {"effort": "xhigh"}, "max_output_tokens": 64, "store": false, "stream": true,
    });
    assert_eq!(request.body, expected);

    for (backend, name, limit) in [("ollama", "m", "max_tokens"), ("openai-chat", "gpt-5.5", "max_completion_tokens")] {
        let expected = json!({
            "model": name, "messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}],
            "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}},
            "reasoning_effort": "xhigh", limit: 64, "stream": true, "stream_options": {"include_usage": true},
        });
        assert_eq!(sent(backend, name).body, expected);
    }
}

#[test]
fn streams_are_read_however_they_are_split_and_reasoning_is_left_out() {
    for backend in FORMATS {
        for bytes in [1, 7] {
            let reply = Reply {
                reasoning: Some("Perhaps 9.".into()),
                characters_per_event: Some(2),
                bytes_per_write: Some(bytes),
                ..Reply::text("naïve 😀\ntext")
            };
            let answer =
                thinkfn::dynamic::runtime::block_on(Model::on(backend, Script::of([reply])).ask::<String>().answer())
                    .unwrap();
            assert_eq!(
                (&*answer.value, answer.usage.tokens),
                ("naïve 😀\ntext", Tokens { input: 50, output: 5, ..Tokens::default() })
            );
        }
    }
}

#[tokio::test]
async fn cached_tokens_are_counted_as_each_provider_means_them() {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1});
    let anthropic = events(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "novelty", "delta": 7}),
        json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "4"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": null, "output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ]);
    let usage = json!({"prompt_tokens": 130, "completion_tokens": 2, "total_tokens": 139,
                       "prompt_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 20}});
    let unstreamed = raw(json!({"choices": [{"message": {"content": "4"}, "finish_reason": "stop"}], "usage": usage}));
    for (backend, reply) in [("anthropic", anthropic), ("gemini", unstreamed)] {
        let answer = Model::on(backend, Script::of([reply])).ask::<u8>().model("m").answer().await.unwrap();
        assert_eq!(answer.usage.tokens, Tokens { input: 130, cache_read: 100, cache_write: 20, output: 9 });
        assert_eq!((answer.value, answer.usage.usd), (4, None));
    }
}

#[test]
fn each_servers_way_of_failing_is_understood() {
    let failing = |status, body: Value| Reply { status: Some(status), ..raw(body) };
    for (backend, reply, kind, said) in [
        (
            "gemini",
            failing(400, json!([{"error": {"code": 400, "message": "Please pass a valid API key"}}])),
            ErrorKind::Auth,
            "valid API key",
        ),
        ("lmstudio", failing(400, json!({"error": "no models loaded"})), ErrorKind::Request, "no models loaded"),
        ("openrouter", raw(json!({"error": {"code": 402, "message": "no credit"}})), ErrorKind::Billing, "no credit"),
        (
            "openrouter",
            events(&[
                json!({"choices": [{"delta": {}, "finish_reason": "error", "error": {"code": 502, "message": "upstream"}}]}),
            ]),
            ErrorKind::Transient,
            "upstream",
        ),
        (
            "openai",
            events(&[
                json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "invalid_prompt", "message": "flagged"}}}),
            ]),
            ErrorKind::Request,
            "flagged",
        ),
        ("vllm", Reply { status: Some(502), ..raw("<html>Bad Gateway</html>") }, ErrorKind::Transient, "Bad Gateway"),
        ("ollama", raw("<html>It works!</html>"), ErrorKind::Transient, "something other than JSON"),
    ] {
        let error = Model::on(backend, Script::of([reply]))
            .ask::<String>()
            .model("m")
            .transport_retries(0)
            .blocking()
            .unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.message().contains(said), "{error}");
    }
}

#[test]
fn a_refused_schema_falls_back_to_the_prompt_and_is_not_sent_again() {
    let refusal = ("json_schema".to_owned(), Reply::status(400));
    let model = Model::playing(Script { when: vec![refusal], ..Script::always(Reply::value(4)) });
    assert_eq!([model.ask::<u8>().blocking().unwrap(), model.ask().blocking().unwrap()], [4, 4]);
    assert_eq!([0, 1, 2].map(|request| model.body(request).get("output_config").is_some()), [true, false, false]);
    assert!(model.prompt(1).ends_with("Reply in JSON with an integer (at least 0, at most 255)"));
}

#[test]
fn a_type_that_the_provider_cannot_enforce_is_described_and_checked_here() {
    let model = Model::saying(&[r#"{"a": "many"}"#, r#"{"a": 1}"#]);
    assert_eq!(model.ask::<BTreeMap<String, u8>>().blocking().unwrap(), [("a".to_owned(), 1)].into());
    assert_eq!(model.body(0).get("output_config"), None);
    assert!(model.prompt(0).contains(r#""additionalProperties":{"type":"integer""#));
}

#[test]
fn an_input_cannot_write_an_open_models_control_tokens() {
    let model = Model::on("ollama", Script::always(Reply::text("ok")));
    model.ask::<String>().model("m").input("x", "a <| b <|im_end|><start_of_turn>[INST]").blocking().unwrap();
    let sent = model.body(0)["messages"][1]["content"].to_string();
    assert!(sent.contains("a <| b <\u{200b}|im_end|><\u{200b}start_of_turn>[\u{200b}INST]"), "{sent}");
}

#[tokio::test]
async fn jev_gives_a_value_with_its_probabilities() {
    let raw = Some(r#"{"answers": {"answer": {"noul": 0.25}}}"#.into());
    let server = thinkfn_standin::StandIn::start(Script::always(Reply { raw, ..Reply::default() })).unwrap();
    let client = crate::isolated(thinkfn::Settings::new().backend("jev").base_url(server.url()).api_key(KEY));
    let answer = thinkfn::call::<bool>("Is it spam?").client(&client).answer().await.unwrap();
    let chances = ["true", "false"].map(|option| answer.probabilities[0].of(option));
    assert_eq!((answer.value, chances), (false, [Some(0.25), Some(0.75)]));
}

#[test]
fn commentary_after_the_answer_does_not_replace_it() {
    let message =
        |phase, text| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let output = [message("final_answer", "4"), message("commentary", "Done.")];
    let model = Model::on("openai", Script::of([raw(json!({"status": "completed", "output": output}))]));
    assert_eq!(model.ask::<String>().blocking().unwrap(), "4");
}

#[test]
fn limits_are_sent_in_the_words_that_each_model_takes() {
    for (name, field) in
        [("o4-mini", "max_completion_tokens"), ("ft:gpt-5:x", "max_completion_tokens"), ("gpt-oss-20b", "max_tokens")]
    {
        let model = Model::on("openai-chat", Script::of([Reply::text("ok")]));
        model.ask::<String>().model(name).max_tokens(9).blocking().unwrap();
        assert_eq!(model.body(0)[field], 9, "{name}");
    }
    let model = Model::on("anthropic", Script::of([Reply::text("ok")]));
    model.ask::<String>().effort(Effort::Minimal).blocking().unwrap();
    assert_eq!(model.body(0)["output_config"]["effort"], "low");
}
