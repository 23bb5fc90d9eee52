//! A run's journal: a line of JSON for each entry, which any process may add to.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use thinkfn::dynamic::locked;
use thinkfn::{Error, ErrorKind, Result};

use crate::files::{self, at};
use crate::news::News;
use crate::state::{Entry, State};

pub(crate) const FORMAT_VERSION: u32 = 1;

pub(crate) struct Journal {
    path: PathBuf,
    reader: Mutex<Reader>,
}

struct Reader {
    file: File,
    /// Where the last whole line ends.
    offset: u64,
    state: State,
}

impl Journal {
    pub(crate) fn create(path: &Path, entries: &[Entry]) -> Result<()> {
        files::replace(path, &lines(entries).map_err(at(path))?)
    }

    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().read(true).append(true).open(&path).map_err(at(&path))?;
        let journal = Self { path, reader: Mutex::new(Reader { file, offset: 0, state: State::default() }) };
        journal.refresh()?;
        match journal.look(|state| state.plannings) {
            0 => Err(at(&journal.path)("it is empty")),
            _ => Ok(journal),
        }
    }

    /// Reads what other processes have added.
    pub(crate) fn refresh(&self) -> Result<()> {
        self.reader().catch_up().map(drop).map_err(at(&self.path))
    }

    pub(crate) fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.reader().state)
    }

    /// Adds the entries that `decide` gives. Nothing else is added between its seeing the state and that.
    pub(crate) fn change<Entries: IntoIterator<Item = Entry>>(
        &self,
        decide: impl FnOnce(&State) -> Result<Entries>,
    ) -> Result<()> {
        let mut reader = self.reader();
        reader.file.lock().map_err(at(&self.path))?;
        let change = || {
            let is_torn = reader.catch_up().map_err(at(&self.path))?;
            if reader.state.phase.is_over() {
                return Err(Error::new(ErrorKind::Cancelled, format!("the run has been {}", reader.state.phase)));
            }
            let entries = Vec::from_iter(decide(&reader.state)?);
            let (news, phase) = (News::of(&entries), reader.state.phase);
            reader.append(entries, is_torn).map_err(at(&self.path))?;
            news.into_iter()
                .for_each(|news| news.tell(&files::name_of(&self.path.with_file_name("")), &reader.state, phase));
            Ok(())
        };
        let changed = { change }();
        reader.file.unlock().map_err(at(&self.path)).and(changed)
    }

    pub(crate) fn add(&self, entry: Entry) -> Result<()> {
        self.change(|_| Ok([entry]))
    }

    fn reader(&self) -> MutexGuard<'_, Reader> {
        locked(&self.reader)
    }
}

impl Reader {
    /// Returns whether part of a line follows: one that is being written, or whose writer died.
    fn catch_up(&mut self) -> io::Result<bool> {
        let mut added = Vec::new();
        self.file.seek(SeekFrom::Start(self.offset))?;
        self.file.read_to_end(&mut added)?;
        for line in added.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            match serde_json::from_slice(line)? {
                Entry::Created { format, .. } if format > FORMAT_VERSION => {
                    return Err(io::Error::other("a newer thinkfn wrote it"));
                }
                entry => self.state.apply(entry),
            }
            self.offset += line.len() as u64;
        }
        Ok(added.last().is_some_and(|last| *last != b'\n'))
    }

    fn append(&mut self, entries: Vec<Entry>, is_torn: bool) -> io::Result<()> {
        if is_torn {
            self.file.set_len(self.offset)?;
        }
        let text = lines(&entries)?;
        self.file.write_all(text.as_bytes())?;
        self.offset += text.len() as u64;
        entries.into_iter().for_each(|entry| self.state.apply(entry));
        Ok(())
    }
}

fn lines(entries: &[Entry]) -> io::Result<String> {
    entries.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n")).collect()
}
