//! `search`. It gives the first matches in order of path, however the threads raced, and stops once it has them.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use globset::{GlobBuilder, GlobMatcher};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use thinkfn_core::json::Value;
use thinkfn_core::rules::Reserved;
use thinkfn_core::text::count;

use super::pattern::Pattern;
use super::{Call, FULL_RESULT_BYTES, Refusal, some_of};
use crate::place::Purpose;
use crate::text::Text;
use crate::tree::{Ignores, Listing, in_parallel};
use crate::{Workspace, files, locked};

const MAX_MATCHES: usize = 100;
const EXCERPT_BYTES: usize = 300;
/// A line is searched whole, so this bounds the memory of each thread.
const MAX_LINE_BYTES: usize = 16 << 20;
const FILES_PER_JOB: usize = 32;

enum Job {
    Folder(PathBuf, Ignores),
    /// Each file's path, and where that leads if it is a link.
    Files(Vec<(PathBuf, Option<PathBuf>)>),
}

struct Search<'a> {
    workspace: &'a Workspace,
    top: &'a Path,
    pattern: Pattern,
    glob: Option<GlobMatcher>,
    context: usize,
    files_only: bool,
    found: Mutex<Found>,
    /// Whether there are more matches than will be shown.
    is_full: AtomicBool,
    has_wanted_any: AtomicBool,
}

#[derive(Default)]
struct Found {
    files: BTreeMap<PathBuf, Vec<Line>>,
    matches: usize,
    /// What wasn't searched, by why not.
    skipped: BTreeMap<String, Vec<String>>,
    forbidden: u64,
}

struct Line {
    number: u64,
    text: String,
    is_match: bool,
}

impl Call<'_> {
    pub(crate) fn search(&self) -> Result<String, Refusal> {
        let place = self.place("path", Purpose::Enter)?;
        let about = place.absolute.metadata().map_err(|error| place.failed(error))?;
        let glob = |glob: &str| {
            let anywhere = if glob.contains('/') { "" } else { "**/" };
            let glob = GlobBuilder::new(&format!("{anywhere}{}", glob.trim_start_matches("./")))
                .literal_separator(true)
                .build();
            glob.map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        };
        let search = Search {
            workspace: self.workspace,
            top: &place.absolute,
            pattern: Pattern::new(self.text("pattern"))?,
            glob: Some(self.text("glob")).filter(|glob| !glob.is_empty()).map(glob).transpose()?,
            context: self.number("context", 0) as usize,
            files_only: self.arguments["files_only"] == Value::Bool(true),
            found: Mutex::default(),
            is_full: AtomicBool::new(false),
            has_wanted_any: AtomicBool::new(!about.is_dir()),
        };
        let first = match about.is_dir() {
            true => Job::Folder(place.absolute.clone(), self.workspace.ignores_around(&place.absolute)),
            false => Job::Files(vec![(place.absolute.clone(), None)]),
        };
        in_parallel(first, || search.worker());
        Ok(search.report())
    }
}

