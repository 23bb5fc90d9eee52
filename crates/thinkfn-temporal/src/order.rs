//! From a request to the workflows that carry it out.
//!
//! A payload may take 2 MB, and an SDK may triple a string in escaping it. So a large map is several workflows, each
//! with inputs that fit in one payload.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn::dynamic::Shape;
use thinkfn::dynamic::text::{digest, hex};
use thinkfn::{Error, ErrorKind, Result};

use crate::TaskId;
use crate::messages::{FORMAT_VERSION, MAX_VALUE_BYTES, Order, Page, check_id, decode, encode};

const MAX_PART_BYTES: usize = 600 << 10;
const MAX_PART_ITEMS: usize = 4096;
/// A page's calls are made at once, and are all made again if their worker dies.
const MAX_PAGE_ITEMS: usize = 32;
/// A small map has smaller pages, so that it still spreads over the workers.
const FEWEST_PAGES: usize = 48;

/// How long things may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The whole request, waiting for a worker or a person included.
    pub deadline: Duration,
    /// How long a worker may be silent before it is taken for dead.
    pub heartbeat: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { deadline: Duration::from_secs(1800), heartbeat: Duration::from_secs(20) }
    }
}

/// One call or run, or a map.
pub struct Request<'a> {
    /// What to run.
    pub task: &'a TaskId,
    /// The JSON of each call's inputs.
    pub inputs: Vec<String>,
    /// Whether it is a map, even of one item.
    pub is_map: bool,
    /// The type that the caller expects.
    pub returns: &'a Shape,
    /// The same one attaches to the same workflows.
    pub request_id: &'a str,
    /// How long it may take.
    pub limits: Limits,
}

/// A workflow to start.
pub struct Part {
    /// Its id.
    pub id: String,
    /// Its input.
    pub order: String,
    /// Its memo.
    pub summary: String,
}

/// What every workflow of a request says of the whole.
#[derive(Deserialize, Serialize)]
pub struct Summary {
    digest: String,
    parts: usize,
    pub(crate) items: usize,
}

impl Request<'_> {
    /// The workflows to start, in order. The first one's id is the request's.
    pub fn parts(self) -> Result<Vec<Part>> {
        self.task.check().and(check_id(self.request_id))?;
        let Limits { deadline, heartbeat } = self.limits;
        if deadline.is_zero() || heartbeat < Duration::from_secs(2) {
            return Err(Error::new(
                ErrorKind::Config,
                "a deadline must be above 0, and a heartbeat's timeout 2 s or more",
            ));
        }
        let about = encode(&(self.task, self.is_map, deadline.as_secs_f64()));
        let digest = digest(
            [about.as_bytes(), self.returns.fingerprint()].into_iter().chain(self.inputs.iter().map(String::as_bytes)),
        );
        let (items, page_items) = (self.inputs.len(), self.inputs.len().div_ceil(FEWEST_PAGES).min(MAX_PAGE_ITEMS));

        let (mut parts, mut bytes) = (vec![Page::new()], 0);
        for (position, inputs) in self.inputs.into_iter().enumerate() {
            let size = inputs.len() + 12;
            let inputs = RawValue::from_string(inputs)
                .ok()
                .filter(|inputs| inputs.get().len() <= MAX_VALUE_BYTES)
                .ok_or_else(|| {
                    Error::new(
                        ErrorKind::Input,
                        format!("a call's inputs are over the limit of {} KiB", MAX_VALUE_BYTES >> 10),
                    )
                    .with_hint("pass a path or a key, and have the worker fetch the rest")
                })?;
            if bytes + size > MAX_PART_BYTES || parts.last().is_some_and(|part| part.len() == MAX_PART_ITEMS) {
                parts.push(Page::new());
                bytes = 0;
            }
            bytes += size;
            if let Some(part) = parts.last_mut() {
                part.push((position, inputs));
            }
        }
        let summary = Summary { digest: hex(&digest), parts: parts.len(), items };
        // The length keeps one pair of names from passing for another.
        let id = format!("thinkfn/{}/{}/{}", self.task.workspace, self.request_id, self.request_id.len());
        let part = |(id, items): (String, Page)| {
            let order = Order {
                format: FORMAT_VERSION,
                task: self.task.clone(),
                is_map: self.is_map,
                deadline_seconds: deadline.as_secs_f64(),
                heartbeat_seconds: heartbeat.as_secs_f64(),
                pages: items.chunks(page_items.max(1)).map(<[_]>::to_vec).collect(),
            };
            Part { id, order: encode(&order), summary: encode(&summary) }
        };
        Ok(summary.ids(&id).into_iter().zip(parts).map(part).collect())
    }
}

impl Part {
    /// Checks that the workflow that has its id already, and this memo, is the same request.
    pub fn attach_to(&self, summary: Option<&str>) -> Result<()> {
        if summary == Some(&self.summary) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!("{} was started with another task, inputs, type or deadline", self.id),
        )
        .with_hint("use a new request id"))
    }
}

impl Summary {
    /// From a workflow's memo.
    pub fn read(memo: Option<&str>) -> Result<Self> {
        decode(memo.ok_or_else(|| Error::new(ErrorKind::Config, "that workflow isn't one of thinkfn's"))?)
    }

    /// The ids of all the request's workflows.
    pub fn ids(&self, first: &str) -> Vec<String> {
        (0..self.parts).map(|part| if part == 0 { first.to_owned() } else { format!("{first}/part-{part}") }).collect()
    }
}
