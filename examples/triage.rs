//! Sort an inbox by team and urgency: `cargo run --example triage -- FILE`, with one message on each line.
//!
//! Run it again and it asks only about the messages that it has no answer for.
#![expect(clippy::print_stdout, clippy::print_stderr, reason = "it is a program")]

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::Deserialize;
use thinkfn::Budget;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Team {
    Billing,
    Shipping,
    Technical,
}

#[derive(Deserialize, JsonSchema)]
struct Triage {
    team: Team,
    /// 1 can wait a week, 5 needs an answer now.
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
}

/// Choose the team that should answer this customer's message, and rate its urgency.
#[thinkfn::function]
async fn triage(message: &str) -> thinkfn::Result<Triage>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let inbox = std::fs::read_to_string(std::env::args().nth(1).ok_or("name a file of messages")?)?;
    let budget = Budget::tokens(1_000_000);
    let results = thinkfn::durable("triage")?.with_budget(&budget).run(thinkfn::map(triage, inbox.lines())).await?;

    let mut sorted: Vec<_> = results.into_iter().zip(inbox.lines()).collect();
    sorted.sort_by_key(|(result, _)| Reverse(result.urgency));
    for (Triage { team, urgency }, message) in sorted {
        println!("{urgency}  {:9}  {message}", format!("{team:?}").to_lowercase());
    }
    eprintln!("{}", budget.spent());
    Ok(())
}
