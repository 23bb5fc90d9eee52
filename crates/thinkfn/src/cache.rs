//! Looking at the cache, and clearing it. A folder of recordings can be listed and cleared in the same way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::recordings::Entry;
use crate::settings::Resolved;
use crate::store::{self, Store};
use crate::testing::is_called;
use crate::{Client, Error, ErrorKind, Result, Settings};

/// The answers that are kept for one function.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// The function; none for calls with no name.
    pub function: Option<String>,
    /// Its module.
    pub module: Option<String>,
    /// How many answers there are.
    pub entries: u64,
    /// Their size.
    pub bytes: u64,
    /// When the latest was saved.
    pub newest: SystemTime,
}

/// Some of a client's cache: at first all of it.
#[derive(Clone, Debug)]
pub struct Selection {
    folder: PathBuf,
    functions: Vec<String>,
    older_than: Duration,
}

/// Selects all of this client's cache.
///
/// ```no_run
/// let month = std::time::Duration::from_secs(30 * 24 * 3600);
/// let removed = thinkfn::cache::of(&thinkfn::Client::current())?.function("urgency").older_than(month).clear()?;
/// # Ok::<(), thinkfn::Error>(())
/// ```
pub fn of(client: &Client) -> Result<Selection> {
    let folder = Resolved::new(client, &Settings::new())?.state_folder();
    Ok(Selection { folder, functions: Vec::new(), older_than: Duration::ZERO })
}

impl Selection {
    /// Only this function's answers, and those of any others that are named. The name may have its class or module.
    pub fn function(mut self, name: impl Into<String>) -> Self {
        self.functions.push(name.into());
        self
    }

    /// Only answers that were saved at least this long ago.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: age, ..self }
    }

    /// The folder that the cache is in.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What is selected, by function: named ones in order, then calls with no name.
    pub fn groups(&self) -> Result<Vec<Group>> {
        self.visit(false)
    }

    /// Removes what is selected, and says what that was.
    pub fn clear(&self) -> Result<Vec<Group>> {
        self.visit(true)
    }

    fn visit(&self, removing: bool) -> Result<Vec<Group>> {
        let (store, saved_by) = (Store::in_folder(self.folder.clone()), store::now() - self.older_than.as_secs_f64());
        let stored = store::cache::groups(&store, saved_by)?.into_iter().map(|group| (group, None));
        let mut groups = BTreeMap::new();
        for (found, file) in stored.chain(self.recordings()).filter(|(found, _)| self.selects(found)) {
            match file {
                _ if !removing => {}
                None => store::cache::remove(&store, &found, saved_by)?,
                Some(file) => std::fs::remove_file(&file).map_err(|error| {
                    Error::new(ErrorKind::Store, format!("couldn't remove {}: {error}", file.display()))
                })?,
            }
            let key = (found.function.is_none(), found.module.clone(), found.function.clone());
            let group = groups.entry(key).or_insert(Group { entries: 0, bytes: 0, ..found.clone() });
            (group.entries, group.bytes) = (group.entries + found.entries, group.bytes + found.bytes);
            group.newest = group.newest.max(found.newest);
        }
        Ok(groups.into_values().collect())
    }

    fn selects(&self, group: &Group) -> bool {
        let is_named = |name: &String| {
            group.function.as_ref().is_some_and(|function| is_called(name, group.module.as_deref(), function))
        };
        self.functions.is_empty() || self.functions.iter().any(is_named)
    }

    /// Only files that are named by the key inside them, so that nothing else in the folder is ever removed.
    fn recordings(&self) -> impl Iterator<Item = (Group, Option<PathBuf>)> {
        std::fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(|file| {
            let (path, about) = (file.path(), file.metadata().ok()?);
            let newest =
                about.modified().ok().filter(|saved| saved.elapsed().unwrap_or_default() >= self.older_than)?;
            let key = path.file_name()?.to_str()?.strip_suffix(".json").filter(|key| key.len() == 64)?;
            let Entry { function, module, .. } = Entry::read(&path).filter(|entry| entry.key == key)?;
            Some((Group { function, module, entries: 1, bytes: about.len(), newest }, Some(path)))
        })
    }
}
