//! One line of the event stream, as a reader takes it. Its text is safe to show on a terminal from here on.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use thinkfn::dynamic::text::{abridge, printable};

const FORMAT_VERSION: u32 = 1;
const MAX_TEXT_BYTES: usize = 8000;
const LINE_START: &str = "{\"v\":";

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
pub(crate) enum Kind {
    #[serde(rename = "call.start")]
    CallStart,
    #[serde(rename = "call.attempt")]
    CallAttempt,
    #[serde(rename = "call.end")]
    CallEnd,
    #[serde(rename = "agent.start")]
    RunStart,
    #[serde(rename = "agent.reply")]
    RunReply,
    #[serde(rename = "agent.tool")]
    RunTool,
    #[serde(rename = "agent.step")]
    RunStep,
    #[serde(rename = "agent.end")]
    RunEnd,
    #[serde(rename = "map.start")]
    MapStart,
    #[serde(rename = "map.progress")]
    MapProgress,
    #[serde(rename = "map.end")]
    MapEnd,
    #[serde(rename = "crew.task")]
    CrewTask,
    #[serde(rename = "crew.phase")]
    CrewPhase,
    #[default]
    #[serde(other)]
    Unknown,
}

/// The fields of every kind of event. Those that one lacks are empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Event {
    pub(crate) v: u32,
    pub(crate) event: Kind,
    pub(crate) t: f64,
    pub(crate) pid: u32,
    pub(crate) id: u64,
    pub(crate) function: Text,
    pub(crate) backend: Text,
    pub(crate) model: Text,
    pub(crate) inputs: BTreeMap<Text, Text>,
    pub(crate) n: u32,
    pub(crate) seconds: Option<f64>,
    pub(crate) ok: bool,
    pub(crate) problem: Text,
    pub(crate) reply: Text,
    pub(crate) cached: bool,
    pub(crate) attempts: u32,
    pub(crate) value: Text,
    pub(crate) error: Text,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    pub(crate) usd: Option<f64>,
    pub(crate) agent: Text,
    pub(crate) task: Text,
    pub(crate) session: Option<std::path::PathBuf>,
    pub(crate) tool: Text,
    pub(crate) target: Text,
    pub(crate) result: Text,
    pub(crate) denied: bool,
    pub(crate) steps: u32,
    pub(crate) total: Option<u64>,
    pub(crate) done: u64,
    pub(crate) failed: u64,
    pub(crate) run: Text,
    pub(crate) title: Text,
    pub(crate) state: Text,
}

impl Event {
    /// None for a line that is torn, or is of a kind or a version that we don't know.
    pub(crate) fn read(line: &str) -> Option<Self> {
        // A writer that died in the middle of a line leaves the next joined to it.
        let after_a_tear = || serde_json::from_str(&line[line.rfind(LINE_START).filter(|start| *start > 0)?..]).ok();
        let event: Self = serde_json::from_str(line).ok().or_else(after_a_tear)?;
        (event.v == FORMAT_VERSION && event.event != Kind::Unknown).then_some(event)
    }

    pub(crate) fn key(&self) -> (u32, u64) {
        (self.pid, self.id)
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// Any JSON value, as text of bounded length with no control codes.
#[derive(Clone, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Text(String);

impl Text {
    /// With its line breaks made spaces.
    pub(crate) fn flat(&self) -> String {
        self.0.replace('\n', " ")
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(printable(&abridge(text, MAX_TEXT_BYTES)).replace('\t', "    "))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(match <&RawValue>::deserialize(input)?.get() {
            "null" => Self::default(),
            json if json.starts_with('"') => serde_json::from_str::<String>(json).as_deref().unwrap_or(json).into(),
            json => json.into(),
        })
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}
