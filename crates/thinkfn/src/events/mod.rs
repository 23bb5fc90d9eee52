//! What a program is doing, for whoever watches: lines of JSON in the file that `THINKFN_EVENTS` names, and `tracing` spans.

mod call;
mod map;
#[cfg(feature = "agents")]
mod run;
mod spans;

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use thinkfn_backends::{PerProcess, locked};
use thinkfn_core::json::Value;

pub(crate) use self::call::CallWatch;
pub(crate) use self::map::MapWatch;
#[cfg(feature = "agents")]
pub(crate) use self::run::RunWatch;
use crate::settings::{is_on, own_variable};
use crate::{Usage, unix};

/// Fields and events are only ever added.
const FORMAT_VERSION: u32 = 1;
const PREVIEW_CHARACTERS: usize = 120;
const MAX_REASON_BYTES: usize = 500;
/// The longest that a line waits for another to share its write with.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

static OPEN: PerProcess<Mutex<Option<Events>>> = PerProcess::new(Mutex::default);
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// Somewhere to send events.
#[derive(Clone)]
pub struct Events(Arc<Sink>);

struct Sink {
    path: OsString,
    file: File,
    process: u32,
    is_capturing: bool,
    waiting: Mutex<Vec<u8>>,
}

/// One event, being written.
#[must_use = "finish it with `send`"]
pub struct Line<'a> {
    sink: &'a Sink,
    text: Vec<u8>,
}

impl Events {
    /// None if nobody listens.
    pub fn current() -> Option<Self> {
        let path = std::ffi::OsString::from(own_variable("EVENTS")?);
        let is_capturing = own_variable("EVENTS_CAPTURE").is_some_and(|value| is_on(&value));
        let mut open = locked(OPEN.get());
        if open.as_ref().is_none_or(|Self(sink)| sink.path != path || sink.is_capturing != is_capturing) {
            // Watching must not break what is watched.
            let file = unix::private_file().append(true).create(true).open(&path).ok()?;
            let sink =
                Arc::new(Sink { path, file, process: std::process::id(), is_capturing, waiting: Mutex::default() });
            let while_open = Arc::downgrade(&sink);
            let _ = std::thread::Builder::new().name("thinkfn-events".into()).spawn(move || {
                while while_open.upgrade().map(|sink| sink.write(&[])).is_some() {
                    std::thread::sleep(LONGEST_WAIT);
                }
            });
            *open = Some(Self(sink));
        }
        open.clone()
    }

    #[cfg(feature = "agents")]
    pub(crate) fn path(&self) -> std::path::PathBuf {
        self.0.path.clone().into()
    }

    /// Starts an event.
    pub fn line(&self, event: &str) -> Line<'_> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut text = Vec::with_capacity(512);
        let _ = write!(text, r#"{{"v":{FORMAT_VERSION},"event":"{event}""#);
        Line { sink: &self.0, text }.seconds("t", now).with("pid", self.0.process)
    }
}

impl Sink {
    /// One write, so that the lines of several processes don't mix.
    fn write(&self, line: &[u8]) {
        let mut waiting = locked(&self.waiting);
        waiting.extend_from_slice(line);
        let _ = (&self.file).write_all(&waiting);
        waiting.clear();
    }
}

impl Line<'_> {
    /// Adds a field.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        [",\"", name, "\":"].iter().for_each(|piece| self.text.extend(piece.as_bytes()));
        let _ = serde_json::to_writer(&mut self.text, &value);
        self
    }

    /// Adds text that may be private or long, of which only the start is shown unless all is being captured.
    pub fn preview(self, name: &str, text: Option<&str>) -> Self {
        let shown = text.map(|text| self.shorten(text));
        self.with(name, shown)
    }

    /// Writes it now.
    pub fn send(mut self) {
        self.text.extend(b"}\n");
        self.sink.write(&self.text);
    }

    /// Writes it with the next, or else shortly. A write takes as long as all the rest of watching a call.
    fn send_soon(mut self) {
        self.text.extend(b"}\n");
        locked(&self.sink.waiting).extend(self.text);
    }

    /// Adds what went wrong. Our own words come first, so it gets more room than a preview.
    fn reason(self, name: &str, text: Option<&str>) -> Self {
        let limit = if self.sink.is_capturing { usize::MAX } else { MAX_REASON_BYTES };
        self.with(name, text.map(|text| thinkfn_core::text::abridge(text, limit)))
    }

    fn seconds(self, name: &str, time: Duration) -> Self {
        self.with(name, time.as_micros() as f64 / 1e6)
    }

    fn value(self, name: &str, value: Option<&Value>) -> Self {
        let shown = value.map(|value| self.text_of(value));
        self.with(name, shown)
    }

    fn inputs(self, inputs: &[(String, Value)]) -> Self {
        let shown: Vec<_> = inputs.iter().map(|(name, value)| (name, self.text_of(value))).collect();
        self.with("inputs", Members(&shown))
    }

    fn usage(self, usage: Usage) -> Self {
        let line = self.with("requests", usage.requests).with("input_tokens", usage.tokens.input);
        line.with("output_tokens", usage.tokens.output).with("usd", usage.usd)
    }

    fn text_of<'v>(&self, value: &'v Value) -> Cow<'v, str> {
        match value.as_str() {
            Some(text) => self.shorten(text),
            None if self.sink.is_capturing => value.to_json().into(),
            None => {
                // It stops when this is full, so a large value costs no more than a small one.
                let mut start = io::Cursor::new([0; PREVIEW_CHARACTERS * 4 + 4]);
                let _ = serde_json::to_writer(&mut start, value);
                self.shorten(&String::from_utf8_lossy(&start.get_ref()[..start.position() as usize]))
                    .into_owned()
                    .into()
            }
        }
    }

    fn shorten<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let is_long = !self.sink.is_capturing && text.len() > PREVIEW_CHARACTERS;
        let mut ends = text.char_indices().skip(PREVIEW_CHARACTERS - 1);
        match is_long.then(|| ends.next().zip(ends.next())).flatten() {
            Some(((end, _), _)) => format!("{}…", &text[..end]).into(),
            None => text.into(),
        }
    }
}

struct Members<'a>(&'a [(&'a String, Cow<'a, str>)]);

impl Serialize for Members<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, text)| (name, text)))
    }
}

/// The events of one call, run or map, which share an id.
#[derive(Clone)]
struct Thread {
    events: Events,
    id: u64,
}

impl Thread {
    fn new() -> Option<Self> {
        Events::current().map(|events| Self { events, id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1 })
    }

    fn line(&self, event: &str) -> Line<'_> {
        self.events.line(event).with("id", self.id)
    }
}
