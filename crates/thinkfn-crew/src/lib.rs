//! From a ticket to a pull request, with parallel agents and a person at the gate.
//!
//! A [`Crew`] belongs to a repository, and each ticket that it takes is a [`Run`]. All that a run knows is in its journal
//! and in git, so any process may be killed at any moment, and the next to [watch](Run::watch) the run carries on.
//!
//! Programs use the `thinkfn crew` command; this crate's interface may change in any release.

mod agent;
mod board;
mod checks;
mod cleanup;
mod config;
mod conflict;
mod crew;
mod diff;
mod files;
mod forge;
mod furnish;
mod gate;
mod git;
mod herdr;
mod job;
mod journal;
mod logs;
mod merge;
mod news;
mod order;
mod plan;
mod planning;
mod printed;
mod prompts;
mod receipt;
mod recon;
mod recovery;
mod repository;
mod run;
mod runner;
mod schedule;
mod shell;
mod ship;
mod state;
mod task;
mod ticket;
mod unix;
mod watch;
mod worktree;

pub use crate::agent::act;
pub use crate::board::{Board, Row};
pub use crate::cleanup::Swept;
pub use crate::crew::{Attendant, Crew};
pub use crate::plan::{Complexity, Plan, PullRequest, Task};
pub use crate::planning::Proposal;
pub use crate::printed::readable;
pub use crate::receipt::Receipt;
pub use crate::run::Run;
pub use crate::state::{CheckFailure, Phase, Stage, Verdict};