impl Search<'_> {
    fn worker(&self) -> impl FnMut(Job) -> Vec<Job> {
        let pattern = self.pattern.clone();
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .before_context(self.context)
            .after_context(self.context)
            .build();
        move |job| match job {
            Job::Folder(folder, _) if self.is_needless(&folder) => Vec::new(),
            Job::Folder(folder, outer) => self.enter(&folder, &outer),
            Job::Files(files) => {
                for (path, target) in files.into_iter().take_while(|(path, _)| !self.is_needless(path)) {
                    self.look_in(&mut searcher, &pattern, target.as_ref().unwrap_or(&path), &path);
                }
                Vec::new()
            }
        }
    }

    fn is_needless(&self, path: &Path) -> bool {
        let is_beyond = || locked(&self.found).files.last_key_value().is_some_and(|(last, _)| path > last.as_path());
        self.workspace.is_stopped() || (self.is_full.load(Ordering::Relaxed) && is_beyond())
    }

    fn enter(&self, folder: &Path, outer: &Ignores) -> Vec<Job> {
        let (workspace, mut jobs) = (self.workspace, Vec::new());
        let Ok(listing) = Listing::read(folder, outer).inspect_err(|error| self.skip(folder, "/", error)) else {
            return jobs;
        };
        for entry in listing.entries {
            let (is_folder, is_link) = (entry.kind.is_dir(), entry.kind.is_symlink());
            let target = is_link.then(|| workspace.place(&entry.path, Purpose::Read, false));
            let is_allowed = target.as_ref().map_or_else(|| workspace.may_show(&entry.path, is_folder), Result::is_ok);
            let target = target.and_then(Result::ok).map(|place| place.absolute);
            match jobs.last_mut() {
                _ if !is_folder && !self.is_wanted(&entry.path) => {}
                _ if !is_allowed => {
                    let is_ours = Reserved::name(entry.name()).is_some_and(|kind| kind != Reserved::Secret);
                    locked(&self.found).forbidden += u64::from(!is_ours);
                }
                _ if entry.is_ignored => self.skip(&entry.path, if is_folder { "/" } else { "" }, &"ignored"),
                _ if is_folder => jobs.push(Job::Folder(entry.path, listing.ignores.clone())),
                _ if !target.as_ref().map_or(entry.kind.is_file(), |target| target.is_file()) => {
                    self.skip(&entry.path, "", &"not a plain file");
                }
                Some(Job::Files(files)) if files.len() < FILES_PER_JOB => files.push((entry.path, target)),
                _ => jobs.push(Job::Files(vec![(entry.path, target)])),
            }
        }
        jobs
    }

    /// A glob with a folder in it may start from the working folder or from the one searched.
    fn is_wanted(&self, file: &Path) -> bool {
        let is_wanted = self.glob.as_ref().is_none_or(|glob| {
            glob.is_match(self.workspace.inside(file))
                || file.strip_prefix(self.top).is_ok_and(|rest| glob.is_match(rest))
        });
        if is_wanted && !self.has_wanted_any.load(Ordering::Relaxed) {
            self.has_wanted_any.store(true, Ordering::Relaxed);
        }
        is_wanted
    }

    fn look_in(&self, searcher: &mut Searcher, pattern: &Pattern, file: &Path, path: &Path) {
        let mut search = |source: &mut dyn Read| {
            let mut hits = Hits { search: self, lines: Vec::new(), matches: 0, is_binary: false };
            let mut source = Source { source, workspace: self.workspace, is_utf8: true };
            let searched = match pattern {
                Pattern::Linear(pattern) => searcher.search_reader(pattern, &mut source, &mut hits),
                Pattern::Backtracking(pattern) => searcher.search_reader(pattern, &mut source, &mut hits),
            };
            (searched, source.is_utf8 || hits.is_binary, hits)
        };
        let Ok(mut opened) = files::open_unchecked(file).inspect_err(|error| self.skip(path, "", error)) else {
            return;
        };
        let (mut searched, is_settled, mut hits) = search(&mut opened);
        if !is_settled {
            // It is in another encoding, which takes the whole file to tell.
            let bytes = opened.rewind().and_then(|()| files::read_whole(opened, 0));
            match bytes.as_deref().ok().and_then(Text::decode) {
                Some(decoded) => (searched, _, hits) = search(&mut decoded.text.as_bytes()),
                None => self.skip(path, "", &"not UTF-8, so only its ASCII was"),
            }
        }
        match searched {
            Err(error) => self.skip(path, "", &error),
            Ok(()) if hits.is_binary => self.skip(path, "", &"binary"),
            Ok(()) => {}
        }
        if hits.matches > 0 {
            let matches_in = |lines: &[Line]| lines.iter().filter(|line| line.is_match).count();
            let found = &mut *locked(&self.found);
            found.matches += hits.matches;
            found.files.insert(path.to_owned(), hits.lines);
            while let Some(last) = found.files.last_entry()
                && found.matches - matches_in(last.get()) > MAX_MATCHES
            {
                found.matches -= matches_in(&last.remove());
            }
            self.is_full.store(found.matches > MAX_MATCHES, Ordering::Relaxed);
        }
    }

    fn skip(&self, path: &Path, slash: &str, why: &dyn std::fmt::Display) {
        let name = format!("{}{slash}", self.workspace.inside(path).display());
        locked(&self.found).skipped.entry(why.to_string()).or_default().push(name);
    }

    fn report(self) -> String {
        let found = std::mem::take(&mut *locked(&self.found));
        let (mut report, mut shown) = (String::new(), 0);
        for (path, line) in found.files.iter().flat_map(|(path, lines)| lines.iter().map(move |line| (path, line))) {
            if (line.is_match && shown == MAX_MATCHES) || report.len() > FULL_RESULT_BYTES {
                return report
                    + &format!("(there is more than these {shown}; narrow the pattern, the path or the glob)");
            }
            let (name, mark) = (self.workspace.inside(path).display(), if line.is_match { ':' } else { '-' });
            report += &match self.files_only {
                true => format!("{name}\n"),
                false => format!("{name}{mark}{}{mark} {}\n", line.number, line.text),
            };
            shown += usize::from(line.is_match);
        }
        let mut skipped: Vec<_> =
            found.skipped.into_iter().map(|(why, names)| format!("{} ({why})", some_of(names))).collect();
        skipped.extend((found.forbidden > 0).then(|| count(found.forbidden, "path", "paths") + " (not permitted)"));
        report += match shown {
            0 if self.glob.is_some() && !self.has_wanted_any.into_inner() => "(no file fits the glob)\n",
            0 => "(no matches)\n",
            _ => "",
        };
        report.extend((!skipped.is_empty()).then(|| format!("(not searched: {})", skipped.join("; "))));
        report.trim_end_matches('\n').to_owned()
    }
}

