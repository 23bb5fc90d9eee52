//! The agent's loop, as a state machine.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tools::answer_in;
use super::transcript::condensed;
use super::{BuiltIn, FINISH, Message, Outcome, Tool, ToolCall, ToolResult, Turn};
use crate::json::{self, Syntax, Value};
use crate::text::{abridge, count, printable};
use crate::{Error, ErrorKind, Rejected, Shape};

/// The most of a tool's result that a model is given.
pub const MAX_RESULT_BYTES: usize = 20_000;
const NO_RULE: &str = "no rule allows this tool";
/// The most calls of one reply that are run.
const MAX_CALLS: usize = 64;
/// This many of the last replies are told how many are left.
const WARNED_STEPS: u32 = 3;
/// Code takes a token for about this many bytes, and prose fewer tokens.
const BYTES_PER_TOKEN: usize = 3;

/// What a run must stay within.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most replies of the model.
    pub steps: u32,
    /// How many times an answer that doesn't fit goes back.
    pub retries: u32,
    /// The most tokens in a prompt. Past it, the conversation is shortened.
    pub context_tokens: usize,
    /// The size of the system prompt and the tools, which can't be shortened.
    pub fixed_bytes: usize,
}

/// What the engine wants done. Each is answered by one [`Event`].
#[derive(Debug)]
pub enum Effect {
    /// Get the model's reply to [`Engine::messages`].
    Ask,
    /// Use these tools. There are several only if none of them changes anything, so they may run at once.
    Act(Vec<Action>),
    /// Build the program's value from this one, which fits its shape, and run the program's checks.
    Check(Value),
    /// The run is over, with the value that was last checked or else with an error.
    End(Result<(), Error>),
}

/// A call whose arguments fit its tool.
#[derive(Clone, Debug)]
pub struct Action {
    /// The tool's name.
    pub tool: String,
    /// The arguments, checked.
    pub arguments: Value,
}

/// What came of an [`Effect`]. Given the same events again, an engine comes to the same state.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The model replied.
    Replied(Turn),
    /// The provider refused the prompt as too long.
    Overflowed,
    /// Another model or protocol takes over, which can't be given this one's own form of its replies.
    HandedOver,
    /// The tools were used, with these outcomes in the same order.
    Acted(Vec<Outcome>),
    /// The value was checked, and there is this objection to it, or none.
    Checked(Option<String>),
}

/// Something that the model did and what it was told, for the record.
#[derive(Clone, Debug)]
pub struct Step {
    /// Which reply, counting from 1.
    pub reply: u32,
    /// The call, or else the text of a reply that had none to use.
    pub call: Result<ToolCall, String>,
    /// The answer.
    pub outcome: Outcome,
}

impl Step {
    /// If it called a built-in tool that the rules leave out altogether: the tool, its arguments and the reason.
    pub fn withheld_tool(&self) -> Option<(&str, Value, &'static str)> {
        let call = self
            .call
            .as_ref()
            .ok()
            .filter(|_| self.outcome.is_denied && self.outcome.text == Outcome::denied(NO_RULE).text)?;
        Some((&call.name, arguments_of(call).unwrap_or(Value::Null), NO_RULE))
    }
}

/// The agent's loop, with no I/O: [`begin`](Self::begin) a task, then carry out each [`Effect`] and pass what came of it
/// to [`handle`](Self::handle), until the effect is the end. After a task that ended well, another may begin.
pub struct Engine {
    tools: Arc<[Tool]>,
    answer: Arc<Shape>,
    limits: Limits,
    /// The whole conversation.
    log: Vec<Arc<Message>>,
    /// What the model is sent: the end of the log, after a summary of the rest.
    window: Vec<Arc<Message>>,
    window_tokens: usize,
    task: Task,
    waiting: VecDeque<ToolCall>,
    running: Vec<ToolCall>,
    results: Vec<ToolResult>,
    unreported: Vec<Step>,
}

#[derive(Default)]
struct Task {
    /// Where its message is in the log.
    position: usize,
    replies: u32,
    was_cut_off: bool,
    rejected: Vec<Rejected>,
}

impl Engine {
    /// An engine with nothing said yet. `tools` doesn't need `finish`.
    pub fn new(tools: Arc<[Tool]>, answer: Arc<Shape>, limits: Limits) -> Self {
        Self {
            tools,
            answer,
            limits,
            log: Vec::new(),
            window: Vec::new(),
            window_tokens: limits.fixed_bytes / BYTES_PER_TOKEN,
            task: Task::default(),
            waiting: VecDeque::new(),
            running: Vec::new(),
            results: Vec::new(),
            unreported: Vec::new(),
        }
    }

