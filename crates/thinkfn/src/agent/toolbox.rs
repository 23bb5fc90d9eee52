//! Carrying out actions: the rules, a person's approval, the intent, the tool and the receipt.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;
use thinkfn_backends::{Question, locked, runtime};
use thinkfn_core::agent::{Action, BuiltIn, Outcome};
use thinkfn_core::rules::Ruling;
use thinkfn_core::text::{abridge, printable};
use thinkfn_workspace::{Acted, Fate, Seen, Workspace};

use super::folder::Folder;
use super::journal::{Entry, Intent, Journal, Progress};
use super::{Agent, Approval, Denial, Tool, Watch};
use crate::events::RunWatch;
use crate::{Error, ErrorKind, Result};

/// What the threads that use the built-in tools share with the run.
pub(super) struct Bench {
    pub(super) workspace: Workspace,
    pub(super) journal: Journal,
    watch: Watch,
    /// Held from the start of a change until it is in the report.
    changing: Mutex<()>,
}

impl Bench {
    pub(super) fn new(workspace: Workspace, journal: Journal, watch: Watch) -> Arc<Self> {
        Arc::new(Self { workspace, journal, watch, changing: Mutex::default() })
    }

    /// Stops the tools, and waits until the report has all that they did.
    pub(super) fn close(&self) {
        self.workspace.stop();
        let _idle = locked(&self.changing);
        self.watch.edit().files_changed = self.workspace.close();
    }

    fn act(&self, tool: BuiltIn, action: &Action, is_approved: bool) -> Result<Acted> {
        let changes = matches!(tool, BuiltIn::Write | BuiltIn::Edit | BuiltIn::Run);
        let (_changing, failure) = (changes.then(|| self.changing.lock()), Cell::new(None));
        let announce = |intent| {
            self.announce(action, Intent::Workspace(intent))
                .map_err(|error| failure.set(Some(error)))
                .or(Err(io::Error::other("")))
        };
        let acted = self.workspace.act(tool, &action.arguments, is_approved, &announce);
        failure.take().map_or_else(|| Ok(self.noted(acted)), Err)
    }

    fn announce(&self, action: &Action, intent: Intent) -> Result<()> {
        let subject = action.arguments.get("path").filter(|_| matches!(intent, Intent::Workspace(_)));
        let what = format!("{} {}", action.tool, abridge(&subject.unwrap_or(&action.arguments).to_json(), 300));
        let is_slow = matches!(intent, Intent::Tool | Intent::Workspace(thinkfn_workspace::Intent::Run(_)));
        self.journal.append(&Entry::Intent(what, intent))?;
        if is_slow {
            let step = self.watch.edit().steps as usize;
            self.watch.emit(
                "intent",
                [("n", step.into()), ("tool", action.tool.as_str().into()), ("args", action.arguments.clone())],
            );
        }
        Ok(())
    }

    fn noted(&self, acted: Acted) -> Acted {
        self.watch.edit().add(&acted);
        acted
    }
}

pub(super) struct Toolbox<'a> {
    pub(super) agent: &'a Agent,
    pub(super) folder: &'a Folder,
    pub(super) question: &'a Question,
    pub(super) own: &'a [Tool],
    pub(super) seen: &'a Seen,
    pub(super) bench: &'a Arc<Bench>,
    pub(super) events: &'a RunWatch,
}

