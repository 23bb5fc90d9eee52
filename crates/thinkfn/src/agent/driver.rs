//! One run: it carries out the engine's effects, and keeps the record. Every front end's tasks come through here.

use std::fs::File;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{Either, select, try_join_all};
use thinkfn_backends::{Question, runtime};
use thinkfn_core::agent::{Action, BuiltIn, Effect, Event};
use thinkfn_core::json::Value;
use thinkfn_core::prompt;
use thinkfn_core::recording::Subject;
use thinkfn_workspace::{Changes, Workspace};

use super::dialogue::{Exchange, Source, tools_of};
use super::folder::{self, Folder};
use super::record::{FORMAT_VERSION, as_value};
use super::replay::{self, Recorded};
use super::toolbox::{Bench, Toolbox};
use super::{Agent, Dialogue, Report, Run, Watch, surroundings};
use crate::recordings::{Entry, Recording};
use crate::settings::Resolved;
use crate::trace::Account;
use crate::{Error, ErrorKind, Record, Result, Scope, input, unix};

impl Agent {
    /// Runs a task until `accept` takes a value that fits the question's shape. Dropping the future stops the run, and
    /// waits only until its commands have been killed and their changes noted.
    ///
    /// An error from `accept` of the kind [`ErrorKind::InvalidReply`] goes back to the model; any other ends the run.
    #[doc(hidden)]
    pub async fn drive<T>(
        &self,
        mut question: Question,
        dialogue: Option<Dialogue>,
        watch: Watch,
        accept: impl Fn(&Value) -> Result<T>,
    ) -> Result<Run<T>> {
        input::check(&question)?;
        let task = question.name.as_deref().unwrap_or("call").to_owned();
        question.name = Some(format!("{}.{task}", self.name()).into());
        let is_conversation = dialogue.is_some();
        let mut kept = dialogue.unwrap_or_default().0.lock_owned().await;
        let earlier = kept.take();
        question.attachments.splice(..0, earlier.iter().flat_map(|earlier| earlier.attachments.clone()));

        let (client, question) = (self.client(), Arc::new(question));
        // A program's opening for its functions isn't meant for its agents.
        let own = self.0.options.settings.clone().or(&crate::Settings::new().system(""));
        let settings = Resolved::new(&client, &own)?;
        let mut driver = Driver {
            agent: self,
            settings: &settings,
            question: &question,
            folder: Folder::of(self, &settings)?,
            account: Account::new(&settings, &question),
            replies: Vec::new(),
            task,
            watch,
            began: Instant::now(),
            bench: None,
            lock: None,
        };
        let run = Scope::current();
        let run = run
            .unless_cancelled(within(self.0.options.timeout, Box::pin(driver.run(earlier, is_conversation, accept))));
        let outcome = run.await.map(|(checked, exchange)| {
            *kept = Some(exchange);
            checked
        });
        driver.finish(outcome)
    }
}

struct Driver<'a> {
    agent: &'a Agent,
    settings: &'a Resolved<'a>,
    question: &'a Arc<Question>,
    task: String,
    folder: Folder,
    watch: Watch,
    account: Account<'a>,
    replies: Vec<Recorded>,
    began: Instant,
    /// There from when the run has started until its end has been recorded.
    bench: Option<Arc<Bench>>,
    lock: Option<File>,
}

