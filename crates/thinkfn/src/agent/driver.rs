//! One run: it carries out the engine's effects, or replays them from the journal. Every front end comes through here.

use std::fs::File;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use thinkfn_backends::{Question, locked, runtime};
use thinkfn_core::agent::{Action, Effect, Event};
use thinkfn_core::json::Value;
use thinkfn_core::prompt;

use super::dialogue::{Exchange, Source};
use super::folder::Folder;
use super::identity::UNDECLARED;
use super::journal::Entry;
use super::opening::Opened;
use super::record::{as_value, target_of};
use super::replay::Recorded;
use super::toolbox::{Bench, Toolbox};
use super::{Agent, Denial, Dialogue, Identity, Launch, Run, State, Watch};
use crate::events::RunWatch;
use crate::recordings::{self, Recording};
use crate::settings::Resolved;
use crate::store::runs::Claims;
use crate::trace::Account;
use crate::{Error, ErrorKind, Result, Scope, Settings, Usage, input};

/// What a front end says of a run, besides its question.
#[derive(Default)]
pub struct Assignment {
    /// The conversation that it is part of.
    pub dialogue: Option<Dialogue>,
    /// Where it reports.
    pub watch: Watch,
    /// How it is found again.
    pub identity: Identity,
    /// How to start it again, if the command line did.
    pub launch: Option<Launch>,
    /// Settings that win over the agent's.
    pub settings: Settings,
}

impl Agent {
    /// Runs a task until `accept` takes a value that fits the question's shape. Dropping the future stops the run, and
    /// waits only until its commands have been killed and their changes noted.
    ///
    /// An error from `accept` of the kind [`ErrorKind::InvalidReply`] goes back to the model; any other ends the run.
    #[doc(hidden)]
    pub async fn drive<T>(
        &self,
        mut question: Question,
        assignment: Assignment,
        accept: impl Fn(&Value) -> Result<T>,
    ) -> Result<Run<T>> {
        input::check(&question)?;
        let task = question.name.as_deref().unwrap_or(UNDECLARED).to_owned();
        question.name = Some(format!("{}.{task}", self.name()).into());
        let mut kept = assignment.dialogue.clone().unwrap_or_default().0.lock_owned().await;
        let earlier = kept.take();
        question.attachments.splice(..0, earlier.iter().flat_map(|earlier| earlier.attachments.clone()));

        let (client, question) = (self.client(), Arc::new(question));
        // A program's opening for its functions isn't meant for its agents.
        let own = assignment.settings.clone().or(&self.0.options.settings).or(&Settings::new().system(""));
        let settings = Resolved::new(&client, &own)?;
        let mut driver = Driver {
            agent: self,
            settings: &settings,
            question: &question,
            folder: Folder::of(self, &settings)?,
            account: Account::new(&settings, &question),
            events: RunWatch::new(self.name(), &question),
            replies: Vec::new(),
            task,
            watch: assignment.watch.clone(),
            began: Instant::now(),
            bench: None,
            claims: Claims::default(),
            is_live: false,
            ending: State::Interrupted,
            turn_lock: None,
        };
        let (scope, run) = (Scope::current(), Box::pin(driver.run(earlier, &assignment, accept)));
        let outcome = scope.unless_cancelled(within(self.0.options.timeout, run)).await.map(|(checked, exchange)| {
            *kept = Some(exchange);
            checked
        });
        driver.finish(outcome)
    }
}

pub(super) struct Driver<'a> {
    pub(super) agent: &'a Agent,
    pub(super) settings: &'a Resolved<'a>,
    pub(super) question: &'a Arc<Question>,
    pub(super) task: String,
    pub(super) folder: Folder,
    pub(super) watch: Watch,
    pub(super) events: RunWatch,
    account: Account<'a>,
    replies: Vec<Recorded>,
    began: Instant,
    /// There from when the run has started until its end has been recorded.
    pub(super) bench: Option<Arc<Bench>>,
    /// The runs that its durable job has taken, this one among them.
    pub(super) claims: Claims,
    /// Whether it is doing anything new. What is only replayed is in the record already.
    pub(super) is_live: bool,
    ending: State,
    /// Keeps the agent's other runs waiting.
    pub(super) turn_lock: Option<File>,
}

