//! Serves a function and an agent from the current folder: `temporal_worker http://localhost:7233 QUEUE`.

use thinkfn::agent::Task;
use thinkfn::{Agent, Call};
use thinkfn_temporal::{Registry, TaskId, Worker};

/// Find the order number in this message.
#[thinkfn::function]
fn order_number(message: &str) -> Call<u32>;

/// Make this change. Say whether you managed.
#[thinkfn::task]
fn change(agent: &Agent, request: &str) -> Task<bool>;

/// A caller in Python names its inputs.
#[derive(serde::Deserialize)]
struct Order {
    message: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (address, queue) = arguments.next().zip(arguments.next()).ok_or("give Temporal's address and a queue")?;
    let editor = Agent::builder("editor", ".").permissions(["write", "shell"]).build()?;
    let registry = Registry::new()
        .function(TaskId::new("order_number", "1", "pool"), |Order { message }| order_number(&message))?
        .agent_task(TaskId::new("change", "1", "host"), &editor, |agent, request: String| change(agent, &request))?;
    let client = thinkfn_temporal::connect(&address, "default").await?;
    Ok(Worker::new(client, queue, registry).concurrency(2).run_until(std::future::pending()).await?)
}
