//! One run of an agent, from Rust: `bench_agent plain|durable FOLDER [RULE...]`.

mod _stopwatch;

use thinkfn::dynamic::runtime::block_on;
use thinkfn::{Agent, ErrorKind};

fn main() -> _stopwatch::Outcome {
    let arguments: Vec<String> = std::env::args().collect();
    std::fs::create_dir_all(&arguments[2])?;
    let agent = Agent::builder("bench", &arguments[2]).permissions(&arguments[3..]).max_steps(2000).build()?;
    _stopwatch::report(1, || {
        let task = agent.task::<String>("Work.");
        if arguments[1] == "plain" {
            assert_eq!(task.blocking()?.value, "done");
        } else {
            // A refused key is how the benchmark stops a run that it will resume.
            let ended = block_on(thinkfn::durable("job")?.run(task));
            assert!(ended.err().is_none_or(|error| error.kind() == ErrorKind::Auth));
        }
        Ok(())
    })
}