    /// Starts a task, with fresh limits.
    pub fn begin(&mut self, task: String) -> Effect {
        self.task = Task { position: self.log.len(), ..Task::default() };
        self.say(task)
    }

    /// Takes what came of the last effect, and gives the next.
    pub fn handle(&mut self, event: Event) -> Effect {
        match event {
            Event::Replied(turn) => self.replied(turn),
            Event::Overflowed => self.overflowed(),
            Event::HandedOver => {
                self.condense();
                Effect::Ask
            }
            Event::Acted(outcomes) => {
                for (call, outcome) in std::mem::take(&mut self.running).into_iter().zip(outcomes) {
                    self.answer(call, outcome);
                }
                self.next_calls()
            }
            Event::Checked(objection) => match (self.running.pop(), objection) {
                (Some(call), Some(objection)) => self.reject(call, objection),
                (call, _) => {
                    let outcome = Outcome::done("That task is done.");
                    self.results.extend(call.map(|ToolCall { id, name, .. }| ToolResult { id, name, outcome }));
                    Effect::End(Ok(()))
                }
            },
        }
    }

    /// What to send the model.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.window
    }

    /// How many times the model has replied in this task.
    pub fn replies(&self) -> u32 {
        self.task.replies
    }

    /// The answers that were sent back in this task.
    pub fn rejected(&self) -> &[Rejected] {
        &self.task.rejected
    }

    /// The steps since this was last called.
    pub fn take_steps(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.unreported)
    }

    fn replied(&mut self, mut turn: Turn) -> Effect {
        self.task.replies += 1;
        if std::mem::replace(&mut self.task.was_cut_off, turn.is_cut_off) && turn.is_cut_off {
            return Effect::End(Err(Error::new(ErrorKind::CutOff, "two replies in a row were cut off")
                .with_hint("raise `max_tokens`, or lower `effort`")));
        }
        let problem = match turn.problem.take() {
            _ if turn.is_cut_off => Some("it was cut off at the token limit; do less in each reply".to_owned()),
            None if turn.calls.is_empty() => Some("it calls no tool; call one, or finish with the answer".to_owned()),
            problem => problem,
        };
        if let Some(problem) = problem {
            let notice = format!("Nothing in your last reply was carried out, because {problem}.");
            let outcome = Outcome::done(notice.clone());
            self.unreported.push(Step { reply: self.task.replies, call: Err(turn.text.clone()), outcome });
            // Providers refuse an empty turn, and one with a call that has no result.
            if turn.is_cut_off || !turn.calls.is_empty() || turn.text.trim().is_empty() {
                turn = Turn { text: "(unusable)".to_owned(), ..Turn::default() };
            }
            self.push(Message::Model(turn));
            return self.say(notice);
        }
        self.waiting = turn.calls.iter().cloned().collect();
        // Notes are saved first, since nothing runs after the end.
        self.waiting.make_contiguous().sort_by_key(|call| call.name == FINISH);
        self.push(Message::Model(turn));
        self.next_calls()
    }

    fn next_calls(&mut self) -> Effect {
        let mut actions = Vec::new();
        while let Some(call) = self.waiting.pop_front() {
            let tool = self.tools.iter().find(|tool| tool.name == call.name);
            let runs_alone = !tool.is_some_and(|tool| tool.is_read_only);
            let checked = match tool {
                _ if call.name == FINISH && actions.is_empty() => return self.finish(call),
                _ if self.results.len() + actions.len() >= MAX_CALLS => {
                    Err(Outcome::failed(format_args!("only the first {MAX_CALLS} calls of a reply are run")))
                }
                Some(tool) => arguments_of(&call).and_then(|arguments| tool.check(&arguments)).map_err(Outcome::failed),
                None if BuiltIn::named(&call.name).is_some() => Err(Outcome::denied(NO_RULE)),
                None => {
                    let names: Vec<_> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
                    Err(Outcome::failed(format_args!(
                        "there is no tool called {:?}; the tools are {}",
                        call.name,
                        names.join(", ")
                    )))
                }
            };
            match checked {
                _ if !actions.is_empty() && (runs_alone || checked.is_err()) => {
                    self.waiting.push_front(call);
                    break;
                }
                Err(outcome) => self.answer(call, outcome),
                Ok(arguments) => {
                    actions.push(Action { tool: call.name.clone(), arguments });
                    self.running.push(call);
                    if runs_alone {
                        break;
                    }
                }
            }
        }
        if actions.is_empty() { self.say(String::new()) } else { Effect::Act(actions) }
    }

    fn finish(&mut self, call: ToolCall) -> Effect {
        let is_note = |result: &ToolResult| result.name == BuiltIn::Remember.name();
        if !self.waiting.is_empty() || !self.results.iter().all(is_note) {
            let problem = "finish must be called alone, once you have seen the results of your other calls";
            for call in [call].into_iter().chain(std::mem::take(&mut self.waiting)) {
                self.answer(call, Outcome::failed(problem));
            }
            return self.say(String::new());
        }
        match arguments_of(&call).and_then(|arguments| answer_in(&arguments, &self.answer)) {
            Ok(value) => {
                self.running.push(call);
                Effect::Check(value)
            }
            Err(problem) => self.reject(call, problem),
        }
    }

    fn reject(&mut self, call: ToolCall, reason: String) -> Effect {
        let shown = printable(&abridge(&reason, 800)).into_owned();
        self.task.rejected.push(Rejected { reply: call.arguments.clone(), reason: reason.clone() });
        self.answer(call, Outcome::failed(format_args!("that answer was rejected: {reason}")));
        let tries = self.task.rejected.len() as u64;
        if tries <= self.limits.retries.into() {
            return self.say(String::new());
        }
        let message = format!("no valid answer in {}: {shown}", count(tries, "try", "tries"));
        Effect::End(Err(Error::new(ErrorKind::InvalidReply, message)
            .with_hint("make the instructions clearer, allow more `retries`, or use a stronger model")))
    }

    fn answer(&mut self, call: ToolCall, mut outcome: Outcome) {
        outcome.text = match &*outcome.text {
            "" => "(no output)".to_owned(),
            text => abridge(text, MAX_RESULT_BYTES).into_owned(),
        };
        self.results.push(ToolResult { id: call.id.clone(), name: call.name.clone(), outcome: outcome.clone() });
        self.unreported.push(Step { reply: self.task.replies, call: Ok(call), outcome });
    }

    /// Sends the results so far and this text, if the model may reply again.
    fn say(&mut self, mut text: String) -> Effect {
        let mut results = std::mem::take(&mut self.results);
        let left = self.limits.steps.saturating_sub(self.task.replies);
        if left == 0 {
            let steps = count(self.limits.steps.into(), "step", "steps");
            return Effect::End(Err(Error::new(ErrorKind::Limit, format!("it didn't finish within {steps}"))
                .with_hint("raise `max_steps`, or give it a smaller task")));
        } else if left <= WARNED_STEPS {
            let last = results.last_mut().filter(|_| text.is_empty());
            let left = count(left.into(), "reply", "replies");
            *last.map_or(&mut text, |last| &mut last.outcome.text) += &format!("\n\n({left} left, finish included.)");
        }
        self.push(Message::Ours { results, text });
        if self.window_tokens > self.limits.context_tokens && self.log.len() > 1 {
            self.condense();
        }
        Effect::Ask
    }

    fn push(&mut self, message: Message) {
        let counted = if let Message::Model(turn) = &message { turn.tokens as usize } else { 0 };
        self.window_tokens = counted.max(self.window_tokens + message.bytes() / BYTES_PER_TOKEN);
        let message = Arc::new(message);
        self.log.push(message.clone());
        self.window.push(message);
    }

    fn overflowed(&mut self) -> Effect {
        let refused = self.window_tokens;
        self.limits.context_tokens = self.limits.context_tokens.min(refused * 3 / 4);
        self.condense();
        if self.window_tokens < refused * 9 / 10 {
            return Effect::Ask;
        }
        Effect::End(Err(Error::new(ErrorKind::Request, "the prompt is too long for the model, even when shortened")
            .with_hint("give it smaller inputs, or use a model with a larger context window")))
    }

    /// Starts the model afresh from a summary. Editing old messages instead would void the reasoning tied to them, and
    /// going down to half leaves many steps before the provider's cache is lost again.
    fn condense(&mut self) {
        if self.log.len() > 1 {
            let budget = (self.limits.context_tokens * BYTES_PER_TOKEN).saturating_sub(self.limits.fixed_bytes) / 2;
            let text = condensed(&self.log, self.task.position, budget);
            self.window_tokens = (self.limits.fixed_bytes + text.len()) / BYTES_PER_TOKEN;
            self.window = vec![Arc::new(Message::Ours { results: Vec::new(), text })];
        }
    }
}

fn arguments_of(call: &ToolCall) -> Result<Value, String> {
    match json::parse(&call.arguments, Syntax::Lenient) {
        _ if call.arguments.trim().is_empty() => Ok(Value::Object(Vec::new())),
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err("the arguments must be a JSON object".to_owned()),
        Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
    }
}