impl Driver<'_> {
    async fn run<T>(
        &mut self,
        earlier: Option<Exchange>,
        assignment: &Assignment,
        accept: impl Fn(&Value) -> Result<T>,
    ) -> Result<((T, Value), Exchange)> {
        let Opened { mut exchange, bench, recording } = self.open(earlier, assignment).await?;
        let (question, mut checked) = (self.question, None);
        let mut effect = exchange.engine.begin(prompt::task(&question.instructions, &question.inputs, &question.shape));
        loop {
            let event = match effect {
                Effect::Ask => self.ask(&mut exchange, &bench, recording.as_ref()).await?,
                Effect::Act(actions) => self.act(&actions, &exchange, &bench).await?,
                Effect::Check(value) => match bench.journal.next_objection().ok_or(()).map_err(|()| accept(&value)) {
                    Ok(objection) => objection,
                    Err(Ok(accepted)) => {
                        checked = Some((accepted, value));
                        Event::Checked(None)
                    }
                    Err(Err(error)) if error.kind() == ErrorKind::InvalidReply => {
                        self.journalled(&bench, Event::Checked(Some(error.message().to_owned())), Usage::default())?
                    }
                    Err(Err(error)) => return Err(error),
                },
                Effect::End(ended) => {
                    self.account.rejected = exchange.engine.rejected().to_vec();
                    self.watch.edit().retries = self.account.rejected.len() as u32;
                    self.ending = if ended.is_ok() { State::Completed } else { State::Failed };
                    break ended?;
                }
            };
            effect = exchange.engine.handle(event);
            self.watch.edit().steps = exchange.engine.replies();
            for step in exchange.engine.take_steps() {
                if let Some((tool, arguments, reason)) = step.withheld_tool() {
                    let target = target_of(&arguments).unwrap_or(tool).to_owned();
                    self.watch.edit().denied.push(Denial { tool: tool.to_owned(), target, reason: reason.to_owned() });
                }
                if self.is_live {
                    self.events.step(&step);
                    self.watch.emit_step(step);
                }
            }
        }
        if let (Some(recording), Source::Model(speaker)) = (recording, &exchange.source) {
            let replies = serde_json::value::to_raw_value(&self.replies).ok();
            recording.save(
                recordings::Entry { replies, ..Default::default() },
                Some(&speaker.route().name),
                speaker.route().model.as_deref(),
            );
        }
        Ok((checked.ok_or_else(|| Error::new(ErrorKind::Program, "the run ended with no value"))?, exchange))
    }

    async fn ask(
        &mut self,
        exchange: &mut Exchange,
        bench: &Bench,
        recording: Option<&Recording<'_>>,
    ) -> Result<Event> {
        let event = match (bench.journal.next_turn()?, &mut exchange.source) {
            (Some((event, usage)), _) => {
                self.watch.edit().usage += usage;
                event
            }
            (None, Source::Model(speaker)) => {
                self.go_live(bench)?;
                let signature = speaker.signature(self.agent.0.options.max_steps);
                if bench.journal.is_other_speaker(&signature) {
                    let event = self.journalled(bench, Event::HandedOver, Usage::default())?;
                    return bench.journal.set_speaker(signature).map(|()| event);
                }
                bench.journal.set_speaker(signature)?;
                self.account.asks(speaker.route());
                let (mut usage, replied) =
                    (Usage::default(), self.events.asks(self.question, exchange.engine.replies() + 1, speaker.route()));
                let event = speaker.ask(&exchange.engine, self.settings, self.question, &self.watch, &mut usage).await;
                replied(event.as_ref().err(), usage);
                self.account.usage += usage;
                self.watch.edit().usage += usage;
                self.journalled(bench, event?, usage)?
            }
            (None, Source::Recording(turns)) => {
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

    async fn act(&mut self, actions: &[Action], exchange: &Exchange, bench: &Arc<Bench>) -> Result<Event> {
        let progress = bench.journal.progress(actions.len())?;
        if progress.receipts.iter().any(Option::is_none) {
            self.go_live(bench)?;
        }
        let (own, seen) = (&exchange.tools, &exchange.seen);
        let toolbox = Toolbox {
            agent: self.agent,
            folder: &self.folder,
            question: self.question,
            own,
            seen,
            bench,
            events: &self.events,
        };
        toolbox.outcomes(actions, progress).await.map(Event::Acted)
    }

    fn journalled(&mut self, bench: &Bench, event: Event, usage: Usage) -> Result<Event> {
        self.go_live(bench)?;
        bench.journal.append(&Entry::Event(event.clone(), usage)).map(|()| event)
    }

    fn go_live(&mut self, bench: &Bench) -> Result<()> {
        if !std::mem::replace(&mut self.is_live, true) {
            let steps = self.watch.edit().steps as usize;
            self.watch.emit("resume", [("n", steps.into())]);
            bench.journal.set_state(State::Running, None)?;
        }
        Ok(())
    }

    fn finish<T>(mut self, outcome: Result<(T, Value)>) -> Result<Run<T>> {
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Undecided) {
            self.ending = State::NeedsAttention;
        } else if outcome.is_ok() && !self.is_live {
            self.account.recalled(crate::Source::Journal, None);
        }
        self.close(outcome.as_ref().map(|(_, value)| value));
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
    fn close(&mut self, ended: Result<&Value, &Error>) {
        let (Some(bench), outcome) = (self.bench.take(), ended.map_err(Error::message)) else { return };
        bench.close();
        let report = {
            let mut report = self.watch.edit();
            (report.seconds, report.error) = (self.began.elapsed().as_secs_f64(), outcome.err().map(str::to_owned));
            report.clone()
        };
        self.events.end(ended, &report, self.account.usage);
        // If this fails, the run shows as interrupted, and resuming it sets that right.
        let _ = bench.journal.set_state(self.ending, outcome.err());
        if self.is_live {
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
        }
        self.watch.write_to(None);
        // A job that tries the task again then goes on with this run.
        if !matches!(self.ending, State::Completed | State::Failed) {
            locked(&self.claims).remove(&report.id);
        }
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        self.close(Err(&Error::new(ErrorKind::Cancelled, "the run was cancelled")));
    }
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = Result<T>> + Unpin) -> Result<T> {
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
