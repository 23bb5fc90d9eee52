//! Call a language model like a typed function.
//!
//! ```no_run
//! /// Score how soon this ticket needs an answer: 1 is next week, 5 is now.
//! #[thinkfn::function(ensure = |n| (1..=5).contains(n))]
//! fn urgency(ticket: &str) -> thinkfn::Result<u8>;
//!
//! fn main() -> thinkfn::Result<()> {
//!     println!("{}", urgency("I was charged twice.")?);
//!     Ok(())
//! }
//! ```
//!
//! A result fits its type and its checks, or the call fails. [`call`] asks without declaring a function, and [`map`]
//! makes many calls at once. Futures run on any executor, since requests are made on a runtime of thinkfn's own.
#![cfg_attr(not(feature = "store"), expect(dead_code, reason = "only the store needs to know its folder"))]

#[cfg(feature = "agents")]
pub mod agent;
mod ask;
#[cfg(feature = "store")]
mod batch;
mod budget;
#[cfg(feature = "store")]
pub mod cache;
mod call;
mod client;
mod delivery;
mod doctor;
mod events;
mod input;
mod map;
mod memory;
#[cfg(feature = "agents")]
mod prepared;
mod recordings;
mod scope;
mod settings;
mod shared;
#[cfg(feature = "store")]
mod state;
#[cfg(feature = "store")]
mod store;
mod streaming;
pub mod testing;
mod trace;
#[cfg(unix)]
mod unix;
#[cfg(feature = "agents")]
mod write;

pub use schemars;
pub use thinkfn_backends::{Attachment, Effort, Probabilities, Secret};
pub use thinkfn_core::{Error, ErrorKind, Price, Rejected, Result, Tokens, Usage};
/// Makes a function whose work a model does.
///
/// The doc comment is the instructions, the parameters are the inputs, and the `T` of `Result<T>` is what the reply must
/// be. With `async` the function is awaited, and without it, it blocks. Declared to return a [`Call<T>`], it leaves the
/// call for its caller to adjust and make. A parameter of the type `&Client` is the client to use, not an input.
///
/// The options are `instructions`, and the methods of [`Call`] written as `name = value`. `effort` also takes a level
/// in quotes, `timeout` and `cache_ttl` a number of seconds, and `cache` may stand alone.
///
/// ```no_run
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Person {
///     name: String,
///     /// In whole years.
///     #[schemars(range(max = 130))]
///     age: Option<u8>,
/// }
///
/// /// List the people that the text mentions.
/// #[thinkfn::function(model = "claude-haiku-5-5", effort = "low", timeout = 30)]
/// async fn people(text: &str) -> thinkfn::Result<Vec<Person>>;
/// ```
pub use thinkfn_macros::function;
/// Makes a function whose work an agent does.
///
/// It is written as a [`function`] is, with a parameter of the type `&Agent`, which does the work. It returns
/// `Result<Run<T>>`, or `Result<T>` for the value alone, or a [`Task<T>`](agent::Task) that is yet to be run. The options
/// are `instructions` and `ensure`; all others are the agent's.
///
/// ```no_run
/// use thinkfn::{Agent, Run};
///
/// /// Make the failing tests pass by correcting the code. Say whether they all pass.
/// #[thinkfn::task]
/// async fn fix_failing_tests(agent: &Agent) -> thinkfn::Result<Run<bool>>;
/// ```
#[cfg(feature = "agents")]
pub use thinkfn_macros::task;

#[cfg(feature = "agents")]
pub use crate::agent::{Agent, Run};
pub use crate::ask::{Answer, Source};
pub use crate::budget::Budget;
pub use crate::call::{Call, Returnable, Verdict, call};
pub use crate::client::Client;
pub use crate::map::{Gathering, Map, MapError, MapStream, map, map_blocking};
pub use crate::scope::Scope;
#[cfg(feature = "store")]
pub use crate::scope::durable;
pub use crate::settings::{Record, Settings};
pub use crate::streaming::Streamed;

/// For writing a back end of your own, which [`Client::with_backend`] adds.
pub mod backend {
    pub use thinkfn_backends::{Backend, BoxFuture, Question, Reply, Request, Stop, Transcript};
    pub use thinkfn_core::Dialect;
}

/// For front ends whose types are only known at run time: the Python package and the command. It may change in any
/// release.
#[doc(hidden)]
pub mod dynamic {
    pub use thinkfn_backends::{FrontEnd, locked, runtime};
    pub use thinkfn_core::retry::RATE_LIMITED;
    pub use thinkfn_core::{Framing, Path, Problems, Shape, json, prompt, text, type_syntax};
    #[cfg(feature = "agents")]
    pub use {
        crate::agent::{Assignment, Dialogue, Identity, Launch, Watch, agents_folder, is_being_recorded, target_of},
        crate::call::shape_of,
        crate::prepared::{Prepared, as_json, checked_again, input_as_json, read_value},
        crate::state::create_folder as create_state_folder,
        crate::write::{Case, Draft, Language, SourceFile, Trial, Writing},
        thinkfn_core::agent::Outcome,
        thinkfn_workspace::{Changes, encoding_of, text_of_file},
    };

    pub use crate::ask::{Asker, ask};
    pub use crate::doctor::{AgentBackend, BackendState, Diagnosis, Setting, backend_for_agents, diagnose};
    pub use crate::events::{Events, Line};
    pub use crate::input::{MAX_INPUT_BYTES, canonical_order};
    pub use crate::settings::{is_on, own_variable, parse_settings_file};
    pub use crate::streaming::stream;
    pub use crate::testing::{Replies, Scripted, is_called};
    #[cfg(feature = "store")]
    pub use crate::{batch::Batch, store::hold_closed as hold_stores_closed};
}
