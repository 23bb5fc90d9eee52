//! Recorded answers: one JSON file for each call, named by its key, as thunc writes them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn_backends::Question;
use thinkfn_core::json::Value;
use thinkfn_core::recording::Subject;
use thinkfn_core::{Framing, prompt, recording};

use crate::memory::Kept;
use crate::settings::Resolved;
use crate::{Client, Error, ErrorKind, Record, Result};

/// One call's place among the recordings.
pub(crate) struct Recording<'a> {
    folder: &'a Path,
    pub(crate) mode: Record,
    key: String,
    question: &'a Question,
    client: &'a Client,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) time: String,
    pub(crate) key: String,
    pub(crate) function: Option<String>,
    pub(crate) module: Option<String>,
    pub(crate) backend: Option<String>,
    pub(crate) model: Option<String>,
    /// Only for people who read the file.
    pub(crate) request: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<String>,
    /// An agent's run has these in place of an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replies: Option<Box<RawValue>>,
}

impl Entry {
    pub(crate) fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }
}

impl<'a> Recording<'a> {
    pub(crate) fn of(settings: &'a Resolved<'a>, question: &'a Question, subject: Subject<'_>) -> Result<Option<Self>> {
        let mode = settings.get(|settings| &settings.record).copied().unwrap_or(Record::Nothing);
        let Some(folder) = settings.path(|settings| &settings.recordings) else {
            let nowhere =
                || Error::new(ErrorKind::Config, "answers are to be recorded, but there is no folder for them");
            return if mode == Record::Nothing { Ok(None) } else { Err(nowhere().with_hint("set THINKFN_RECORDINGS")) };
        };
        let inputs = match &question.context {
            Some(front_end) => front_end.inputs_as_recorded()?,
            None => Value::object(question.inputs.clone()),
        };
        let key = recording::key(subject, settings.opening(), &question.instructions, inputs, &question.shape);
        Ok(Some(Self { folder, mode, key, question, client: settings.client }))
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.key))
    }

    pub(crate) fn read(&self) -> Option<Kept> {
        let entry = Entry::read(&self.path())?;
        Some(Kept { text: entry.answer?, framing: Framing::default(), model: entry.model })
    }

    #[cfg(feature = "agents")]
    pub(crate) fn replies(&self) -> Option<Box<RawValue>> {
        Entry::read(&self.path())?.replies
    }

    /// Saves an entry that has its answer or its replies. A failure doesn't fail the call, which has been paid for.
    pub(crate) fn save(&self, entry: Entry, backend: Option<&str>, model: Option<&str>) {
        let Question { name, module, instructions, inputs, shape, .. } = self.question;
        let entry = Entry {
            time: format!("{:.0}", jiff::Timestamp::now()),
            key: self.key.clone(),
            function: name.as_deref().map(str::to_owned),
            module: module.as_deref().map(str::to_owned),
            backend: backend.map(str::to_owned),
            model: model.map(str::to_owned),
            request: prompt::request(instructions, inputs, shape, Framing::default(), None),
            ..entry
        };
        if let Err(error) = self.write(&entry) {
            self.client.warn(&format!("couldn't save a recording in {}", self.folder.display()), &error);
        }
    }

    fn write(&self, entry: &Entry) -> io::Result<()> {
        std::fs::create_dir_all(self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
        file.write_all((serde_json::to_string_pretty(entry)? + "\n").as_bytes())?;
        Ok(file.persist(self.path()).map(drop)?)
    }

    /// The error for a call whose recording is absent, or is `stale` for the given reason.
    pub(crate) fn lacking(&self, stale: Option<Error>) -> Error {
        let (name, folder) = (self.question.name.as_deref().unwrap_or("this call"), self.folder.display());
        let message = match stale {
            Some(problem) => {
                format!("the answer recorded for {name} in {folder} no longer fits: {}", problem.message())
            }
            None => format!("{folder} has no recorded answer for {name}, and no model is asked while replaying"),
        };
        Error::new(ErrorKind::NotRecorded, message).with_hint("run it once with THINKFN_RECORD=missing")
    }
}
