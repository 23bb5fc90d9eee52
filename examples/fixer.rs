//! Repairs the project in the current folder: it may change `src`, and run the tests, and nothing else.
#![expect(clippy::print_stdout, reason = "an example shows its result")]

use thinkfn::agent::presets;
use thinkfn::{Agent, Run};

/// Make the failing tests pass by correcting the code. Say whether they all pass.
#[thinkfn::task]
fn fix_failing_tests(agent: &Agent) -> thinkfn::Result<Run<bool>>;

fn main() -> thinkfn::Result<()> {
    let fixer =
        Agent::builder("fixer", ".").system(presets::CODING).permissions(["write:src/**", "run:pytest"]).build()?;
    let run = fix_failing_tests(&fixer)?;
    print!("{}", run.diff()?);
    println!("passing: {}, after {} steps", run.value, run.steps);
    Ok(())
}
