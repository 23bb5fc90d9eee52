//! thinkfn's functions, maps and agents on many machines, scheduled by [Temporal](https://temporal.io).
//!
//! ```no_run
//! use thinkfn_temporal::{Registry, Runtime, TaskId, Worker};
//!
//! /// Score how soon this ticket needs an answer: 1 is next week, 5 is now.
//! #[thinkfn::function]
//! fn urgency(ticket: &str) -> thinkfn::Call<u8>;
//!
//! # async fn example(tickets: Vec<String>) -> thinkfn::Result<()> {
//! let client = thinkfn_temporal::connect("http://localhost:7233", "default").await?;
//! let task = TaskId::new("urgency", "1", "pool");
//!
//! // On each worker:
//! let registry = Registry::new().function(task.clone(), |ticket: String| urgency(&ticket))?;
//! Worker::new(client.clone(), "triage", registry).run_until(std::future::pending()).await?;
//!
//! // Anywhere:
//! let ratings = Runtime::new(client, "triage").map::<u8>(&task, &tickets, "march-inbox").await?.results().await?;
//! # Ok(()) }
//! ```
//!
//! One small workflow does the scheduling. All its decisions are made in [`steps`], which the Python package shares, and
//! each SDK only carries them out. An agent's run is one activity, which resumes from the journal on its own host.

mod messages;
mod order;
mod plan;
mod registry;
mod results;
#[cfg(feature = "sdk")]
mod sdk;

pub use crate::messages::TaskId;
pub use crate::registry::Registry;
pub use crate::results::{DurableRun, State, Status};
#[cfg(feature = "sdk")]
pub use crate::sdk::{Handle, MapHandle, Runtime, Worker, connect, execute_task};

/// For a front end that uses another SDK. It may change in any release.
#[doc(hidden)]
pub mod steps {
    pub use crate::messages::{ACTIVITY, MAX_ATTEMPTS, ORDER_MEMO, PROGRESS_MEMO, SIGNAL, WORKFLOW, activity_queue};
    pub use crate::order::{Limits, Part, Request, Summary};
    pub use crate::plan::{Ending, Plan, Scheduled};
    pub use crate::registry::{Attempt, Prepare};
    pub use crate::results::{Described, Gathered};
}