impl<'a> Driver<'a> {
    async fn run<T>(
        &mut self,
        earlier: Option<Exchange>,
        is_conversation: bool,
        accept: impl Fn(&Value) -> Result<T>,
    ) -> Result<((T, Value), Exchange)> {
        let (agent, settings, question) = (self.agent, self.settings, self.question);
        let changed_from = self.folder.prepare(agent)?;
        let tools = match &earlier {
            Some(earlier) => earlier.tools.clone(),
            None => tools_of(agent, settings).await?,
        };
        let recording = self.recording(&tools, is_conversation)?;
        if !agent.is_read_only(&tools) {
            self.lock = Some(self.folder.lock(settings.client).await?);
        }
        let mut exchange = match earlier {
            Some(earlier) => earlier,
            None => {
                Exchange::open(agent, settings, &self.folder, question, tools, recorded_turns(recording.as_ref())?)?
            }
        };
        exchange.attachments = question.attachments.clone();
        let bench = self.start(&exchange, changed_from)?;

        let mut checked = None;
        let mut effect = exchange.engine.begin(prompt::task(&question.instructions, &question.inputs, &question.shape));
        loop {
            let event = match effect {
                Effect::Ask => self.ask(&mut exchange, recording.as_ref()).await?,
                Effect::Act(actions) => self.act(&actions, &exchange, &bench).await?,
                Effect::Check(value) => Event::Checked(match accept(&value) {
                    Ok(accepted) => checked.replace((accepted, value)).and(None),
                    Err(error) if error.kind() == ErrorKind::InvalidReply => Some(error.message().to_owned()),
                    Err(error) => return Err(error),
                }),
                Effect::End(ended) => {
                    self.account.rejected = exchange.engine.rejected().to_vec();
                    break ended?;
                }
            };
            effect = exchange.engine.handle(event);
            self.watch.edit().steps = exchange.engine.replies();
            exchange.engine.take_steps().into_iter().for_each(|step| self.watch.emit_step(step));
        }
        if let (Some(recording), Source::Model(speaker)) = (recording, &exchange.source) {
            let entry = Entry { replies: serde_json::value::to_raw_value(&self.replies).ok(), ..Entry::default() };
            recording.save(entry, Some(&speaker.route().name), speaker.route().model.as_deref());
        }
        Ok((checked.ok_or_else(|| Error::new(ErrorKind::Program, "the run ended with no value"))?, exchange))
    }

