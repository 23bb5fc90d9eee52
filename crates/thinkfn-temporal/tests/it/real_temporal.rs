use std::time::Duration;

use serde_json::json;
use temporalio_client::WorkflowStartOptions;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{WorkerOptions, WorkflowContext, WorkflowResult};
use thinkfn::ErrorKind;
use thinkfn::agent::Resolution;
use thinkfn_standin::{Reply, Script};
use thinkfn_temporal::{Handle, State, TaskId, execute_task};

use crate::cluster::{Cluster, QUEUE, until};

fn turns(turns: impl Into<Vec<Reply>>) -> Script {
    Script { turns: turns.into(), ..Script::default() }
}

fn echo() -> Script {
    Script::always(Reply { number_after: Some("row-".into()), delay_ms: 30, ..Reply::default() })
}

fn append(text: &str) -> Reply {
    Reply::calls([("edit", json!({"path": "a.txt", "old": "END", "new": format!("{text}\nEND")}))])
}

fn finish() -> Reply {
    Reply::calls([("finish", json!({"value": true}))])
}

fn silence() -> Reply {
    Reply { delay_ms: 600_000, ..finish() }
}

async fn change(cluster: &Cluster, request: &str) -> thinkfn::Result<Handle<bool>> {
    cluster.runtime.start(&TaskId::new("change", "1", "host"), request, "first").await
}

#[tokio::test]
async fn an_agent_survives_its_worker() {
    let cluster = Cluster::start(turns([append("one"), silence()])).await;
    let file = cluster.folder("host").join("a.txt");
    std::fs::write(&file, "END\n").unwrap();
    let (first, handle) = (cluster.worker("host"), change(&cluster, "Count.").await.unwrap());
    until(async || handle.status().await.unwrap().steps == 1).await;
    drop(first);
    cluster.model.play(turns([append("again"), append("two"), finish()]));
    let _second = cluster.worker("host");
    let run = change(&cluster, "Count.").await.unwrap().result().await.unwrap();
    assert_eq!((run.value, run.steps, cluster.model.seen().count), (true, 3, 2));
    assert_eq!(std::fs::read_to_string(file).unwrap(), "one\ntwo\nEND\n");
    assert_eq!(change(&cluster, "Other.").await.err().unwrap().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn an_uncertain_command_waits_for_a_person() {
    let command = Reply::calls([("run", json!({"command": "echo ran >> log; sleep 600"}))]);
    let cluster = Cluster::start(turns([command, finish()])).await;
    let log = cluster.folder("host").join("log");
    let (first, handle) = (cluster.worker("host"), change(&cluster, "Log.").await.unwrap());
    until(async || log.exists()).await;
    drop(first);
    let _second = cluster.worker("host");
    until(async || handle.status().await.unwrap().state == State::NeedsAttention).await;
    let operation = handle.status().await.unwrap().operation_id.unwrap();
    handle.resolve(&operation, "complete".parse::<Resolution>().unwrap(), "It is in the log.").await.unwrap();
    assert!(handle.result().await.unwrap().value);
    assert_eq!(std::fs::read_to_string(log).unwrap(), "ran\n");
}

#[tokio::test]
async fn cancelling_stops_the_request_to_the_model() {
    let cluster = Cluster::start(Script::always(silence())).await;
    let (_worker, handle) = (cluster.worker("host"), change(&cluster, "Wait.").await.unwrap());
    until(async || cluster.model.seen().in_flight == 1).await;
    handle.cancel().await.unwrap();
    assert_eq!(handle.result().await.unwrap_err().kind(), ErrorKind::Cancelled);
    until(async || cluster.model.seen().in_flight == 0).await;
}

#[tokio::test]
async fn a_map_over_three_workers_completes_when_one_is_killed() {
    let cluster = Cluster::start(Script { forget: true, ..echo() }).await;
    let [first, _second, _third] = ["one", "two", "three"].map(|host| cluster.worker(host));
    let rows: Vec<_> = (0..2500).map(|row| json!({"message": format!("row-{row}")})).collect();
    let map = cluster.runtime.map::<u32>(&TaskId::new("order_number", "1", "pool"), &rows, "rows").await.unwrap();
    until(async || cluster.model.seen().count > 600).await;
    drop(first);
    assert!(map.results().await.unwrap().into_iter().map(Result::unwrap).eq(0..2500));
    assert!(cluster.model.seen().count <= 2500 + 2 * 32);
}

#[workflow]
#[derive(Default)]
struct Double;

#[workflow_methods]
impl Double {
    #[run]
    async fn run(context: &mut WorkflowContext<Self>, message: String) -> WorkflowResult<u32> {
        let (task, deadline) = (TaskId::new("order_number", "1", "pool"), Duration::from_secs(60));
        Ok(2 * execute_task::<u32, _>(context, QUEUE, &task, &json!({"message": message}), "child", deadline).await?)
    }
}

#[tokio::test]
async fn a_users_own_workflow_runs_a_task() {
    let cluster = Cluster::start(echo()).await;
    let _worker = cluster.worker("host");
    let runtime = temporalio_sdk::Runtime::from_current_tokio(Default::default()).unwrap();
    let options = WorkerOptions::new("own").register_workflow::<Double>().unwrap().build();
    let mut own = temporalio_sdk::Worker::new(&runtime, cluster.client.clone(), options).unwrap();
    let options = WorkflowStartOptions::new("own", "double").build();
    let started = cluster.client.start_workflow(Double::run, "row-21".to_owned(), options).await.unwrap();
    tokio::select! {
        doubled = started.get_result(Default::default()) => assert_eq!(doubled.unwrap(), 42),
        stopped = own.run() => panic!("the worker stopped: {stopped:?}"),
    }
}
