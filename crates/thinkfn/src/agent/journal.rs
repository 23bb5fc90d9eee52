//! A run's journal. A change is an intent and then a receipt; resuming is giving the engine the same events again.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use thinkfn_backends::locked;
use thinkfn_core::agent::Event;
use thinkfn_workspace::Acted;

use super::State;
use crate::store::Store;
use crate::store::runs::{self, Row};
use crate::{Error, ErrorKind, Result, Usage};

/// These are stored, as JSON.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    /// What the model or a check said, and what getting it used.
    Event(Event, Usage),
    /// A digest of all that the model's next turns are tied to: which model it is, its system prompt and its limits.
    Speaker(String),
    /// A change is about to be made. The text says which, for a person.
    Intent(String, Intent),
    /// A person has said that the last intent is to be carried out again.
    Retry,
    /// What came of the action at this position, among those that the engine asked for together.
    Receipt(usize, Box<Acted>),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Intent {
    Workspace(thinkfn_workspace::Intent),
    /// This note is about to be added to the memory.
    Note(String),
    /// One of the program's own tools is about to be called.
    Tool,
}

/// What earlier processes did about the actions that the engine now asks for.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) receipts: Vec<Option<Acted>>,
    /// The last intent, if it has no receipt.
    pub(super) unsettled: Option<(String, Intent)>,
    /// Whether there was any intent, which shows that the action had been approved.
    pub(super) was_begun: bool,
}

/// The default one keeps nothing, for a fake model or a recording.
#[derive(Default)]
pub(super) struct Journal {
    place: Option<(Store, i64)>,
    /// The entries of earlier processes that the engine hasn't been given yet.
    earlier: Mutex<VecDeque<Entry>>,
    speaker: Mutex<Option<String>>,
    step: AtomicU32,
}

impl Entry {
    pub(super) fn read(store: &Store, text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| store.failed(&format!("a run's journal is damaged ({error})")))
    }
}

impl Journal {
    pub(super) fn open(store: &Store, run: &Row) -> Result<Self> {
        let earlier =
            runs::entries(store, run.number)?.iter().map(|entry| Entry::read(store, entry)).collect::<Result<_>>()?;
        Ok(Self { earlier: Mutex::new(earlier), ..Self::at_end(store, run) })
    }

    pub(super) fn at_end(store: &Store, run: &Row) -> Self {
        Self { place: Some((store.clone(), run.number)), step: run.steps.into(), ..Self::default() }
    }

    /// Whether there are entries yet to be replayed.
    pub(super) fn is_replaying(&self) -> bool {
        !self.earlier().is_empty()
    }

    /// The model's next recorded turn, or whatever stood in for one.
    pub(super) fn next_turn(&self) -> Result<Option<(Event, Usage)>> {
        loop {
            match self.earlier().pop_front() {
                Some(Entry::Speaker(speaker)) => *self.speaker() = Some(speaker),
                Some(Entry::Event(event, usage)) if !matches!(event, Event::Checked(_)) => {
                    return Ok(Some((event, usage)));
                }
                Some(_) => return Err(out_of_step()),
                None => return Ok(None),
            }
        }
    }

    /// A check's recorded objection. An answer that passed is checked again, so it has no entry.
    pub(super) fn next_objection(&self) -> Option<Event> {
        match self.earlier().pop_front_if(|entry| matches!(entry, Entry::Event(Event::Checked(_), _))) {
            Some(Entry::Event(event, _)) => Some(event),
            _ => None,
        }
    }

    pub(super) fn progress(&self, actions: usize) -> Result<Progress> {
        let mut progress = Progress { receipts: vec![None; actions], ..Progress::default() };
        while progress.receipts.iter().any(Option::is_none) {
            match self.earlier().pop_front() {
                Some(Entry::Intent(what, intent)) => {
                    (progress.unsettled, progress.was_begun) = (Some((what, intent)), true)
                }
                Some(Entry::Retry) => progress.unsettled = None,
                Some(Entry::Receipt(position, acted)) => {
                    *progress.receipts.get_mut(position).ok_or_else(out_of_step)? = Some(*acted);
                    progress.unsettled = None;
                }
                Some(Entry::Event(..) | Entry::Speaker(_)) => return Err(out_of_step()),
                None => break,
            }
        }
        Ok(progress)
    }

    /// Whether the turns so far were another speaker's.
    pub(super) fn is_other_speaker(&self, speaker: &str) -> bool {
        self.speaker().as_ref().is_some_and(|last| last != speaker)
    }

    pub(super) fn set_speaker(&self, speaker: String) -> Result<()> {
        let is_new = self.speaker().replace(speaker.clone()).as_ref() != Some(&speaker);
        if is_new { self.append(&Entry::Speaker(speaker)) } else { Ok(()) }
    }

    pub(super) fn append(&self, entry: &Entry) -> Result<()> {
        let Some((store, run)) = &self.place else { return Ok(()) };
        let replies = u32::from(matches!(entry, Entry::Event(Event::Replied(_), _)));
        let step = self.step.fetch_add(replies, Ordering::Relaxed) + replies;
        let text = serde_json::to_string(entry).map_err(|error| store.failed(&error))?;
        runs::append(store, *run, step, &text, matches!(entry, Entry::Intent(..)))
    }

    pub(super) fn set_state(&self, state: State, detail: Option<&str>) -> Result<()> {
        self.place.iter().try_for_each(|(store, run)| runs::set_state(store, *run, state.name(), detail))
    }

    fn earlier(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        locked(&self.earlier)
    }

    fn speaker(&self) -> MutexGuard<'_, Option<String>> {
        locked(&self.speaker)
    }
}

fn out_of_step() -> Error {
    Error::new(ErrorKind::Config, "its journal doesn't fit what it would do now")
        .with_hint("resume it with the program as it was, or start it afresh under another name")
}