    fn recording(&self, tools: &[super::Tool], is_conversation: bool) -> Result<Option<Recording<'a>>> {
        if self.settings.client.fake().is_some() {
            return Ok(None);
        }
        let offered = self.agent.offer(tools, &self.question.shape)?;
        let tools: Vec<_> = offered.iter().map(|tool| tool.name.as_str()).collect();
        match Recording::of(
            self.settings,
            self.question,
            Subject::Run { agent: self.agent.name(), task: &self.task, tools: &tools },
        )? {
            Some(_) if is_conversation => {
                Err(Error::new(ErrorKind::Config, "a conversation can't be recorded or replayed")
                    .with_hint("test it with a fake model, or unset `recordings`"))
            }
            recording => Ok(recording),
        }
    }

    /// Opens the workspace and the record.
    fn start(&mut self, exchange: &Exchange, changed_from: Option<serde_json::Value>) -> Result<Arc<Bench>> {
        let id = Folder::new_run(&self.task);
        let session = self.folder.session(&id);
        let workspace =
            surroundings::workspace(self.agent, self.settings, &self.folder, &session, exchange.seen.clone());
        let bench = Bench::new(Workspace::open(workspace)?, self.watch.clone());
        let file = unix::private_file().append(true).create(true).open(&session);
        self.watch.write_to(Some(file.map_err(|error| self.folder.failed(error))?));
        *self.watch.edit() = Report {
            id: id.clone(),
            task: self.task.clone(),
            changes: Changes::in_folder(&folder::changes_of(&session)),
            session,
            followed: exchange.followed.clone(),
            ..Report::default()
        };
        let protocol = match &exchange.source {
            Source::Model(speaker) => speaker.protocol_name(),
            Source::Recording(_) => "replay",
        };
        let fields = [
            ("format", FORMAT_VERSION.into()),
            ("id", Value::String(id)),
            ("agent", self.agent.name().into()),
            ("task", self.task.as_str().into()),
            ("instructions", (*self.question.instructions).into()),
            ("inputs", Value::Object(self.question.inputs.clone())),
            ("returns", self.question.shape.description().into()),
            ("memory_characters", exchange.memory_characters.into()),
            ("followed", as_value(&exchange.followed)),
            ("protocol", protocol.into()),
            ("sandbox", bench.workspace.enforcer().map_or(Value::Null, |enforcer| enforcer.name().into())),
        ];
        self.watch
            .emit("start", fields.into_iter().chain(changed_from.map(|old| ("settings_changed_from", as_value(&old)))));
        Ok(self.bench.insert(bench).clone())
    }

    async fn ask(&mut self, exchange: &mut Exchange, recording: Option<&Recording<'_>>) -> Result<Event> {
        let event = match &mut exchange.source {
            Source::Model(speaker) => {
                self.account.asks(speaker.route());
                speaker.ask(&exchange.engine, self.settings, self.question, &self.watch).await?
            }
            Source::Recording(turns) => {
                self.account.recalled(crate::Source::Recording, None);
                let ran_out = Error::new(ErrorKind::NotRecorded, "its replies ran out before the task was done");
                let ran_out = || recording.map_or(ran_out.clone(), |recording| recording.lacking(Some(ran_out)));
                Event::Replied(
                    turns.pop_front().ok_or_else(|| ran_out().with_hint("record it again, with THINKFN_RECORD=1"))?,
                )
            }
        };
        if let Event::Replied(turn) = &event {
            self.account.turns.push(self.replies.push_mut(turn.into()).raw.clone());
        }
        Ok(event)
    }

    async fn act(&self, actions: &[Action], exchange: &Exchange, bench: &Arc<Bench>) -> Result<Event> {
        for action in
            actions.iter().filter(|action| BuiltIn::named(&action.tool).is_none_or(|tool| tool == BuiltIn::Run))
        {
            let step = exchange.engine.replies() as usize;
            self.watch.emit(
                "intent",
                [("n", step.into()), ("tool", action.tool.as_str().into()), ("args", action.arguments.clone())],
            );
        }
        let toolbox =
            Toolbox { agent: self.agent, folder: &self.folder, question: self.question, own: &exchange.tools, bench };
        let acted = try_join_all(actions.iter().map(|action| toolbox.carry_out(action))).await?;
        Ok(Event::Acted(acted.into_iter().map(|acted| acted.outcome).collect()))
    }

    fn finish<T>(mut self, outcome: Result<(T, Value)>) -> Result<Run<T>> {
        self.close(outcome.as_ref().map(|(_, value)| value).map_err(Error::message));
        let (report, name) = (self.watch.report(), self.question.name.as_deref().unwrap_or_default());
        match (self.account.finish(outcome), report) {
            (Ok(answer), report) => Ok(Run { value: answer.value, report: report.unwrap_or_default() }),
            (Err(error), Some(report)) => {
                Err(error.map_message(|message| format!("{name}: {message}")).with_detail(report))
            }
            (Err(error), None) => Err(error),
        }
    }

    /// Stops the tools, and ends the record.
    fn close(&mut self, outcome: Result<&Value, &str>) {
        let Some(bench) = self.bench.take() else { return };
        bench.close();
        let report = {
            let mut report = self.watch.edit();
            (report.seconds, report.error) = (self.began.elapsed().as_secs_f64(), outcome.err().map(str::to_owned));
            report.clone()
        };
        self.account.usage = report.usage;
        let (event, ending) = match outcome {
            Ok(value) => ("finish", ("value", value.clone())),
            Err(message) => ("error", ("error", message.into())),
        };
        let fields = [
            ("n", (report.steps as usize).into()),
            ending,
            ("files_changed", as_value(&report.files_changed)),
            ("commands", as_value(&report.commands)),
            ("denied", as_value(&report.denied)),
            ("usage", as_value(&report.usage)),
        ];
        self.watch.emit(event, fields);
        self.watch.write_to(None);
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.close(Err("the run was cancelled"));
    }
}

/// The turns to replay, unless the model is to be asked.
fn recorded_turns(
    recording: Option<&Recording<'_>>,
) -> Result<Option<std::collections::VecDeque<thinkfn_core::agent::Turn>>> {
    let Some(recording) = recording.filter(|recording| recording.mode != Record::All) else { return Ok(None) };
    match recording.replies().and_then(|replies| replay::turns(&replies)) {
        None if recording.mode == Record::Nothing => Err(recording.lacking(None)),
        turns => Ok(turns),
    }
}

async fn within<T>(limit: Option<std::time::Duration>, work: impl Future<Output = Result<T>> + Unpin) -> Result<T> {
    let Some(limit) = limit else { return work.await };
    // The clock comes first, so that it starts before any work that blocks.
    match select(pin!(runtime::sleep(limit)), work).await {
        Either::Right((outcome, _)) => outcome,
        Either::Left((slept, _)) => {
            slept.and(Err(Error::new(ErrorKind::Limit, format!("it didn't finish within {limit:?}"))
                .with_hint("raise `timeout`, or give it a smaller task")))
        }
    }
}
