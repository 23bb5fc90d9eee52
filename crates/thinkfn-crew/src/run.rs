//! One run: its journal, and where all else of it is kept.

use std::path::PathBuf;

use jiff::Timestamp;
use thinkfn::dynamic::text::{digest, hex};
use thinkfn::{Error, ErrorKind, Result};

use crate::files::{self, at};
use crate::job::Job;
use crate::journal::{FORMAT_VERSION, Journal};
use crate::repository::numbered;
use crate::state::{Entry, Origin, Progress, Work};
use crate::{Crew, Phase, unix};

/// The folder of tasks' branches. Git can't have them below the run's own.
pub(crate) const TASK_BRANCHES: &str = "crew-tasks";
const JOURNAL_FILE: &str = "journal.jsonl";

/// One go at one ticket.
pub struct Run<'a> {
    pub(crate) crew: &'a Crew,
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
    pub(crate) journal: Journal,
}

impl<'a> Run<'a> {
    pub(crate) fn open(crew: &'a Crew, id: String) -> Result<Self> {
        let folder = crew.runs_folder().join(&id);
        Ok(Self { crew, id, journal: Journal::open(folder.join(JOURNAL_FILE))?, folder })
    }

    /// The folder is made whole and then named, so that no run is ever half there.
    pub(crate) fn create(crew: &'a Crew, origin: Origin) -> Result<Self> {
        let (runs, name, branches) = (crew.runs_folder(), origin.ticket.run_name(), crew.repository.branch_names()?);
        crew.repository.make_state()?;
        let draft = std::fs::create_dir_all(&runs).and_then(|()| tempfile::tempdir_in(&runs)).map_err(at(&runs))?;
        // What an earlier repository at the same path left behind can't be in the way of a random name.
        let worktrees = crew.worktrees_folder()?.join(format!("{name}-{:08x}", files::random()? as u32));
        let created = Entry::Created { format: FORMAT_VERSION, time: Timestamp::now(), worktrees };
        Journal::create(&draft.path().join(JOURNAL_FILE), &[created, Entry::Planning(origin)])?;
        let has_branches =
            |id: &String| branches.iter().any(|branch| branch.starts_with(&format!("{TASK_BRANCHES}/{id}/")));
        let mut ids = numbered(&name).filter(|id| !has_branches(id));
        loop {
            let id = ids.next().unwrap_or_default();
            match std::fs::rename(&draft, runs.join(&id)) {
                Ok(()) => return Self::open(crew, id),
                Err(_) if runs.join(&id).exists() => {}
                Err(error) => return Err(at(&runs)(error)),
            }
        }
    }

    /// What it is called.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it has got to.
    pub fn phase(&self) -> Phase {
        self.journal.look(|state| state.phase)
    }

    pub(crate) fn work(&self, id: &str) -> Result<Work> {
        self.journal.look(|state| state.find(id).cloned()).ok_or_else(|| self.no_task(id))
    }

    pub(crate) fn update(&self, id: &str, change: impl FnOnce(&mut Progress)) -> Result<()> {
        self.journal.change(|state| Ok(state.find(id).map(|work| work.changed(change))))
    }

    pub(crate) fn no_task(&self, id: &str) -> Error {
        Error::new(ErrorKind::Input, format!("the run {} has no task called {id:?}", self.id))
            .with_hint("`thinkfn crew runs` lists the runs, and `thinkfn crew status RUN` a run's tasks")
    }

    /// The error for something that can't be done in its present phase.
    pub(crate) fn refusal(&self, what: &str) -> Error {
        let error =
            Error::new(ErrorKind::Conflict, format!("can't {what} the run {}: it is {}", self.id, self.phase()));
        let next = self.board().ok().and_then(|board| board.next);
        error.with_hint(next.unwrap_or_else(|| {
            if self.phase().is_over() { "start another with `thinkfn crew TICKET`" } else { "wait for it" }.into()
        }))
    }

    /// Whoever has this lock is the only one who changes the run's branches and worktrees.
    pub(crate) fn lock_file(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub(crate) fn is_watched(&self) -> bool {
        files::is_locked(&self.lock_file())
    }

    pub(crate) fn jobs(&self) -> PathBuf {
        self.folder.join("logs")
    }

    /// `owner` is a task's id, or a role's name after `_`.
    pub(crate) fn job(&self, owner: &str, number: u32) -> Job {
        Job { folder: self.jobs().join(owner).join(format!("{number:03}")) }
    }

    pub(crate) fn job_of(&self, work: &Work) -> Job {
        self.job(&work.task.id, work.progress.attempts)
    }

    pub(crate) fn worktree_path(&self, number: usize) -> PathBuf {
        self.journal.look(|state| state.worktrees.join(number.to_string()))
    }

    /// Agents of one name take turns, so each worktree has its own.
    pub(crate) fn agent_name(&self, worktree: usize) -> String {
        format!("crew-{}-{worktree}", self.id)
    }

    pub(crate) fn task_branch(&self, id: &str) -> String {
        format!("{TASK_BRANCHES}/{}/{id}", self.id)
    }

    /// What the names of the refs that hold its saved work start with.
    pub(crate) fn saved_refs(&self) -> String {
        format!("refs/thinkfn/{}/", self.id)
    }

    pub(crate) fn branch_ref(&self) -> String {
        self.journal.look(|state| format!("refs/heads/{}", state.branch))
    }

    pub(crate) fn base(&self) -> String {
        self.journal.look(|state| state.origin.base.clone())
    }
}

impl Crew {
    /// The folder of this repository's worktrees.
    pub(crate) fn worktrees_folder(&self) -> Result<PathBuf> {
        let chosen = std::env::var_os("THINKFN_WORKTREES").filter(|path| !path.is_empty()).map(PathBuf::from);
        let all = chosen.unwrap_or_else(unix::default_worktrees);
        let all = unix::own_folder(&all).and_then(|()| all.canonicalize()).map_err(at(&all))?;
        let root = &self.repository.root;
        let name = files::name_of(root);
        Ok(all.join(format!(
            "{}-{}",
            name.trim_start_matches('.'),
            hex(&digest([root.as_os_str().as_encoded_bytes()])[..4])
        )))
    }
}
