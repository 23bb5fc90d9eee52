//! A run's changes, as events for `thinkfn watch`.

use thinkfn::dynamic::Events;

use crate::Phase;
use crate::state::{Entry, State};

/// What some entries are about.
pub(crate) struct News {
    events: Events,
    tasks: Vec<String>,
}

impl News {
    /// None if nobody listens.
    pub(crate) fn of(entries: &[Entry]) -> Option<Self> {
        let tasks = entries.iter().flat_map(|entry| match entry {
            Entry::Started { plan, .. } => plan.tasks.iter().map(|task| task.id.clone()).collect(),
            Entry::Task { id, .. } => vec![id.clone()],
            _ => Vec::new(),
        });
        Events::current().map(|events| Self { events, tasks: tasks.collect() })
    }

    /// `state` is as the entries have left it, and `before` is its phase without them.
    pub(crate) fn tell(self, run: &str, state: &State, before: Phase) {
        for work in self.tasks.iter().filter_map(|id| state.find(id)) {
            let line = self
                .events
                .line("crew.task")
                .with("run", run)
                .with("task", &work.task.id)
                .with("state", work.progress.stage);
            line.preview("title", Some(&work.task.title)).preview("problem", work.progress.problem.as_deref()).send();
        }
        if state.phase != before {
            self.events.line("crew.phase").with("run", run).with("state", state.phase).send();
        }
    }
}
