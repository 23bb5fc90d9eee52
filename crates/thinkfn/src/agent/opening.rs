//! Getting a run ready: its tools, its turn, its journal, its workspace and its record.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use thinkfn_backends::runtime;
use thinkfn_core::agent::Turn;
use thinkfn_core::json::Value;
use thinkfn_core::recording::Subject;
use thinkfn_core::rules::Kind;
use thinkfn_workspace::{Changes, Workspace};

use super::dialogue::{Exchange, Source, tools_of};
use super::driver::Driver;
use super::folder::{self, Folder};
use super::identity::{self, Claim, Setup};
use super::journal::Journal;
use super::record::{FORMAT_VERSION, as_value};
use super::toolbox::Bench;
use super::{Assignment, Report, State, replay, surroundings};
use crate::recordings::Recording;
use crate::store::Store;
use crate::store::runs::Row;
use crate::{Error, ErrorKind, Record, Result, Scope};

pub(super) struct Opened<'a> {
    pub(super) exchange: Exchange,
    pub(super) bench: Arc<Bench>,
    pub(super) recording: Option<Recording<'a>>,
}

impl<'a> Driver<'a> {
    /// Whatever can be refused is refused before the run is in the store.
    pub(super) async fn open(&mut self, earlier: Option<Exchange>, assignment: &Assignment) -> Result<Opened<'a>> {
        let (agent, settings, question) = (self.agent, self.settings, self.question);
        if agent.0.rules.could(Kind::Run) {
            agent.0.options.sandbox.enforcer()?;
        }
        let tools = match &earlier {
            Some(earlier) => earlier.tools.clone(),
            None => tools_of(agent, settings).await?,
        };
        let offered = agent.offer(&tools, &question.shape)?;
        let recording = self.recording(&offered.iter().map(|tool| &*tool.name).collect::<Vec<_>>(), assignment)?;
        let changed_from = self.folder.prepare(agent)?;
        if !agent.is_read_only(&tools) {
            self.turn_lock = Some(self.folder.lock(settings.client).await?);
        }
        let mut exchange = match earlier {
            Some(earlier) => earlier,
            None => {
                let setup = Setup::new(
                    agent,
                    question,
                    &offered,
                    surroundings::followed(agent, settings.client),
                    self.folder.memory()?,
                );
                Exchange::open(agent, settings, question, setup, tools, recorded_turns(recording.as_ref())?)?
            }
        };

        let id = Folder::new_run(&self.task);
        let new = Row {
            session: self.folder.session(&id),
            id,
            agent: agent.name().to_owned(),
            task: self.task.clone(),
            state: State::Running.name().to_owned(),
            launch: assignment.launch.as_ref().and_then(|launch| serde_json::to_string(launch).ok()),
            ..Row::default()
        };
        let (run, session, journal) = match &exchange.source {
            // Their answers must neither be kept nor be hidden by ones that were.
            Source::Recording(_) => (new.clone(), identity::own(&new)?, Journal::default()),
            Source::Model(_) if settings.client.fake().is_some() => {
                (new.clone(), identity::own(&new)?, Journal::default())
            }
            Source::Model(_) => {
                // What a conversation's task does depends on those before it, so no job can resume one.
                let scope = if assignment.dialogue.is_some() { Scope::default() } else { Scope::current() };
                let store = Store::in_folder(settings.state_folder());
                let Claim { store, row, session, earlier, among } =
                    assignment.identity.claim(&scope, store, question, &exchange.setup, new)?;
                if let Some(setup) = earlier {
                    exchange = Exchange::open(agent, settings, question, setup, exchange.tools, None)?;
                }
                self.claims = among;
                let journal = Journal::open(&store, &row)?;
                (row, session, journal)
            }
        };
        exchange.attachments = question.attachments.clone();
        let workspace = Workspace::open(surroundings::workspace(
            agent,
            settings,
            &self.folder,
            &run.session,
            exchange.seen.clone(),
        ))?;
        let bench = self.bench.insert(Bench::new(workspace, journal, self.watch.clone())).clone();
        self.is_live = !bench.journal.is_replaying() && session.metadata().is_ok_and(|about| about.len() == 0);
        self.watch.write_to(Some(session));
        *self.watch.edit() = Report {
            id: run.id,
            task: self.task.clone(),
            changes: Changes::in_folder(&folder::changes_of(&run.session)),
            session: run.session,
            followed: exchange.setup.followed.iter().map(|(name, _)| name.clone()).collect(),
            ..Report::default()
        };
        self.events.start(agent.name(), question, &self.watch.edit(), matches!(exchange.source, Source::Recording(_)));
        if self.is_live {
            self.emit_start(&exchange, &bench, changed_from);
        }
        self.warn_of_misspelt_rules(bench.clone()).await?;
        Ok(Opened { exchange, bench, recording })
    }

    async fn warn_of_misspelt_rules(&self, bench: Arc<Bench>) -> Result<()> {
        let agent = self.agent;
        if !agent.0.rules.has_hiding_rules() || agent.0.has_checked_rules.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        for rule in runtime::blocking(move || bench.workspace.rules_that_hide_nothing()).await? {
            let subject = format!("the rule {rule} matches nothing in {}", agent.workdir().display());
            self.settings.client.warn(&subject, &"check its spelling and its letter case");
        }
        Ok(())
    }

    fn recording(&self, tools: &[&str], assignment: &Assignment) -> Result<Option<Recording<'a>>> {
        if self.settings.client.fake().is_some() {
            return Ok(None);
        }
        match Recording::of(
            self.settings,
            self.question,
            Subject::Run { agent: self.agent.name(), task: &self.task, tools },
        )? {
            Some(_) if assignment.dialogue.is_some() => {
                Err(Error::new(ErrorKind::Config, "a conversation can't be recorded or replayed")
                    .with_hint("test it with a fake model, or unset `recordings`"))
            }
            recording => Ok(recording),
        }
    }

    fn emit_start(&self, exchange: &Exchange, bench: &Bench, changed_from: Option<serde_json::Value>) {
        let Report { id, followed, .. } = self.watch.edit().clone();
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
            ("inputs", Value::object(self.question.inputs.clone())),
            ("returns", self.question.shape.description().into()),
            ("memory_characters", exchange.setup.memory.chars().count().into()),
            ("followed", as_value(&followed)),
            ("protocol", protocol.into()),
            ("sandbox", bench.workspace.enforcer().map_or(Value::Null, |enforcer| enforcer.name().into())),
        ];
        self.watch
            .emit("start", fields.into_iter().chain(changed_from.map(|old| ("settings_changed_from", as_value(&old)))));
    }
}

/// The turns to replay, unless the model is to be asked.
fn recorded_turns(recording: Option<&Recording<'_>>) -> Result<Option<VecDeque<Turn>>> {
    let Some(recording) = recording.filter(|recording| recording.mode != Record::All) else { return Ok(None) };
    match recording.replies().and_then(|replies| replay::turns(&replies)) {
        None if recording.mode == Record::Nothing => Err(recording.lacking(None)),
        turns => Ok(turns),
    }
}
