//! Recorded answers: one JSON file for each call, named by its key, as thunc writes them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use thinkfn_backends::Question;
use thinkfn_core::json::Value;
use thinkfn_core::{Framing, prompt, recording};

use crate::memory::Kept;
use crate::settings::Resolved;
use crate::{Error, ErrorKind, Record, Result};

/// One call's place among the recordings.
pub(crate) struct Recording<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) mode: Record,
    key: String,
    name: &'a str,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Entry {
    time: String,
    pub(crate) key: String,
    pub(crate) function: Option<String>,
    pub(crate) module: Option<String>,
    backend: Option<String>,
    model: Option<String>,
    /// Only for people who read the file.
    request: String,
    answer: Option<String>,
}

impl Entry {
    pub(crate) fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }
}

impl<'a> Recording<'a> {
    pub(crate) fn of(settings: &'a Resolved<'a>, question: &'a Question) -> Result<Option<Self>> {
        let mode = settings.get(|settings| &settings.record).copied().unwrap_or(Record::Nothing);
        let Some(folder) = settings.get(|settings| &settings.recordings) else {
            let nowhere =
                || Error::new(ErrorKind::Config, "answers are to be recorded, but there is no folder for them");
            return if mode == Record::Nothing { Ok(None) } else { Err(nowhere().with_hint("set THINKFN_RECORDINGS")) };
        };
        let inputs = match &question.context {
            Some(front_end) => front_end.inputs_as_recorded()?,
            None => Value::Object(question.inputs.clone()),
        };
        let name = question.name.as_deref();
        let key = recording::key(name, settings.opening(), &question.instructions, inputs, &question.shape);
        Ok(Some(Self { folder, mode, key, name: name.unwrap_or("this call") }))
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.key))
    }

    pub(crate) fn read(&self) -> Option<Kept> {
        let entry = Entry::read(&self.path())?;
        Some(Kept { text: entry.answer?, framing: Framing::default(), model: entry.model })
    }

    pub(crate) fn write(&self, kept: &Kept, backend: Option<&str>, question: &Question) -> io::Result<()> {
        let entry = Entry {
            time: format!("{:.0}", jiff::Timestamp::now()),
            key: self.key.clone(),
            function: question.name.as_deref().map(str::to_owned),
            module: question.module.as_deref().map(str::to_owned),
            backend: backend.map(str::to_owned),
            model: kept.model.clone(),
            request: prompt::request(
                &question.instructions,
                &question.inputs,
                &question.shape,
                Framing::default(),
                None,
            ),
            answer: Some(kept.text.clone()),
        };
        std::fs::create_dir_all(self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
        file.write_all((serde_json::to_string_pretty(&entry)? + "\n").as_bytes())?;
        Ok(file.persist(self.path()).map(drop)?)
    }

    /// The error for a call whose recording is absent, or is `stale` for the given reason.
    pub(crate) fn lacking(&self, stale: Option<Error>) -> Error {
        let (name, folder) = (self.name, self.folder.display());
        let message = match stale {
            Some(problem) => {
                format!("the answer recorded for {name} in {folder} no longer fits: {}", problem.message())
            }
            None => format!("{folder} has no recorded answer for {name}, and no model is asked while replaying"),
        };
        Error::new(ErrorKind::NotRecorded, message).with_hint("run it once with THINKFN_RECORD=missing")
    }
}