impl Toolbox<'_> {
    /// The outcome of each action: from its receipt if it has one, or else by carrying it out.
    pub(super) async fn outcomes(&self, actions: &[Action], progress: Progress) -> Result<Vec<Outcome>> {
        let Progress { receipts, unsettled, was_begun } = &progress;
        let outcome = async |(position, (action, receipt)): (usize, (&Action, &Option<Acted>))| {
            if let Some(acted) = receipt {
                acted.sight.iter().for_each(|sight| self.seen.add(sight.clone()));
                return Ok(self.bench.noted(acted.clone()).outcome);
            }
            let acted = match unsettled
                .as_ref()
                .map(|(what, intent)| self.recover(action, what, intent))
                .transpose()?
                .flatten()
            {
                Some(acted) => self.bench.noted(acted),
                None => {
                    let step = self.bench.watch.edit().steps;
                    self.events.tool(step, action, self.carry_out(action, *was_begun)).await?
                }
            };
            let outcome = acted.outcome.clone();
            self.bench.journal.append(&Entry::Receipt(position, Box::new(acted))).map(|()| outcome)
        };
        let outcomes: Vec<_> = actions.iter().zip(receipts).enumerate().map(&outcome).collect();
        try_join_all(outcomes).await
    }

    /// What came of an action that a crash left with no receipt; none if it is to be carried out now.
    fn recover(&self, action: &Action, what: &str, intent: &Intent) -> Result<Option<Acted>> {
        let fate = match intent {
            Intent::Workspace(intent) => self.bench.workspace.recover(intent),
            Intent::Note(note) if self.folder.memory()?.contains(&format!(": {note}\n")) => {
                Fate::Done(saved(note).into())
            }
            Intent::Note(_) => Fate::NotDone,
            Intent::Tool if self.own_tool(action).is_some_and(|tool| tool.is_retry_safe) => Fate::NotDone,
            Intent::Tool => Fate::Unknown,
        };
        let problem = match fate {
            Fate::Done(acted) => return Ok(Some(*acted)),
            Fate::NotDone => return Ok(None),
            Fate::Conflict => "was interrupted, and someone has changed that file since",
            Fate::Unknown => "was interrupted, and may or may not have taken effect",
        };
        let id = self.bench.watch.edit().id.clone();
        Err(Error::new(ErrorKind::Undecided, printable(&format!("{what} {problem}")))
            .with_hint(format!("find out, say so with `thinkfn resolve {id} complete|retry|abort`, and run it again")))
    }

    async fn carry_out(&self, action: &Action, is_approved: bool) -> Result<Acted> {
        let mut acted = self.attempt(action, is_approved).await?;
        let Some(Denial { tool, target, reason: rule }) = acted.question.take() else { return Ok(acted) };
        let approval = Approval {
            agent: self.agent.name().to_owned(),
            tool: tool.clone(),
            target: target.clone(),
            arguments: serde_json::to_value(&action.arguments).unwrap_or_default(),
            rule: rule.clone(),
        };
        if (self.agent.0.options.approver)(approval, self.question).await? {
            return self.attempt(action, true).await;
        }
        let reason = format!("the rule {rule} needs approval, which wasn't given");
        Ok(self.bench.noted(Denial { tool, target, reason }.into()))
    }

    async fn attempt(&self, action: &Action, is_approved: bool) -> Result<Acted> {
        let (rules, built_in) = (&self.agent.0.rules, BuiltIn::named(&action.tool));
        let ruling = match built_in {
            None => rules.tool(&action.tool),
            Some(BuiltIn::Remember) => rules.remember(),
            Some(tool) => {
                let (bench, action) = (self.bench.clone(), action.clone());
                return runtime::blocking(move || bench.act(tool, &action, is_approved)).await?;
            }
        };
        // A tool that the rules forbid isn't offered, so the engine never asks for one.
        if let (Ruling::Ask(reason), false) = (ruling, is_approved) {
            let question = Some(Denial { tool: action.tool.clone(), target: action.tool.clone(), reason });
            return Ok(Acted { question, ..Acted::default() });
        }
        let Some(tool) = self.own_tool(action) else { return self.remember(action) };
        if !tool.is_read_only {
            self.bench.announce(action, Intent::Tool)?;
        }
        let mut outcome = (tool.handler)(&action.arguments, self.question).await?;
        // The engine would cut it anyway, and the journal needn't hold the rest.
        outcome.text = abridge(&outcome.text, thinkfn_core::agent::MAX_RESULT_BYTES - 16).into_owned();
        Ok(outcome.into())
    }

    fn own_tool(&self, action: &Action) -> Option<&Tool> {
        self.own.iter().find(|tool| tool.name() == action.tool)
    }

    fn remember(&self, action: &Action) -> Result<Acted> {
        let note = action.arguments["note"].to_text();
        let words = note.split(|character: char| character.is_whitespace() || character.is_control());
        let note = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if note.is_empty() {
            return Ok(Outcome::failed("the note is empty").into());
        }
        self.bench.announce(action, Intent::Note(note.clone()))?;
        self.folder.remember(&note).map(|()| self.bench.noted(saved(&note)))
    }
}

fn saved(note: &str) -> Acted {
    Acted { note: Some(note.to_owned()), ..Outcome::done("saved").into() }
}
