//! The answers that one call may already have, and where its own is to be kept: recordings, a durable job's journal, and
//! the cache. Whatever is recalled is checked again.

use thinkfn_backends::Question;
use thinkfn_core::Framing;
use thinkfn_core::json::Value;
use thinkfn_core::recording::Subject;

use crate::recordings::{Entry, Recording};
use crate::settings::{Resolved, Route};
#[cfg(feature = "store")]
use crate::store::Stored;
use crate::{Error, ErrorKind, Record, Result, Scope, Source};

/// An answer as it is kept: a reply as it came, or else free text as it is and any other value as compact JSON.
pub(crate) struct Kept {
    pub(crate) text: String,
    pub(crate) framing: Framing,
    pub(crate) model: Option<String>,
}

pub(crate) type Receipt = Box<dyn Fn(&Kept) + Send + Sync>;

pub(crate) struct Recalled<Checked> {
    pub(crate) checked: Checked,
    pub(crate) model: Option<String>,
}

impl Kept {
    /// The inner error says why the answer no longer fits; the outer one ends the call.
    pub(crate) fn check<Checked>(
        self,
        check: impl Fn(&str, Framing) -> Result<Checked>,
    ) -> Result<Result<Recalled<Checked>>> {
        match check(&self.text, self.framing) {
            Err(error) if error.kind() != ErrorKind::InvalidReply => Err(error),
            checked => Ok(checked.map(|checked| Recalled { checked, model: self.model })),
        }
    }
}

pub(crate) struct Memory<'a> {
    question: &'a Question,
    recording: Option<Recording<'a>>,
    is_cached: bool,
    #[cfg(feature = "store")]
    stored: Stored<'a>,
}

impl<'a> Memory<'a> {
    #[cfg_attr(not(feature = "store"), expect(unused_variables, reason = "only the journal is in the scope"))]
    pub(crate) fn new(settings: &'a Resolved<'a>, question: &'a Question, scope: &'a Scope) -> Result<Self> {
        // A fake's answers must neither be kept nor be hidden by ones that were.
        let is_real = settings.client.fake().is_none();
        let is_cached = is_real && settings.get(|settings| &settings.cache) == Some(&true);
        if is_cached && cfg!(not(feature = "store")) {
            return Err(Error::new(ErrorKind::Config, "the cache needs thinkfn's `store` feature"));
        }
        Ok(Self {
            question,
            recording: if is_real {
                Recording::of(settings, question, Subject::Call(question.name.as_deref()))?
            } else {
                None
            },
            is_cached,
            #[cfg(feature = "store")]
            stored: Stored::new(settings, question, scope.journal().filter(|_| is_real), is_cached),
        })
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.is_cached
    }

    /// The recorded answer. It comes before any back end is looked for, since replaying needs none.
    pub(crate) fn replay<Checked>(
        &self,
        check: impl Fn(&str, Framing) -> Result<Checked>,
    ) -> Result<Option<Recalled<Checked>>> {
        let Some(recording) = self.recording.as_ref().filter(|recording| recording.mode != Record::All) else {
            return Ok(None);
        };
        match recording.read().map(|kept| kept.check(check)).transpose()? {
            Some(Ok(recalled)) => Ok(Some(recalled)),
            _ if recording.mode == Record::Missing => Ok(None),
            stale => Err(recording.lacking(stale.and_then(Result::err))),
        }
    }

    #[cfg_attr(not(feature = "store"), expect(unused_variables, reason = "there is nowhere to look"))]
    pub(crate) fn recall<Checked>(
        &mut self,
        routes: &[Route],
        check: impl Fn(&str, Framing) -> Result<Checked>,
    ) -> Result<Option<(Recalled<Checked>, Source)>> {
        #[cfg(feature = "store")]
        return self.stored.recall(routes, check);
        #[cfg(not(feature = "store"))]
        Ok(None)
    }

    /// What records a reply in the durable job the moment it arrives, whether or not its caller is still there.
    pub(crate) fn receipt(&self) -> Option<Receipt> {
        #[cfg(feature = "store")]
        return self.stored.receipt();
        #[cfg(not(feature = "store"))]
        None
    }

    /// Nothing here fails the call, whose answer has been paid for.
    #[cfg_attr(not(feature = "store"), expect(unused_variables, reason = "only the store minds the source"))]
    pub(crate) fn keep(
        &self,
        value: &Value,
        source: Source,
        is_journalled: bool,
        backend: Option<&str>,
        model: Option<&str>,
    ) {
        let kept = || Kept {
            text: if self.question.shape.is_text() { value.to_text().into_owned() } else { value.to_json() },
            framing: Framing::default(),
            model: model.map(str::to_owned),
        };
        #[cfg(feature = "store")]
        self.stored.keep(kept, source, is_journalled);
        if let Some(recording) = &self.recording {
            recording.save(Entry { answer: Some(kept().text), ..Entry::default() }, backend, model);
        }
    }
}
