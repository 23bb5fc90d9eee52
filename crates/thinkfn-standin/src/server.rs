use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::batches::Batches;
use crate::render::{Format, Turn};
use crate::{Fault, Reply, Script, calls};

const PING_INTERVAL: Duration = Duration::from_millis(20);

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Outcome = Result<Response<Body>, Box<dyn std::error::Error + Send + Sync>>;

/// A running server, which stops when this is dropped.
pub struct StandIn {
    url: String,
    state: Shared,
    _running: oneshot::Sender<()>,
}

/// What has happened since the script was set.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Seen {
    /// The requests, unless the script says to forget them.
    pub requests: Vec<Received>,
    /// How many there were.
    pub count: usize,
    /// How many got a 429 for being too many.
    pub refused: usize,
    /// How many are being served now. One that the client abandons stops counting.
    pub in_flight: usize,
    /// The most that were served at once.
    pub peak: usize,
    /// How many entries were submitted in batches, which the other counts leave out.
    pub batched: usize,
    /// How many connections have been opened.
    pub connections: usize,
}

/// One request.
#[derive(Clone, Debug, Serialize)]
pub struct Received {
    /// The path, without the query.
    pub path: String,
    /// The headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The JSON body.
    pub body: Value,
    /// When it came, in seconds since the script was set.
    pub seconds: f64,
}

struct State {
    script: Script,
    seen: Seen,
    began: Instant,
    admitted: VecDeque<Instant>,
    dice: fastrand::Rng,
    /// Unlike the rest, these outlast a change of script.
    batches: Batches,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts a request as in flight until it is dropped.
struct Serving(Shared, Instant);

impl Drop for Serving {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        if state.began == self.1 {
            state.seen.in_flight -= 1;
        }
    }
}

impl StandIn {
    /// Starts serving on a free port, on a thread of its own.
    pub fn start(script: Script) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        let url = format!("http://{}", listener.local_addr()?);
        let state = Shared(Arc::new(Mutex::new(State::new(script))));
        let shared = state.clone();
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let _ = connection.set_nodelay(true);
                shared.lock().seen.connections += 1;
                let shared = shared.clone();
                let service = hyper::service::service_fn(move |request| respond(shared.clone(), request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(connection), service),
                );
            }
        });
        let (running, stopped) = oneshot::channel();
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { url, state, _running: running })
    }

    /// The address, without `/v1`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Replaces the script, and forgets what was seen.
    pub fn play(&self, script: Script) {
        self.state.lock().play(script);
    }

    /// What has happened since the script was set.
    pub fn seen(&self) -> Seen {
        self.state.lock().seen.clone()
    }
}

impl State {
    fn new(script: Script) -> Self {
        let dice = fastrand::Rng::with_seed(1);
        Self {
            script,
            seen: Seen::default(),
            began: Instant::now(),
            admitted: VecDeque::new(),
            dice,
            batches: Batches::default(),
        }
    }

    fn play(&mut self, script: Script) {
        *self = Self { batches: std::mem::take(&mut self.batches), ..Self::new(script) };
    }

    /// Serves the batch APIs, answering each entry from the script as it is submitted.
    fn batch(&mut self, is_post: bool, path: &str, body: &str) -> Option<(u16, String)> {
        let (mut batches, is_held) = (std::mem::take(&mut self.batches), self.script.hold_batches);
        let response = batches.respond(is_post, path, body, is_held, &mut |entry| {
            self.seen.batched += 1;
            self.choose(entry)
        });
        self.batches = batches;
        if self.script.lose_results && path.ends_with("/results") {
            return Some((404, "Not Found".to_owned()));
        }
        let is_lost = self.script.lose_submissions && is_post && path.ends_with("/batches");
        response.map(|response| if is_lost { (504, "Gateway Timeout".to_owned()) } else { (200, response) })
    }

    /// Whether the script's limits leave room for another request.
    fn admits(&mut self) -> bool {
        let now = Instant::now();
        while self.admitted.pop_front_if(|then| now - *then >= Duration::from_secs(1)).is_some() {}
        let has_room = self.script.at_once.is_none_or(|limit| self.seen.in_flight < limit)
            && self.script.per_second.is_none_or(|limit| self.admitted.len() < limit);
        if has_room {
            self.admitted.extend(self.script.per_second.map(|_| now));
            self.seen.in_flight += 1;
            self.seen.peak = self.seen.peak.max(self.seen.in_flight);
        }
        self.seen.refused += usize::from(!has_room);
        has_room
    }

    fn choose(&mut self, body: &str) -> Reply {
        if self.dice.f64() < self.script.overloaded {
            return Reply::status(529);
        }
        let script = &mut self.script;
        if script.context_bytes.is_some_and(|limit| body.len() > limit) {
            return Reply { message: Some("prompt is too long".to_owned()), ..Reply::status(400) };
        }
        let matched = script.when.iter().find(|(text, _)| body.contains(text)).map(|(_, reply)| reply.clone());
        let turn = || calls::next_turn(&script.turns, body).cloned();
        matched
            .or_else(turn)
            .or_else(|| script.replies.pop_front())
            .or_else(|| script.otherwise.clone())
            .unwrap_or_else(|| Reply {
                message: Some("the stand-in has no reply left".to_owned()),
                ..Reply::status(418)
            })
    }
}

