//! Calls through a provider's batch API.
//!
//! The calls themselves are ordinary ones, made in rounds. In a scope with a batch, a request is answered from the
//! results that earlier rounds brought, or else is queued, and its call fails as [`ErrorKind::Deferred`]. So re-asks and
//! fallbacks simply become the next round's requests, and a process that starts again finds everything in the store.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use thinkfn_backends::{BatchState, Batches, Reply, locked, runtime};
use thinkfn_core::json::{self, Syntax};
use thinkfn_core::retry::Retries;
use thinkfn_core::text::hex;

use crate::ask::Asker;
use crate::delivery::Delivery;
use crate::settings::Route;
use crate::store::Journal;
use crate::{Error, ErrorKind, Result, Scope, Usage};

/// Within both providers' limits, and small enough to hold in memory.
const MAX_ENTRIES: usize = 50_000;
const MAX_BYTES: usize = 16 << 20;
/// Results are stored about this much at a time.
const MAX_UNSAVED_BYTES: usize = 4 << 20;
/// How many batches a request goes in, when they fail it for no fault of its own.
const TRIES: u32 = 3;
const FIRST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(60);
const DISCOUNT: f64 = 0.5;

/// The batches of one durable job.
pub struct Batch {
    journal: Arc<Journal>,
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    /// By back end and model, since a batch holds only one model's requests.
    queues: BTreeMap<(Arc<str>, Option<String>), Queue>,
    queued: HashSet<u128>,
    /// Spares the first round a look in the store for each request.
    has_no_results: bool,
    failure: Option<Error>,
}

struct Queue {
    route: Route,
    entries: Vec<String>,
    bytes: usize,
}

impl Batch {
    /// The batches of the scope's durable job.
    pub fn of(scope: &Scope) -> Result<Arc<Self>> {
        let journal = scope.journal().ok_or_else(|| Error::new(ErrorKind::Config, "a batch needs a durable job"))?;
        Ok(Arc::new(Self { journal: journal.clone(), round: Mutex::default() }))
    }

    /// Whether any has been submitted, and its results not yet used.
    pub fn is_unfinished(&self) -> Result<bool> {
        Ok(!self.journal.pending_batches()?.is_empty() || self.journal.has_batch_results()?)
    }

    /// Settles a submission that was interrupted: it became the batch `remote_id`, or else it never arrived.
    pub fn resolve(&self, remote_id: Option<&str>) -> Result<()> {
        let uncertain = self.journal.pending_batches()?.into_iter().find(|pending| pending.remote_id.is_none());
        uncertain.iter().try_for_each(|uncertain| match remote_id {
            Some(_) => self.journal.confirm_batch(uncertain.id, remote_id),
            None => self.journal.forget_batch(uncertain.id),
        })
    }

    /// Waits for every batch that has been submitted, stores their results, and returns what those cost.
    pub async fn collect(&self, asker: &Asker<'_>, on_wait: impl Fn(&str)) -> Result<Usage> {
        let (settings, mut usage) = (&asker.settings, Usage::default());
        let pending = self.journal.pending_batches()?;
        if let Some(uncertain) = pending.iter().find(|pending| pending.remote_id.is_none()) {
            return Err(undecided(&uncertain.backend));
        }
        for (pending, remote_id) in pending.iter().filter_map(|pending| Some((pending, pending.remote_id.clone()?))) {
            on_wait(&remote_id);
            let (route, journal, id) =
                (settings.route(&pending.backend, pending.model.as_deref())?, self.journal.clone(), pending.id);
            usage += runtime::run(async move { collect(&route, &remote_id, id, &journal).await }).await?;
        }
        self.round().has_no_results = !self.journal.has_batch_results()?;
        Ok(usage)
    }

    /// Ends a round by submitting what it queued, and says whether it had queued anything.
    pub async fn submit(&self) -> Result<bool> {
        let round = std::mem::take(&mut *self.round());
        round.failure.map_or(Ok(()), Err)?;
        for queue in round.queues.into_values() {
            self.send(queue).await?;
        }
        Ok(!round.queued.is_empty())
    }

    /// Forgets the replies, once the job has run to its end, so that a later run asks again for the calls that failed.
    pub fn finish(&self) -> Result<()> {
        self.journal.forget_batch_results()
    }

    pub(crate) async fn reply(&self, delivery: &Delivery) -> Result<Reply> {
        let (batches, digest) = (batches_of(&delivery.route)?, delivery.digest(""));
        for attempt in 1..=TRIES {
            let id = format!("{}-{attempt}", hex(&digest[..16]));
            let stored = if self.round().has_no_results { None } else { self.journal.batch_result(&id)? };
            let Some(result) = stored else {
                let short_id = u128::from_le_bytes(std::array::from_fn(|at| digest[at]));
                self.enqueue(&delivery.route, short_id, batches.entry(&id, &delivery.request)?).await?;
                break;
            };
            let result = json::parse(&result, Syntax::Strict)
                .map_err(|error| Error::new(ErrorKind::Store, error.to_string()))?;
            match batches.reply(&result) {
                Err(error) if error.kind() == ErrorKind::Transient && attempt < TRIES => {}
                // It is stored, and must not keep every later run from reaching the other results.
                Err(error) if error.dooms_every_call() => {
                    return Err(Error::new(ErrorKind::Transient, error.message()));
                }
                outcome => return outcome,
            }
        }
        Err(Error::new(ErrorKind::Deferred, "the request waits for a batch"))
    }

