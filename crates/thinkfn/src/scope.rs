use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Client, Error, ErrorKind, Result};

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
pub struct Scope(Option<Arc<Parts>>);

#[derive(Clone, Default)]
struct Parts {
    client: Option<Client>,
    cancellation: Option<CancellationToken>,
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

    pub(crate) fn client(&self) -> Option<&Client> {
        self.0.as_ref()?.client.as_ref()
    }
}

pub(crate) type Scoped<F> = tokio::task::futures::TaskLocalFuture<Scope, F>;
