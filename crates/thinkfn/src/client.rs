use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io::Write;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};

use thinkfn_backends::{Backend, PerProcess, built_in, locked};

use crate::settings::Surroundings;
use crate::{Error, ErrorKind, Result, Scope, Settings};

static DEFAULT: LazyLock<RwLock<Client>> = LazyLock::new(RwLock::default);
static WARNED_OF: PerProcess<Mutex<HashSet<String>>> = PerProcess::new(Mutex::default);

/// Settings and back ends for calls. It is cheap to clone; connections are shared by the whole process.
///
/// A call uses the client that it is [given](crate::Call::client), or else that of the [`Scope`] it runs in, or else the
/// [default](Self::make_default).
#[derive(Clone, Default)]
pub struct Client(Arc<Parts>);

type WarningHandler = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone, Default)]
struct Parts {
    settings: Settings,
    surroundings: Surroundings,
    backends: BTreeMap<String, Arc<dyn Backend>>,
    fake: Option<Arc<dyn Backend>>,
    on_warning: Option<WarningHandler>,
}

impl Client {
    #[doc(hidden)]
    pub const RESERVED_NAMES: [&str; 5] = ["anthropic", "openai", "claude-code", "codex", "jev"];

    /// A client with these settings, which takes the rest from the environment and the settings files at each call.
    pub fn new(settings: Settings) -> Self {
        Self::default().with_settings(settings)
    }

    /// The client that a call made here would use.
    pub fn current() -> Self {
        Scope::current()
            .client()
            .cloned()
            .unwrap_or_else(|| DEFAULT.read().unwrap_or_else(PoisonError::into_inner).clone())
    }

    /// Makes this the client for calls that are given no other.
    pub fn make_default(self) {
        *DEFAULT.write().unwrap_or_else(PoisonError::into_inner) = self;
    }

    /// Lays these settings over the client's own.
    pub fn with_settings(self, settings: Settings) -> Self {
        self.change(|parts| {
            // Moving to another back end mustn't take the last one's key along.
            if settings.backend.as_ref().zip(parts.settings.backend.as_ref()).is_some_and(|(new, old)| new != old) {
                (parts.settings.api_key, parts.settings.base_url, parts.settings.model) = (None, None, None);
            }
            parts.settings = settings.or(&parts.settings);
        })
    }

    /// Has the client see only these environment variables, and no settings files.
    pub fn with_environment(self, variables: impl IntoIterator<Item = (impl Into<String>, impl AsRef<str>)>) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        self.change(|parts| parts.surroundings = Surroundings::Given(Arc::new(variables)))
    }

    /// Adds a back end, or replaces one that was added. It takes the place of a built-in one of the same name, so that
    /// a new built-in breaks no program; but it can't be called `anthropic`, `openai`, `claude-code`, `codex` or `jev`.
    pub fn with_backend(self, name: &str, backend: impl Backend + 'static) -> Result<Self> {
        if name.trim().is_empty() || Self::RESERVED_NAMES.contains(&name) {
            return Err(Error::new(ErrorKind::Config, format!("a back end of your own can't be called {name:?}")));
        }
        Ok(self.change(|parts| drop(parts.backends.insert(name.to_owned(), Arc::new(backend)))))
    }

    /// Removes a back end that was added.
    pub fn without_backend(self, name: &str) -> Self {
        self.change(|parts| drop(parts.backends.remove(name)))
    }

    /// Has this back end answer every call, whichever is asked for, with no cache, journal or recordings.
    #[doc(hidden)]
    pub fn with_fake(self, fake: Option<Arc<dyn Backend>>) -> Self {
        self.change(|parts| parts.fake = fake)
    }

    /// Has warnings, such as that the trace can't be written, go to `handler` rather than to standard error.
    pub fn on_warning(self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.change(|parts| parts.on_warning = Some(Arc::new(handler)))
    }

    /// Whether a back end was added under this name.
    pub fn has_own_backend(&self, name: &str) -> bool {
        self.0.backends.contains_key(name)
    }

    /// Whether a back end has this name.
    pub(crate) fn has_backend(&self, name: &str) -> bool {
        self.backend_names().any(|known| known == name)
    }

    /// Fails, naming the choices, unless a back end has this name.
    #[doc(hidden)]
    pub fn require_backend(&self, name: &str) -> Result<()> {
        if self.has_backend(name) { Ok(()) } else { self.backend(name).map(drop) }
    }

    fn change(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn fake(&self) -> Option<&Arc<dyn Backend>> {
        self.0.fake.as_ref()
    }

    pub(crate) fn surroundings(&self) -> &Surroundings {
        &self.0.surroundings
    }

    pub(crate) fn backend_names(&self) -> impl Iterator<Item = &str> {
        self.0.backends.keys().map(String::as_str).chain(built_in().map(|name| -> &str { name }))
    }

    /// A back end that was added.
    pub(crate) fn backend(&self, name: &str) -> Result<Arc<dyn Backend>> {
        self.0.backends.get(name).cloned().ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("there is no back end called {name:?}"))
                .with_hint(format!("choose one of {}", self.backend_names().collect::<Vec<_>>().join(", ")))
        })
    }

    /// Warns, once for each subject in the life of the process.
    pub(crate) fn warn(&self, subject: &str, problem: &dyn fmt::Display) {
        if !locked(WARNED_OF.get()).insert(subject.to_owned()) {
            return;
        }
        let warning = format!("{subject}: {problem}");
        match &self.0.on_warning {
            Some(handler) => handler(&warning),
            None => drop(writeln!(std::io::stderr(), "warning: {warning}")),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self.settings().shown()).finish()
    }
}
