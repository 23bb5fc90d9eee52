//! `list`, breadth first, so that one large folder can't crowd out the others.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use thinkfn_core::rules::Reserved;
use thinkfn_core::text::count;

use super::{Call, FULL_RESULT_BYTES, Refusal, some_of};
use crate::place::Purpose;
use crate::tree::{Entry, Listing};

const MAX_ENTRIES: usize = 300;

impl Call<'_> {
    pub(crate) fn list(&self) -> Result<String, Refusal> {
        let (workspace, place) = (self.workspace, self.place("path", Purpose::Enter)?);
        if place.absolute.is_file() {
            return Ok(place.name);
        }
        let name = |path: &Path| workspace.inside(path).display().to_string();
        let mut waiting = VecDeque::from([(place.absolute.clone(), workspace.ignores_around(&place.absolute))]);
        let (mut lines, mut bytes) = (BTreeMap::<PathBuf, String>::new(), 0);
        let (mut ignored, mut footers) = (Vec::new(), Vec::new());
        while let Some((folder, outer)) = waiting.pop_front().filter(|_| !workspace.is_stopped()) {
            let is_top = folder == place.absolute;
            let listing = match Listing::read(&folder, &outer) {
                Err(error) if is_top => return Err(place.failed(error)),
                Err(_) => continue,
                Ok(listing) => listing,
            };
            let (hidden, mut shown): (Vec<_>, Vec<_>) =
                listing.entries.into_iter().filter(|entry| self.may_list(entry)).partition(|entry| entry.is_ignored);
            ignored.extend(hidden.iter().filter(|entry| entry.kind.is_dir()).map(|entry| name(&entry.path) + "/"));
            let size = |entry: &Entry| workspace.inside(&entry.path).as_os_str().len() + 16;
            let mut sizes =
                shown.iter().scan(bytes, |total, entry| Some(*total + size(entry)).inspect(|sum| *total = *sum));
            let fitting = sizes.position(|total| total > FULL_RESULT_BYTES).unwrap_or(usize::MAX);
            let room = fitting.min(MAX_ENTRIES - lines.len());
            if shown.len() > room && !is_top {
                let held = count(shown.len() as u64, "entry", "entries");
                lines.entry(folder).and_modify(|line| *line += &format!(" ({held})"));
                continue;
            } else if shown.len() > room {
                footers
                    .push(format!("({} more here; search with a glob and files_only to find one)", shown.len() - room));
                shown.sort_by_key(|entry| !entry.kind.is_dir());
                shown.truncate(room);
            }
            for entry in shown {
                bytes += size(&entry);
                lines.insert(entry.path.clone(), name(&entry.path) + if entry.kind.is_dir() { "/" } else { "" });
                waiting.extend(entry.kind.is_dir().then(|| (entry.path, listing.ignores.clone())));
            }
        }
        footers.extend(lines.is_empty().then(|| "(no files)".to_owned()));
        footers.extend((!ignored.is_empty()).then(|| format!("(ignored, so not listed: {})", some_of(ignored))));
        Ok(lines.into_values().chain(footers).collect::<Vec<_>>().join("\n"))
    }

    fn may_list(&self, entry: &Entry) -> bool {
        let workspace = self.workspace;
        match entry.kind.is_symlink() {
            true => {
                Reserved::name(entry.name()).is_none() && workspace.place(&entry.path, Purpose::Enter, false).is_ok()
            }
            false => workspace.may_show(&entry.path, entry.kind.is_dir()),
        }
    }
}
