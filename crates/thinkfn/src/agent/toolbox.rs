//! Carrying out one action: the rules, a person's approval, then the tool.

use std::sync::{Arc, Mutex, PoisonError};

use thinkfn_backends::{Question, runtime};
use thinkfn_core::agent::{Action, BuiltIn, Outcome};
use thinkfn_core::rules::Ruling;
use thinkfn_workspace::{Acted, Workspace};

use super::folder::Folder;
use super::{Agent, Approval, Denial, Tool, Watch};
use crate::Result;

/// What the threads that use the built-in tools share with the run.
pub(super) struct Bench {
    pub(super) workspace: Workspace,
    pub(super) watch: Watch,
    /// Held from the start of a change until it is in the report.
    changing: Mutex<()>,
}

impl Bench {
    pub(super) fn new(workspace: Workspace, watch: Watch) -> Arc<Self> {
        Arc::new(Self { workspace, watch, changing: Mutex::default() })
    }

    /// Stops the tools, and waits until the report has all that they did.
    pub(super) fn close(&self) {
        self.workspace.stop();
        let _idle = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        self.watch.edit().files_changed = self.workspace.close();
    }

    fn act(&self, tool: BuiltIn, action: &Action, is_approved: bool) -> Acted {
        let changes = matches!(tool, BuiltIn::Write | BuiltIn::Edit | BuiltIn::Run);
        let _changing = changes.then(|| self.changing.lock());
        let acted = self.workspace.act(tool, &action.arguments, is_approved);
        self.watch.edit().add(&acted);
        acted
    }
}

pub(super) struct Toolbox<'a> {
    pub(super) agent: &'a Agent,
    pub(super) folder: &'a Folder,
    pub(super) question: &'a Question,
    pub(super) own: &'a [Tool],
    pub(super) bench: &'a Arc<Bench>,
}

impl Toolbox<'_> {
    pub(super) async fn carry_out(&self, action: &Action) -> Result<Acted> {
        let mut acted = self.attempt(action, false).await?;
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
        let refused =
            Acted::from(Denial { tool, target, reason: format!("the rule {rule} needs approval, which wasn't given") });
        self.bench.watch.edit().add(&refused);
        Ok(refused)
    }

    async fn attempt(&self, action: &Action, is_approved: bool) -> Result<Acted> {
        let (rules, built_in) = (&self.agent.0.rules, BuiltIn::named(&action.tool));
        let ruling = match built_in {
            None => rules.tool(&action.tool),
            Some(BuiltIn::Remember) => rules.remember(),
            Some(tool) => {
                let (bench, action) = (self.bench.clone(), action.clone());
                return runtime::blocking(move || bench.act(tool, &action, is_approved)).await;
            }
        };
        // A tool that the rules forbid isn't offered, so the engine never asks for one.
        if let (Ruling::Ask(reason), false) = (ruling, is_approved) {
            let question = Some(Denial { tool: action.tool.clone(), target: action.tool.clone(), reason });
            return Ok(Acted { question, ..Acted::default() });
        }
        match self.own.iter().find(|tool| tool.name() == action.tool) {
            Some(tool) => (tool.handler)(&action.arguments, self.question).await.map(Acted::from),
            None => Ok(self.remember(&action.arguments["note"].to_text()).into()),
        }
    }

    fn remember(&self, note: &str) -> Outcome {
        let words = note.split(|character: char| character.is_whitespace() || character.is_control());
        let note = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if note.is_empty() {
            return Outcome::failed("the note is empty");
        }
        self.folder.remember(&note).map_or_else(
            |error| Outcome::failed(error.message()),
            |()| {
                self.bench.watch.edit().notes.push(note);
                Outcome::done("saved")
            },
        )
    }
}
