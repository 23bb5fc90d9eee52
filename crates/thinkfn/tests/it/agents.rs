use std::future::ready;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use thinkfn::agent::{AgentBuilder, Report, Tool};
use thinkfn::testing::{FakeModel, act, finish};
use thinkfn::{Agent, Client, ErrorKind, Run, Scope, Settings};
use thinkfn_standin::{Reply, Script};

use crate::{FORMATS, Model};

/// Correct the greeting.
#[thinkfn::task(ensure = |lines| *lines > 0)]
async fn correct(agent: &Agent, language: &str) -> thinkfn::Result<Run<u8>>;

/// Say where the order is.
#[thinkfn::task]
fn locate(agent: &Agent) -> thinkfn::Result<String>;

/// A folder with one file, and an agent for it.
fn project(client: Client) -> (TempDir, AgentBuilder) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("greeting"), "helo\n").unwrap();
    let client = client.with_settings(Settings::new().cache_dir(folder.path().join("state")));
    let agent = Agent::builder("editor", folder.path()).client(&client);
    (folder, agent)
}

#[tokio::test]
async fn a_task_edits_runs_answers_and_is_undone_on_each_api() {
    for format in FORMATS {
        let edit = json!({"path": "greeting", "old": "helo", "new": "hello"});
        let replies = [
            Reply::calls([("edit", edit), ("run", json!({"command": "grep hello greeting"}))]),
            Reply::calls([("finish", json!({"value": 0}))]),
            Reply::calls([("finish", json!({"value": 1}))]),
        ];
        let model = Model::on(format, Script::of(replies));
        let (folder, agent) = project(model.client.clone());
        let agent = agent.permissions(["write:greeting", "run:grep"]).build().unwrap();
        let run = tokio::spawn(async move { correct(&agent, "English").await }).await.unwrap().unwrap();
        assert_eq!((run.value, run.steps, &*run.task, run.commands[0].exit_code), (1, 3, "correct", Some(0)));
        assert_eq!(run.diff().unwrap(), "--- a/greeting\n+++ b/greeting\n@@ -1 +1 @@\n-helo\n+hello\n");
        assert_eq!(run.undo().unwrap().restored, run.files_changed);
        assert_eq!(std::fs::read_to_string(folder.path().join("greeting")).unwrap(), "helo\n");
        assert!(model.body(0).to_string().contains("English"));
    }
}

#[test]
fn a_programs_own_tool_gets_typed_arguments_and_its_approval_is_sought() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Order {
        number: u8,
    }
    let find = |order: Order| ready(if order.number == 7 { Ok(["shipped"]) } else { Err("no such order") });
    let model = FakeModel::new();
    model.reply([7, 8, 9, 300].map(|number| act("find", json!({"number": number})))).reply(finish("shipped"));
    let (_folder, agent) = project(model.client());
    let agent = agent.tool(Tool::new("find", "Find an order.", find)).permissions(["ask:tool"]);
    let agent = agent.approve(|asked| ready(asked.arguments["number"] != 9)).build().unwrap();
    assert_eq!(locate(&agent).unwrap(), "shipped");
    let prompt = &model.requests()[1].prompt;
    let told = [r#"["shipped"]"#, "error: no such order", "needs approval", "arguments of find are wrong"];
    assert!(told.iter().all(|part| prompt.contains(part)), "{prompt}");
}

#[test]
fn a_failure_has_the_partial_record() {
    let model = FakeModel::new();
    model.reply(act("run", json!({"command": "touch made; sleep 600"})));
    let (_folder, agent) = project(model.client());
    let error =
        locate(&agent.permissions(["write", "shell"]).timeout(Duration::from_secs(2)).build().unwrap()).unwrap_err();
    let run = Report::of(&error).unwrap();
    assert_eq!(
        (error.kind(), &run.files_changed[..], run.commands[0].exit_code),
        (ErrorKind::Limit, &["made".into()][..], None)
    );
}

#[test]
fn a_conversation_keeps_its_history() {
    let model = FakeModel::new();
    model.reply(finish(1)).reply(finish(2));
    let (_folder, agent) = project(model.client());
    let talk = agent.build().unwrap().conversation::<u8>();
    assert_eq!(["First.", "Second."].map(|task| talk.send(task).blocking().unwrap().value), [1, 2]);
    assert!(talk.is_going_on() && model.requests()[1].prompt.contains("First."));
}

#[test]
fn calls_that_a_server_sends_whole_and_unnumbered_are_told_apart_and_echoed() {
    let signed = json!({"function": {"name": "list", "arguments": "{}"}, "extra_content": {"google": {"thought_signature": "s"}}});
    let plain = json!({"function": {"name": "read", "arguments": {"path": "greeting"}}});
    let chunk = json!({"choices": [{"delta": {"tool_calls": [signed, plain]}, "finish_reason": "stop"}]});
    let raw = Reply { raw: Some(format!("data: {chunk}\n\ndata: [DONE]\n\n")), ..Reply::default() };
    let model = Model::on("openai-chat", Script::of([raw, Reply::calls([("finish", json!({"value": "ok"}))])]));
    let (_folder, agent) = project(model.client.clone());
    assert_eq!(locate(&agent.build().unwrap()).unwrap(), "ok");
    let messages = &model.body(1)["messages"];
    assert_eq!(messages[2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"], "s");
    assert_eq!([&messages[3]["content"], &messages[4]["content"]], ["greeting", "1  helo"]);
}

#[tokio::test]
async fn a_durable_run_goes_on_after_a_failure_and_repeats_no_edit() {
    let edit = Reply::calls([("edit", json!({"path": "greeting", "old": "helo", "new": "helo!"}))]);
    let replies = [edit, Reply::status(401), Reply::calls([("finish", json!({"value": 1}))])];
    let model = Model::on(FORMATS[0], Script::of(replies));
    let (folder, agent) = project(model.client.clone());
    let agent = agent.permissions(["write"]).build().unwrap();
    let client = model.client.clone().with_settings(Settings::new().cache_dir(folder.path().join("state")));
    let attempt = async || {
        Scope::current().with_client(client.clone()).durable("job").unwrap().run(correct(&agent, "English")).await
    };
    assert_eq!(attempt().await.unwrap_err().kind(), ErrorKind::Auth);
    for _ in 0..2 {
        let run = attempt().await.unwrap();
        assert_eq!((run.value, run.steps, model.server.seen().count), (1, 2, 3));
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("greeting")).unwrap(), "helo!\n");
}