async fn respond(shared: Shared, request: Request<Incoming>) -> Outcome {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let (path, body) = (head.uri.path(), std::str::from_utf8(&body)?);
    match path {
        "/_script" => {
            shared.lock().play(serde_json::from_str(body)?);
            return whole(200, &json!({}), &Reply::default());
        }
        "/_seen" => return whole(200, &serde_json::to_value(&shared.lock().seen)?, &Reply::default()),
        // This is how Codex is told to use HTTP in place of a WebSocket.
        _ if head.headers.contains_key("upgrade") => return whole(426, &json!({}), &Reply::default()),
        _ => {}
    }
    if let Some((status, response)) = shared.lock().batch(head.method == hyper::Method::POST, path, body) {
        return send(status, JSON, full(response), &Reply::default());
    }
    let request: Value = serde_json::from_str(body).unwrap_or_default();
    let (reply, serving) = {
        let mut state = shared.lock();
        state.seen.count += 1;
        if !state.script.forget {
            let headers = head
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
            let seconds = state.began.elapsed().as_secs_f64();
            state.seen.requests.push(Received {
                path: path.to_owned(),
                headers: headers.collect(),
                body: request.clone(),
                seconds,
            });
        }
        match state.admits() {
            _ if Format::at(path).is_some_and(|format| !calls::are_answered(format, &request)) => {
                (Reply { message: Some("a tool call has no result".to_owned()), ..Reply::status(400) }, None)
            }
            true => (state.choose(body), Some(Serving(shared.clone(), state.began))),
            false => (Reply::status(429).header("retry-after", "1"), None),
        }
    };
    if reply.delay_ms > 0 {
        sleep(Duration::from_millis(reply.delay_ms)).await;
    }
    let format = Format::at(path);
    match (format, reply.status, &reply.raw) {
        (_, status, Some(raw)) if !raw.starts_with(['d', 'e', ':']) => {
            send(status.unwrap_or(200), JSON, full(raw.clone()), &reply)
        }
        (_, _, Some(raw)) => stream(vec![raw.clone()], stream::empty().boxed(), &reply, serving),
        (_, Some(status), _) if reply.fault.is_none() => {
            whole(status, &format.unwrap_or(Format::Chat).error(&reply), &reply)
        }
        (None, ..) if path == "/v1/models" => {
            whole(200, &json!({"object": "list", "data": [], "has_more": false}), &reply)
        }
        (None, ..) => whole(404, &Format::Chat.error(&Reply::status(404)), &reply),
        (Some(format), ..) => {
            let turn = Turn::new(format, &reply, &request, body);
            if request["stream"] != true {
                return whole(200, &turn.whole(), &reply);
            }
            let (mut events, mut after) = (turn.events(), stream::empty().boxed());
            match reply.fault {
                None => events.opening.append(&mut events.closing),
                Some(Fault::End) => {}
                Some(Fault::Error) => events.opening.push(format.error_event(&reply)),
                Some(Fault::Drop) => {
                    after = stream::once(sleep(PING_INTERVAL)).map(|()| Err(io::ErrorKind::Other.into())).boxed()
                }
                Some(Fault::Pings) => {
                    after = stream::repeat(())
                        .then(|()| sleep(PING_INTERVAL))
                        .map(move |()| Ok(format.ping().into()))
                        .boxed()
                }
            }
            stream(events.opening, after, &reply, serving)
        }
    }
}

const JSON: &str = "application/json";

fn stream(
    events: Vec<String>,
    after: BoxStream<'static, io::Result<Bytes>>,
    reply: &Reply,
    serving: Option<Serving>,
) -> Outcome {
    let pause = Duration::from_millis(reply.pause_ms);
    let writes: Vec<Bytes> = match reply.bytes_per_write {
        Some(size) => events.concat().as_bytes().chunks(size).map(Bytes::copy_from_slice).collect(),
        None if pause.is_zero() => vec![events.concat().into()],
        None => events.into_iter().map(Bytes::from).collect(),
    };
    let paced = stream::iter(writes).then(move |write| async move {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        Ok(write)
    });
    let frames = paced.chain(after).map(move |write| {
        let _until_the_body_is_dropped = &serving;
        write.map(Frame::data)
    });
    send(200, "text/event-stream; charset=utf-8", StreamBody::new(frames).boxed_unsync(), reply)
}

fn whole(status: u16, body: &Value, reply: &Reply) -> Outcome {
    send(status, JSON, full(body.to_string()), reply)
}

fn full(text: String) -> Body {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}

fn send(status: u16, content_type: &str, body: Body, reply: &Reply) -> Outcome {
    let response = Response::builder().status(status).header("content-type", content_type);
    Ok(reply.headers.iter().fold(response, |response, (name, value)| response.header(name, value)).body(body)?)
}
