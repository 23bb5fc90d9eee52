use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Budget, Client, Error, ErrorKind, Result};
#[cfg(feature = "store")]
use crate::{batch::Batch, store::Journal};

tokio::task_local! {
    static CURRENT: Scope;
}

/// What applies to every call made within a future or a closure, however deep, without being passed down.
///
/// It doesn't follow work onto threads or tasks that you spawn: give them a clone of [`Scope::current`] to run in.
///
/// ```no_run
/// # use thinkfn::{Client, Scope, Settings};
/// let client = Client::new(Settings::new().backend("ollama").model("qwen3"));
/// let colour: String = Scope::current().with_client(client).enter(|| thinkfn::call("Name a colour.").blocking())?;
/// # Ok::<(), thinkfn::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "a scope applies only to what is given to its `run` or `enter`"]
pub struct Scope(Option<Arc<Parts>>);

#[derive(Clone, Default)]
struct Parts {
    client: Option<Client>,
    cancellation: Option<CancellationToken>,
    budgets: Vec<Budget>,
    #[cfg(feature = "store")]
    journal: Option<Arc<Journal>>,
    #[cfg(feature = "store")]
    batch: Option<Arc<Batch>>,
}

impl Scope {
    /// The scope that this code is running in.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Has calls use this client.
    pub fn with_client(self, client: Client) -> Self {
        self.change(|parts| parts.client = Some(client))
    }

    /// Counts calls against this budget, as well as against any that the scope has already.
    pub fn with_budget(self, budget: &Budget) -> Self {
        if self.budgets().iter().any(|other| other.is(budget)) {
            self
        } else {
            self.change(|parts| parts.budgets.push(budget.clone()))
        }
    }

    /// Awaits `work` in this scope.
    pub fn run<F: IntoFuture>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.wrap(work.into_future())
    }

    /// Calls `work` in this scope.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), work)
    }

    /// A scope whose calls stop when the guard is dropped, for work on threads that can't be dropped themselves.
    #[doc(hidden)]
    pub fn cancellable(self) -> (Self, DropGuard) {
        let token = self.cancellation().map_or_else(CancellationToken::new, CancellationToken::child_token);
        (self.change(|parts| parts.cancellation = Some(token.clone())), token.drop_guard())
    }

    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(token) = self.cancellation() else { return work.await };
        token
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")))
    }

    fn cancellation(&self) -> Option<&CancellationToken> {
        self.0.as_ref()?.cancellation.as_ref()
    }

    pub(crate) fn wrap<F: Future>(&self, work: F) -> Scoped<F> {
        CURRENT.scope(self.clone(), work)
    }

    fn change(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(self.0.get_or_insert_default()));
        self
    }

    pub(crate) fn budgets(&self) -> &[Budget] {
        self.0.as_ref().map_or(&[], |parts| &parts.budgets)
    }

    pub(crate) fn client(&self) -> Option<&Client> {
        self.0.as_ref()?.client.as_ref()
    }
}

/// The current scope, made [durable](Scope::durable).
///
/// ```no_run
/// # async fn example(tickets: Vec<String>) -> thinkfn::Result<()> {
/// let rate = |ticket| thinkfn::call::<u8>("Rate it.").input("ticket", ticket);
/// let ratings = thinkfn::durable("march-inbox")?.run(thinkfn::map(rate, &tickets)).await?;
/// # Ok(()) }
/// ```
#[cfg(feature = "store")]
pub fn durable(name: &str) -> Result<Scope> {
    Scope::current().durable(name)
}

#[cfg(feature = "store")]
impl Scope {
    /// Records each answer in the store under this job's name. When the job is run again, a call that it has an answer
    /// for gets that answer, in whatever order the calls come, and only the rest are asked.
    pub fn durable(self, name: &str) -> Result<Self> {
        self.with_journal(name, false)
    }

    /// [`durable`](Self::durable), after forgetting what the job has recorded.
    pub fn durable_afresh(self, name: &str) -> Result<Self> {
        self.with_journal(name, true)
    }

    /// The same durable job, as a new run of it would find it. A batch's round must be followed by a run that isn't one.
    #[doc(hidden)]
    pub fn rerun(self, is_round: bool) -> Result<Self> {
        let journal = self.journal().map(|journal| journal.reopen(is_round).map(Arc::new)).transpose()?;
        Ok(self.change(|parts| parts.journal = journal))
    }

    fn with_journal(self, name: &str, afresh: bool) -> Result<Self> {
        let journal = Journal::open(&self.enter(Client::current), name, afresh)?;
        Ok(self.change(|parts| parts.journal = Some(Arc::new(journal))))
    }

    /// Has requests wait for this batch, in place of being sent.
    #[doc(hidden)]
    pub fn with_batch(self, batch: &Arc<Batch>) -> Self {
        self.change(|parts| parts.batch = Some(batch.clone()))
    }

    pub(crate) fn journal(&self) -> Option<&Arc<Journal>> {
        self.0.as_ref()?.journal.as_ref()
    }

    pub(crate) fn batch(&self) -> Option<&Arc<Batch>> {
        self.0.as_ref()?.batch.as_ref()
    }
}

pub(crate) type Scoped<F> = tokio::task::futures::TaskLocalFuture<Scope, F>;
