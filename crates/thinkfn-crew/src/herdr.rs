//! Herdr, if it is running: a tab for the run, a pane for each worker, and notifications.
//!
//! A pane only follows its worker's log. So closing one stops nothing, and nothing that Herdr refuses holds up the run.

use std::process::{Command, Stdio};
use std::sync::{Mutex, Once, OnceLock};

use serde_json::Value;
use thinkfn::dynamic::{is_on, locked};

use crate::Run;
use crate::state::Entry;

pub(crate) struct Herdr<'a> {
    run: &'a Run<'a>,
    is_running: OnceLock<bool>,
    opening: Mutex<()>,
    warning: Once,
}

/// Closed when dropped.
pub(crate) struct Pane(String);

impl<'a> Herdr<'a> {
    pub(crate) fn new(run: &'a Run<'a>) -> Self {
        Self { run, is_running: OnceLock::new(), opening: Mutex::default(), warning: Once::new() }
    }

    pub(crate) fn pane(&self, task: &str) -> Option<Pane> {
        self.is_running().then_some(())?;
        let pane = self.open_pane(task);
        if pane.is_none() {
            self.warning.call_once(|| self.run.crew.note("warning: Herdr opened no pane, so the work goes on without"));
        }
        pane
    }

    pub(crate) fn notify(&self, news: &str, sound: &str) {
        if self.is_running() {
            call(&["notification", "show", &format!("The run {} {news}", self.run.id), "--sound", sound]);
        }
    }

    pub(crate) fn close_tab(&self) {
        if let Some((tab, _)) = self.run.journal.look(|state| state.herdr_tab.clone()).filter(|_| self.is_running()) {
            call(&["tab", "close", &tab]);
        }
    }

    fn is_running(&self) -> bool {
        let is_set = |name| std::env::var(name).is_ok_and(|value| is_on(&value));
        *self
            .is_running
            .get_or_init(|| !is_set("THINKFN_NO_HERDR") && !is_set("THRAWN_NO_HERDR") && call(&["status"]).is_some())
    }

    fn open_pane(&self, task: &str) -> Option<Pane> {
        let _one_at_a_time = locked(&self.opening);
        let (run, folder) = (self.run, self.run.folder.to_str()?);
        let split = call(&["pane", "split", &self.root_pane()?, "--direction", "down", "--cwd", folder, "--no-focus"])?;
        let pane = Pane(split["result"]["pane"]["pane_id"].as_str()?.to_owned());
        let words =
            run.crew.program.iter().filter_map(|word| word.to_str()).chain(["crew", "logs", &run.id, task, "--follow"]);
        call(&["pane", "run", &pane.0, &shlex::try_join(words).ok()?])?;
        call(&["pane", "rename", &pane.0, task]);
        call(&["pane", "report-agent", &pane.0, "--source", "thinkfn", "--agent", task, "--state", "working"]);
        Some(pane)
    }

    /// The first pane of the run's tab, which is made unless it is still there.
    fn root_pane(&self) -> Option<String> {
        let run = self.run;
        if let Some((_, pane)) =
            run.journal.look(|state| state.herdr_tab.clone()).filter(|(tab, _)| call(&["tab", "get", tab]).is_some())
        {
            return Some(pane);
        }
        let current = call(&["pane", "current"]).unwrap_or_default();
        let workspace = current["result"]["pane"]["workspace_id"].as_str().map_or(vec![], |id| vec!["--workspace", id]);
        let options = ["tab", "create", "--label", &run.id, "--cwd", run.crew.repository.root.to_str()?, "--no-focus"];
        let made = call(&[&options[..], &workspace].concat())?;
        let id_of = |part: &str, name: &str| made["result"][part][name].as_str().map(str::to_owned);
        let (tab, pane) = id_of("tab", "tab_id").zip(id_of("root_pane", "pane_id"))?;
        run.journal.add(Entry::HerdrTab { tab, pane: pane.clone() }).ok().map(|()| pane)
    }
}

impl Drop for Pane {
    fn drop(&mut self) {
        call(&["pane", "close", &self.0]);
    }
}

/// What Herdr answers, if it agrees.
fn call(arguments: &[&str]) -> Option<Value> {
    let output = Command::new("herdr").args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap_or_default())
}
