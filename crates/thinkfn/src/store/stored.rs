//! One call's entries in the journal and the cache.

use std::sync::Arc;
use std::time::Duration;

use thinkfn_backends::Question;
use thinkfn_core::Framing;
use thinkfn_core::text::digest;

use super::{Journal, Key, Store, cache};
use crate::memory::{Kept, Recalled, Receipt};
use crate::settings::{Resolved, Route};
use crate::{Error, ErrorKind, Result, Source};

pub(crate) struct Stored<'a> {
    settings: &'a Resolved<'a>,
    question: &'a Question,
    journal: Option<&'a Arc<Journal>>,
    cache: Option<Store>,
    journal_key: Key,
    cache_key: Key,
}

impl<'a> Stored<'a> {
    pub(crate) fn new(
        settings: &'a Resolved<'a>,
        question: &'a Question,
        journal: Option<&'a Arc<Journal>>,
        is_cached: bool,
    ) -> Self {
        let cache = is_cached.then(|| Store::in_folder(settings.state_folder()));
        Self { settings, question, journal, cache, journal_key: Key::default(), cache_key: Key::default() }
    }

    pub(crate) fn recall<Checked>(
        &mut self,
        routes: &[Route],
        check: impl Fn(&str, Framing) -> Result<Checked>,
    ) -> Result<Option<(Recalled<Checked>, Source)>> {
        if self.journal.is_none() && self.cache.is_none() {
            return Ok(None);
        }
        self.journal_key = self.key(routes);
        if let Some(journal) = self.journal {
            while let Some(kept) = journal.claim(&self.journal_key)? {
                if let Ok(recalled) = kept.check(&check)? {
                    return Ok(Some((recalled, Source::Journal)));
                }
            }
            journal.require_working()?;
        }
        let Some(store) = &self.cache else { return Ok(None) };
        // Another server may give the same name to another model. A job, though, may be resumed through a new address.
        let addresses = routes.iter().map(|route| route.backend.address().as_bytes());
        self.cache_key = shortened(digest(addresses.chain([&self.journal_key[..]])));
        let kept = match cache::get(store, &self.cache_key, self.ttl()) {
            Err(error) if error.kind() == ErrorKind::Store => {
                self.warn_of(&error);
                None
            }
            kept => kept?,
        };
        Ok(kept
            .map(|kept| kept.check(check))
            .transpose()?
            .and_then(Result::ok)
            .map(|recalled| (recalled, Source::Cache)))
    }

    pub(crate) fn receipt(&self) -> Option<Receipt> {
        let (journal, key) = (self.journal?.clone(), self.journal_key);
        Some(Box::new(move |kept| journal.append(&key, kept)))
    }

    pub(crate) fn keep(&self, kept: impl Fn() -> Kept, source: Source, is_journalled: bool) {
        if let Some(journal) = self.journal.filter(|_| !is_journalled && source != Source::Journal) {
            journal.append(&self.journal_key, &kept());
        }
        if let Some(store) = self.cache.as_ref().filter(|_| source == Source::Model)
            && let Err(error) = cache::put(store, &self.cache_key, self.question, &kept(), self.ttl())
        {
            self.warn_of(&error);
        }
    }

    /// What the program asked and whom, but not our own wording, so that stored answers outlive a change to it. Limits
    /// such as `max_tokens` are left out too: raising one for the calls that failed must not lose the others' answers.
    fn key(&self, routes: &[Route]) -> Key {
        let Question { name, instructions, inputs, shape, .. } = self.question;
        let mut manner = self.settings.get(|settings| &settings.effort).map(ToString::to_string).unwrap_or_default();
        manner.extend(self.settings.get(|settings| &settings.temperature).map(ToString::to_string));
        let counts = [routes.len() as u64, inputs.len() as u64].map(u64::to_le_bytes);
        let texts: Vec<_> = inputs.iter().map(|(_, value)| value.to_text()).collect();
        let parts =
            [name.as_deref().unwrap_or_default(), instructions, self.settings.opening().unwrap_or_default(), &manner]
                .into_iter()
                .chain(routes.iter().flat_map(|route| [&*route.name, route.model.as_deref().unwrap_or_default()]))
                .chain(inputs.iter().zip(&texts).flat_map(|((name, _), text)| [name, &**text]));
        shortened(digest([counts.as_flattened(), shape.fingerprint()].into_iter().chain(parts.map(str::as_bytes))))
    }

    fn ttl(&self) -> Option<Duration> {
        self.settings.get(|settings| &settings.cache_ttl).copied()
    }

    fn warn_of(&self, error: &Error) {
        let subject = format!("carrying on without the cache in {}", self.settings.state_folder().display());
        self.settings.client.warn(&subject, error);
    }
}

fn shortened(digest: [u8; 32]) -> Key {
    std::array::from_fn(|at| digest[at])
}
