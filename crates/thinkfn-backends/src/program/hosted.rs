//! An agent's chat, on a program that keeps the conversation and runs the loop itself.
//!
//! The program's requests to use a tool are left unanswered until its model's whole reply is known. That reply goes to
//! the engine like any API's, and the next request brings the results. Whenever the program's conversation isn't the
//! engine's any more, as after a failure or a crash, a new one is given the engine's history in the program's own form.
//! The program's own copy would be no use: Claude Code's lags, and lacks the result that a crash interrupted.

use std::sync::Arc;

use thinkfn_core::Result;
use thinkfn_core::agent::{Message, Tool, ToolCall, ToolResult, transcript};
use thinkfn_core::json::{self, Syntax};
use tokio::sync::Mutex;

use crate::{Backend, BoxFuture, Chat, Reply, Request, Stop};

/// What our tools are grouped under.
pub(super) const NAMESPACE: &str = "tf";

const GO_ON: &str = "Go on from there.";

/// A conversation that a program is keeping.
pub(super) trait Conversation: Send + Sized + 'static {
    type Program: Send + Sync;
    const NAME: &str;

    /// Starts one in which `history` has been said already.
    fn start(
        program: &Self::Program,
        request: &Request,
        tools: &Arc<[Tool]>,
        history: &[Arc<Message>],
    ) -> impl Future<Output = Result<Self>> + Send;

    /// Gives the program the results of the last reply's calls and any text, and waits for the next reply.
    fn reply(
        &mut self,
        request: &Request,
        results: &[ToolResult],
        text: &str,
    ) -> impl Future<Output = Result<Reply>> + Send;
}

pub(super) struct Hosted<C: Conversation> {
    program: Arc<C::Program>,
    /// With the last message that it was sent.
    kept: Mutex<Option<(C, Arc<Message>)>>,
}

impl<C: Conversation> Hosted<C> {
    pub(super) fn new(program: Arc<C::Program>) -> Self {
        Self { program, kept: Mutex::default() }
    }

    async fn start(&self, request: &Request, chat: &Chat, history: &[Arc<Message>], text: &str) -> Result<(C, Reply)> {
        let mut conversation = C::start(&self.program, request, &chat.tools, history).await?;
        conversation.reply(request, &[], text).await.map(|reply| (conversation, reply))
    }

    async fn reply(&self, request: &Request, chat: &Chat) -> Result<Reply> {
        // Taken out, so that a failure or a cancellation ends it.
        let mut kept = self.kept.lock().await;
        let (conversation, reply) = match (kept.take(), &chat.messages[..]) {
            (Some((mut conversation, heard)), [.., before, _, last])
                if Arc::ptr_eq(&heard, before)
                    && let Message::Ours { results, text } = &**last =>
            {
                let reply = conversation.reply(request, results, text).await?;
                (conversation, reply)
            }
            (stale, messages) => {
                drop(stale);
                let restored =
                    if messages.len() > 1 { Some(self.start(request, chat, messages, GO_ON).await) } else { None };
                match restored {
                    Some(Err(error)) if error.status().is_some() => return Err(error),
                    Some(Ok(restored)) => restored,
                    // A version that can't be given a history can still be told it.
                    None | Some(Err(_)) => self.start(request, chat, &[], &transcript(messages)).await?,
                }
            }
        };
        *kept = chat.messages.last().filter(|_| reply.stop == Stop::Finished).map(|last| (conversation, last.clone()));
        Ok(Reply { raw: Vec::new(), ..reply })
    }
}

impl<C: Conversation> Backend for Hosted<C> {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let Some(chat) = &request.chat else { return Ok(Reply::default()) };
            self.reply(request, chat)
                .await
                .map_err(|error| error.map_message(|message| format!("{}: {message}", C::NAME)))
        })
    }
}

/// A call as the engine is to see it. The program itself refuses one that isn't to a tool of ours, or isn't strict JSON,
/// and tells its model so; the engine must not then carry it out.
pub(super) fn as_ours(call: ToolCall, our_name: Option<&str>) -> ToolCall {
    let is_sound = call.arguments.is_empty() || json::parse(&call.arguments, Syntax::Strict).is_ok();
    ToolCall {
        name: our_name.map_or_else(|| format!("{} (of the program's own)", call.name), str::to_owned),
        arguments: if is_sound { call.arguments } else { "null".to_owned() },
        id: call.id,
    }
}

/// A call's name, as an API would take it.
pub(super) fn plain_name(call: &ToolCall) -> &str {
    call.name.split(' ').next().unwrap_or_default()
}
