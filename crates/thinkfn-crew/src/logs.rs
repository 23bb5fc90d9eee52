//! A run's logs, for a person to read.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use thinkfn::Result;
use thinkfn::dynamic::text::abridge;

use crate::Run;
use crate::files::{self, at};
use crate::job::{Job, Life, TICK};
use crate::printed::{MAX_LINE_BYTES, readable};

const TAIL_BYTES: u64 = 64 << 10;

pub(crate) fn last_lines(job: &Job, count: usize) -> String {
    let tail = files::tail(&job.log(), 0, TAIL_BYTES);
    let lines = tail.lines().rev().filter_map(readable).filter(|line| !line.trim().is_empty()).take(count);
    let mut lines: Vec<_> = lines.map(|line| abridge(&line, 300).into_owned()).collect();
    lines.reverse();
    lines.join("\n")
}

impl Run<'_> {
    /// Gives `print` each line of the logs of one task, of `plan` or `checks`, or of all. With `follow`, it goes on as they
    /// grow, until there is nothing left to wait for or `print` returns false.
    pub fn logs(&self, owner: Option<&str>, follow: bool, mut print: impl FnMut(&str) -> bool) -> Result<()> {
        let is_task = |id| self.journal.look(|state| state.find(id).is_some());
        let folder = match owner {
            Some(id) if is_task(id) => Some(self.jobs().join(id)),
            Some(role @ ("plan" | "checks")) => Some(self.jobs().join(format!("_{role}"))),
            Some(id) => return Err(self.no_task(id)),
            None => None,
        };
        let (mut offsets, mut last) = (std::collections::HashMap::new(), PathBuf::new());
        loop {
            self.journal.refresh()?;
            let is_awaited = self.is_watched()
                && self.journal.look(|state| match owner.and_then(|id| state.find(id)) {
                    Some(work) => work.progress.stage.is_under_way() || work.progress.stage == crate::Stage::Pending,
                    None => true,
                });
            let jobs: Vec<_> = folder
                .as_ref()
                .map_or_else(|| Job::all_of_run(&self.jobs()).collect(), |one| Job::all_in(one).collect());
            let goes_on = follow && (is_awaited || jobs.iter().any(|job| matches!(job.life(), Life::Alive)));
            for job in jobs {
                let offset: &mut u64 = offsets.entry(job.folder.clone()).or_default();
                let Ok(mut log) = File::open(job.log()) else { continue };
                log.seek(SeekFrom::Start(*offset)).map_err(at(&job.folder))?;
                let (mut log, mut line) = (BufReader::new(log), Vec::new());
                while let Ok(length @ 1..) = log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                    if goes_on && !line.ends_with(b"\n") && (length as u64) < MAX_LINE_BYTES {
                        break;
                    }
                    let name = job.folder.strip_prefix(self.jobs()).unwrap_or(&job.folder).display().to_string();
                    let heading = (last != job.folder).then(|| format!("== {}", name.trim_start_matches('_')));
                    let text = readable(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']));
                    if !heading.iter().chain(&text).all(|text| print(text)) {
                        return Ok(());
                    }
                    last.clone_from(&job.folder);
                    *offset += length as u64;
                    line.clear();
                }
            }
            if !goes_on {
                return Ok(());
            }
            std::thread::sleep(TICK);
        }
    }
}
