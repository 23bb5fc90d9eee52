//! Reading a response to its end, within limits on silence and size.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::{Sse, SseByteStream};
use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::text::printable;
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::time::{Instant, timeout, timeout_at};

use super::endpoint::lost;
use super::faults::{silence, too_long};
use crate::wire::{Draft, Progress, Wire};
use crate::{Reply, Request};

/// Events take about sixty times the bytes of the text that they carry.
const MAX_BODY_BYTES: usize = 128 << 20;
const MAX_QUOTED_BYTES: usize = 64 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn read(wire: Wire, response: Response, request: &Request) -> Result<Reply> {
    let patience = request.timeout;
    let content_type = response.headers().get(CONTENT_TYPE);
    if !content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        // Some servers and gateways answer whole, although a stream was asked for.
        return wire.whole(&read_json(response, patience).await?, Draft::of(request));
    }
    let mut events = SseByteStream::new(limited(response));
    let (mut draft, mut deadline) = (Draft::of(request), Instant::now() + patience);
    while let Some(event) = timeout_at(deadline, events.next()).await.map_err(|_| silence(patience))? {
        let Sse { event: name, data, .. } = event.map_err(unpack)?;
        let Some(data) = data.filter(|data| !data.is_empty() && !wire.only_repeats(name.as_deref())) else { continue };
        let progress = match &*data {
            "[DONE]" => Progress::Done,
            data if wire.only_text(data, &mut draft) => Progress::Working,
            data => wire.event(&decode(data)?, &mut draft)?,
        };
        draft.show(request)?;
        match progress {
            Progress::Idle if Instant::now() >= deadline => return Err(silence(patience)),
            Progress::Idle => {}
            Progress::Working => deadline = Instant::now() + patience,
            Progress::Done => {
                // The connection is reused only once the body has ended, but the caller needn't wait for that.
                if !matches!(events.next().now_or_never(), Some(None)) {
                    tokio::spawn(timeout(DRAIN_TIMEOUT, events.count()));
                }
                break;
            }
        }
    }
    draft.finish()
}

/// The whole body, as JSON.
pub(crate) async fn read_json(response: Response, patience: Duration) -> Result<Value> {
    let (mut chunks, mut body) = (limited(response), Vec::new());
    let whole = async {
        while let Some(chunk) = chunks.next().await {
            body.extend_from_slice(chunk?.as_ref());
        }
        decode(&String::from_utf8_lossy(&body))
    };
    timeout(patience, whole).await.map_err(|_| silence(patience))?
}

/// Calls `each` with every line of a JSON Lines body, which may be of any length.
pub(crate) async fn read_lines(
    mut response: Response,
    patience: Duration,
    each: &mut (dyn FnMut(Value) -> Result<()> + Send),
) -> Result<()> {
    let mut line = Vec::new();
    loop {
        let chunk = timeout(patience, response.chunk()).await.map_err(|_| silence(patience))?.map_err(lost)?;
        for piece in chunk.as_deref().unwrap_or(b"\n").split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.len() > MAX_BODY_BYTES {
                return Err(too_long("response", MAX_BODY_BYTES));
            } else if line.ends_with(b"\n") && !line.trim_ascii().is_empty() {
                each(decode(&String::from_utf8_lossy(&std::mem::take(&mut line)))?)?;
            }
        }
        if chunk.is_none() {
            return Ok(());
        }
    }
}

fn limited(response: Response) -> impl futures_util::Stream<Item = Result<bytes::Bytes>> + Unpin {
    let mut received = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(lost)?;
        received += chunk.len();
        if received > MAX_BODY_BYTES { Err(too_long("response", MAX_BODY_BYTES)) } else { Ok(chunk) }
    })
}

fn decode(text: &str) -> Result<Value> {
    json::parse(text, Syntax::Strict).map_err(|_| {
        Error::new(
            ErrorKind::Transient,
            format!(
                "the server sent something other than JSON: {}",
                printable(&text[..text.floor_char_boundary(MAX_QUOTED_BYTES)])
            ),
        )
        .with_hint("check the address")
    })
}

fn unpack(error: sse_stream::Error) -> Error {
    let ours = if let sse_stream::Error::Body(cause) = &error { cause.downcast_ref::<Error>() } else { None };
    ours.cloned().unwrap_or_else(|| Error::new(ErrorKind::Transient, format!("the stream is damaged: {error}")))
}