/// A file being searched, which ends when the run is stopped.
struct Source<'a> {
    source: &'a mut dyn Read,
    workspace: &'a Workspace,
    /// So far.
    is_utf8: bool,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.workspace.unless_stopped()?;
        let length = self.source.read(buffer)?;
        // A character may be split between two reads.
        let carried = buffer[..length].iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
        let valid = encoding_rs::Encoding::utf8_valid_up_to(&buffer[carried..length]);
        self.is_utf8 &= carried + valid == length || (length == buffer.len() && length - carried - valid < 4);
        Ok(length)
    }
}

/// What is found in one file.
struct Hits<'a> {
    search: &'a Search<'a>,
    lines: Vec<Line>,
    matches: usize,
    is_binary: bool,
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let line = found.bytes();
        let start = if line.len() > EXCERPT_BYTES { self.search.pattern.start_in(line) } else { 0 };
        let number = found.line_number().unwrap_or_default();
        self.lines.push(Line { number, text: excerpt(line, start), is_match: true });
        self.matches += 1;
        Ok(!self.search.files_only && self.matches <= MAX_MATCHES)
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        let line =
            Line { number: near.line_number().unwrap_or_default(), text: excerpt(near.bytes(), 0), is_match: false };
        self.lines.extend((!self.search.files_only).then_some(line));
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}

/// The part of a line around `position`.
fn excerpt(line: &[u8], position: usize) -> String {
    let line = line.trim_ascii_end();
    let start = position.saturating_sub(EXCERPT_BYTES / 3).min(line.len().saturating_sub(EXCERPT_BYTES));
    let end = line.len().min(start + EXCERPT_BYTES);
    let text = String::from_utf8_lossy(&line[start..end]);
    match (start > 0, end < line.len()) {
        (false, false) => text.into_owned(),
        (is_cut_before, is_cut_after) => {
            let before = if is_cut_before { format!("[… column {}] ", start + 1) } else { String::new() };
            before + text.trim_matches('\u{fffd}') + if is_cut_after { " […]" } else { "" }
        }
    }
}