    async fn enqueue(&self, route: &Route, id: u128, entry: String) -> Result<()> {
        let full = {
            let mut round = self.round();
            if !round.queued.insert(id) || round.failure.is_some() {
                return Ok(());
            }
            let empty = || Queue { route: route.clone(), entries: Vec::new(), bytes: 0 };
            let queue = round.queues.entry((route.name.clone(), route.model.clone())).or_insert_with(empty);
            let is_full =
                queue.entries.len() == MAX_ENTRIES || (queue.bytes > 0 && queue.bytes + entry.len() > MAX_BYTES);
            let full = is_full.then(|| std::mem::replace(queue, empty()));
            queue.bytes += entry.len();
            queue.entries.push(entry);
            full
        };
        if let Some(full) = full
            && let Err(error) = self.send(full).await
        {
            self.round().failure.get_or_insert(error);
        }
        Ok(())
    }

    async fn send(&self, queue: Queue) -> Result<()> {
        let journal = self.journal.clone();
        runtime::run(async move { submit(&queue, &journal).await }).await
    }

    fn round(&self) -> MutexGuard<'_, Round> {
        locked(&self.round)
    }
}

/// Writes the intent before the submission and the receipt after it. An intent with no receipt is never guessed at.
async fn submit(queue: &Queue, journal: &Journal) -> Result<()> {
    let (route, batches) = (&queue.route, batches_of(&queue.route)?);
    let prepared = patiently(|| batches.prepare(&queue.entries)).await?;
    let once = || async {
        let intent = journal.intend_batch(&route.name, route.model.as_deref())?;
        match batches.submit(prepared.clone()).await {
            Ok(remote_id) => journal.confirm_batch(intent, Some(&remote_id)),
            // A gateway's 5xx may come after the provider has taken the batch; 529 is the provider's own refusal.
            Err(error) if matches!(error.status(), Some(..500 | 529)) => journal.forget_batch(intent).and(Err(error)),
            Err(error) => Err(undecided(&route.name).map_message(|message| format!("{message} ({})", error.message()))),
        }
    };
    patiently(once).await
}

async fn collect(route: &Route, remote_id: &str, id: i64, journal: &Journal) -> Result<Usage> {
    let (batches, mut pause) = (batches_of(route)?, FIRST_POLL);
    let paths = loop {
        let state = patiently(|| batches.state(remote_id)).await;
        if state
            .as_ref()
            .is_err_and(|error| matches!(error.status(), Some(400 | 404)) || error.kind() == ErrorKind::Request)
        {
            journal.confirm_batch(id, None)?;
            return Err(Error::new(ErrorKind::Undecided, format!("{} knows no batch called {remote_id}", route.name)));
        }
        match state? {
            BatchState::Running => tokio::time::sleep(pause).await,
            BatchState::Ended(paths) => break paths,
            BatchState::Rejected(error) => return journal.forget_batch(id).and(Err(error)),
        }
        pause = (pause * 2).min(LONGEST_POLL);
    };
    let mut usage = Usage::default();
    for path in &paths {
        usage += match patiently(|| download(route, path, journal)).await {
            Err(error) if matches!(error.status(), Some(404 | 410)) => {
                journal.confirm_batch(id, None)?;
                return Err(Error::new(ErrorKind::Undecided, format!("the results of the batch {remote_id} are gone")));
            }
            downloaded => downloaded?,
        };
    }
    journal.forget_batch(id)?;
    if usage.requests == 0 {
        // Going on would submit the same requests again, perhaps for ever.
        return Err(Error::new(ErrorKind::Request, format!("the batch {remote_id} ended with no results"))
            .with_hint("run it again"));
    }
    usage.usd = usage.usd.map(|usd| usd * DISCOUNT);
    Ok(usage)
}

/// Stores the results at `path`, and returns what they used.
async fn download(route: &Route, path: &str, journal: &Journal) -> Result<Usage> {
    let (batches, mut used) = (batches_of(route)?, Usage::default());
    let (mut unsaved, mut bytes) = (Vec::new(), 0);
    let save = |entry: &str, result: &json::Value| {
        used += batches.reply(result).map_or(Usage::of_failure(), |reply| route.usage(&reply));
        bytes += unsaved.push_mut((entry.to_owned(), result.to_json())).1.len();
        if bytes < MAX_UNSAVED_BYTES {
            return Ok(());
        }
        bytes = 0;
        journal.save_batch_results(std::mem::take(&mut unsaved))
    };
    let downloaded = batches.results(path, save).await;
    // What came before a failure is paid for, and the provider may delete it before the next try.
    journal.save_batch_results(unsaved).and(downloaded).map(|()| used)
}

async fn patiently<T, Try: Future<Output = Result<T>>>(once: impl Fn() -> Try) -> Result<T> {
    let mut retries = Retries::new(None, false);
    loop {
        match once().await {
            Err(error) => tokio::time::sleep(retries.after(&error, fastrand::f64()).ok_or(error)?).await,
            done => return done,
        }
    }
}

fn batches_of(route: &Route) -> Result<Batches> {
    route.backend.batches().ok_or_else(|| {
        Error::new(ErrorKind::Config, format!("the {} back end has no batch API", route.name))
            .with_hint("use anthropic or openai")
    })
}

fn undecided(backend: &str) -> Error {
    Error::new(
        ErrorKind::Undecided,
        format!("a batch was being submitted to {backend}, and may or may not have arrived"),
    )
}
