//! What runners print: making it readable, and finding the answer and the cost in it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use thinkfn::Result;
use thinkfn::dynamic::text::abridge;

use crate::files::{self, MAX_TEXT_BYTES, at};
use crate::job::{Job, Life, TICK};
use crate::{Run, agent};

/// A longer line is taken in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 64 << 10;

/// A line of a runner's output, as a person would want it. The events that Claude Code and Codex print as JSON become
/// their text or their tool's name, or else nothing; any other line stays as it is.
pub fn readable(line: &str) -> Option<String> {
    let event: Value = if line.starts_with('{') { serde_json::from_str(line).unwrap_or_default() } else { Value::Null };
    let shown: Vec<_> = match event["type"].as_str().unwrap_or_default() {
        "assistant" => {
            event["message"]["content"].as_array().into_iter().flatten().filter_map(readable_block).collect()
        }
        "item.completed" => {
            ["text", "command", "message"].iter().filter_map(|name| text_of(&event["item"][name])).collect()
        }
        "result" if event["is_error"] == true => text_of(&event["result"]).into_iter().collect(),
        "system" | "user" | "result" | "stream_event" | "rate_limit_event" | "item.started" | "item.updated"
        | "thread.started" | "turn.started" | "turn.completed" => return None,
        _ => return Some(line.to_owned()),
    };
    Some(shown.join("\n")).filter(|text| !text.is_empty())
}

fn readable_block(block: &Value) -> Option<String> {
    let subject = ["command", "file_path", "pattern", "path"].iter().find_map(|name| block["input"][name].as_str());
    text_of(&block["text"]).or_else(|| Some(format!("{} {}", block["name"].as_str()?, subject.unwrap_or_default())))
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

pub(crate) fn add_line(log: &Path, line: &str) -> Result<()> {
    writeln!(files::append_to(log)?, "{line}").map_err(at(log))
}

pub(crate) fn last_lines(job: &Job, count: usize) -> String {
    let tail = files::tail(&job.log(), 0, TAIL_BYTES);
    let lines = tail.lines().rev().filter_map(readable).filter(|line| !line.trim().is_empty()).take(count);
    let mut lines: Vec<_> = lines.map(|line| abridge(&line, 300).into_owned()).collect();
    lines.reverse();
    lines.join("\n")
}

/// The event with which Claude Code ends, if the file ends with one.
fn result_in(path: PathBuf, limit: u64) -> Option<Value> {
    let event = |line: &str| serde_json::from_str(line).ok().filter(|event: &Value| event["type"] == "result");
    files::tail(&path, 0, limit).lines().rev().take(20).find_map(event)
}

pub(crate) fn answer_of(job: &Job) -> Result<String> {
    match result_in(job.file("answer"), MAX_TEXT_BYTES).and_then(|event| text_of(&event["result"])) {
        Some(answer) => Ok(answer),
        None => files::read_text(&job.file("answer")).map(Option::unwrap_or_default),
    }
}

/// Notes what a program says that it spent. An agent of ours notes that itself.
pub(crate) fn note_cost(job: &Job) -> Result<()> {
    let files = [job.file("answer"), job.log()].into_iter().filter(|_| !agent::Order::is_in(job));
    let usd = files.into_iter().find_map(|path| result_in(path, MAX_LINE_BYTES)?["total_cost_usd"].as_f64());
    usd.filter(|usd| *usd >= 0.0).map_or(Ok(()), |usd| job.set_usd(usd))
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
