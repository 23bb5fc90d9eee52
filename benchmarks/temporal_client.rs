//! Temporal from Rust: `bench_temporal ADDRESS QUEUE` is a worker, and with `run STEPS` or `map ITEMS` it is a caller that
//! prints its seconds.
#![expect(clippy::print_stdout, reason = "it reports to the benchmark")]

use std::time::Instant;

use thinkfn::{Agent, Call};
use thinkfn_temporal::{Registry, Runtime, TaskId, Worker};

/// Give the row's number.
#[thinkfn::function]
fn number(row: &str) -> Call<usize>;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let client = thinkfn_temporal::connect(&format!("http://{}", arguments[1]), "default").await?;
    let (queue, function, task) = (&arguments[2], TaskId::new("number", "1", "pool"), TaskId::new("work", "1", "host"));
    let [job, size] = &arguments[3..] else {
        std::fs::create_dir_all("work")?;
        let agent = Agent::builder("bench", "work").permissions(["write"]).max_steps(2000).build()?;
        let registry = Registry::new().function(function, |row: String| number(&row))?.agent_task(
            task,
            &agent,
            |agent, (): ()| agent.task::<String>("Work."),
        )?;
        println!("ready");
        return Ok(Worker::new(client, queue, registry).concurrency(2).run_until(std::future::pending()).await?);
    };
    let (runtime, size, began) = (Runtime::new(client, queue), size.parse()?, Instant::now());
    if job == "map" {
        let rows = Vec::from_iter((0..size).map(|row| format!("row-{row}")));
        let results = runtime.map::<usize>(&function, &rows, queue).await?.results().await?;
        assert!(results.into_iter().map(Result::ok).eq((0..size).map(Some)));
    } else {
        assert_eq!(runtime.start::<String>(&task, &(), queue).await?.result().await?.steps as usize, size + 1);
    }
    println!("{}", began.elapsed().as_secs_f64());
    Ok(())
}
