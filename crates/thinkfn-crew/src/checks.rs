//! Checking the merged work, and finding out which way a check that fails does so.

use std::collections::HashSet;
use std::path::PathBuf;

use thinkfn::dynamic::locked;
use thinkfn::{ErrorKind, Result};

use crate::config::checks_at;
use crate::git::at_once;
use crate::shell::Ran;
use crate::state::Entry;
use crate::watch::Watcher;
use crate::{CheckFailure, Receipt, Run, Verdict};

/// The shell's codes for a program that can't be run or found.
const NOT_RUNNABLE: [i32; 2] = [126, 127];
/// What make, npm and just say of a target that they lack.
const NO_SUCH_TARGET: [&str; 3] = ["No rule to make target", "Missing script", "does not contain recipe"];

/// One round of checks, in one worktree.
struct Round<'a> {
    watcher: &'a Watcher<'a>,
    worktree: usize,
    log: PathBuf,
    tip: String,
}

impl Run<'_> {
    /// The owner's checks at the base commit, which nothing can take away, and then those in the settings now.
    pub(crate) fn owners_checks(&self) -> Result<Vec<String>> {
        Ok(together(&checks_at(&self.crew.repository.git, &self.base())?, &self.crew.config()?.checks))
    }
}

/// Each once.
pub(crate) fn together(first: &[String], then: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    first.iter().chain(then).filter(|check| seen.insert(*check)).cloned().collect()
}

impl Watcher<'_> {
    /// A receipt for the branch as it is, or why there can be none.
    pub(crate) fn integrate(&self) -> Result<Result<Receipt, String>> {
        let (run, tip) = (self.run, locked(&self.last_tip).clone());
        let (plan, earlier) =
            run.journal.look(|state| (state.plan.clone().unwrap_or_default(), state.check_failure.clone()));
        if let Some(failure) = earlier.filter(|failure| failure.commit == tip) {
            return Ok(Err(failure.to_string()));
        }
        let owners = run.owners_checks()?;
        let checks = together(&owners, &plan.checks);
        if owners.is_empty() && !self.config.allow_no_checks {
            return Ok(Err("the project has no checks, so nothing shows that the work is right\nhint: add `checks` under [crew] in thinkfn.toml".into()));
        }
        run.journal.add(Entry::Integrating)?;
        let log = run.job("_checks", run.journal.look(|state| state.check_rounds)).log();
        let round = Round { watcher: self, worktree: self.free_worktree(&HashSet::new())?, log, tip };
        match round.run(&checks) {
            Ok(None) => Receipt::issue(self, round.tip, checks).map(Ok),
            Ok(Some(failure)) => {
                self.worktrees.discard_changes(round.worktree)?;
                run.journal.add(Entry::CheckFailed(failure.clone())).map(|()| Err(failure.to_string()))
            }
            Err(error) => Err(error),
        }
    }
}

impl Round<'_> {
    fn run(&self, checks: &[String]) -> Result<Option<CheckFailure>> {
        let (run, worktrees) = (self.watcher.run, &self.watcher.worktrees);
        let failure = |command: &str, output, verdict| {
            Ok(Some(CheckFailure { commit: self.tip.clone(), command: command.to_owned(), output, verdict }))
        };
        let (furnished, marked) =
            at_once(|| Ok(self.go_to(&self.tip)), || self.watcher.marked_files(&run.base(), &self.tip))?;
        match (furnished, marked) {
            (_, Some(marked)) => return failure("no conflict markers", marked, Verdict::Untidy),
            (Err(error), _) if error.kind() == ErrorKind::Program => {
                // A check that can't fail does so only where setup does.
                let verdict = self.triage("true", &Ran { code: Some(1), output: String::new() })?;
                let verdict = if verdict == Verdict::CannotRunOnBase { Verdict::FailsOnBase } else { verdict };
                return failure(&self.watcher.config.setup, error.to_string(), verdict);
            }
            (furnished, None) => furnished?,
        }
        for check in checks {
            let ran = self.shell(check)?;
            if !ran.is_success() {
                return failure(check, ran.output.clone(), self.triage(check, &ran)?);
            }
        }
        let git = worktrees.git_in(self.worktree);
        let mut status = git.status()?;
        if !status.is_clean() {
            // A file whose line ends don't suit its attributes shows as changed in every checkout.
            let always = worktrees.discard_changes(self.worktree).and_then(|()| git.status())?.changed;
            status.changed.retain(|file| !always.contains(file));
        }
        if status.changed.is_empty() && status.head == self.tip {
            return Ok(None);
        }
        let output = format!("`setup` or a check changed what is committed: {}", status.changed.join(", "));
        failure("a clean tree", output, Verdict::Untidy)
    }

    /// Leaves nothing but the commit's files and the furnishings. What a task left in an ignored file isn't shipped, so it
    /// must not help a check to pass.
    fn go_to(&self, commit: &str) -> Result<()> {
        let worktrees = &self.watcher.worktrees;
        worktrees.check_out(self.worktree, None, commit)?;
        worktrees.git_in(self.worktree).run(&["clean", "--quiet", "--force", "-d", "-x"])?;
        self.watcher.furnish(self.worktree, &self.log)
    }

    fn shell(&self, check: &str) -> Result<Ran> {
        self.watcher.worktrees.hand_over(self.worktree);
        self.watcher.shell(check, self.worktree, &self.log)
    }

    /// How a check does on a commit; none if setup fails there.
    fn try_at(&self, commit: &str, check: &str) -> Result<Option<Ran>> {
        self.watcher.worktrees.discard_changes(self.worktree)?;
        crate::files::add_line(&self.log, &format!("-- on {commit}"))?;
        match self.go_to(commit) {
            Err(error) if error.kind() == ErrorKind::Program => Ok(None),
            ready => ready.and_then(|()| self.shell(check)).map(Some),
        }
    }

    fn passes_at(&self, commit: &str, check: &str) -> Result<bool> {
        Ok(self.try_at(commit, check)?.is_some_and(|ran| ran.is_success()))
    }

    fn triage(&self, check: &str, on_tip: &Ran) -> Result<Verdict> {
        let (run, git) = (self.watcher.run, &self.watcher.worktrees.git);
        run.journal.add(Entry::CheckFailing { command: check.to_owned(), commit: self.tip.clone() })?;
        if self.passes_at(&self.tip, check)? {
            return Ok(Verdict::Flaky);
        }
        let base = run.base();
        let Some(on_base) = self.try_at(&base, check)? else { return Ok(Verdict::CannotRunOnBase) };
        if on_base.is_success() {
            return self.culprit(check).map(|culprit| Verdict::PassesOnBase { culprit });
        }
        let added = git.list(&["diff-tree", "-r", "-t", "-z", "--name-only", "--diff-filter=A", &base, &self.tip])?;
        let did_not_run = |ran: &Ran| {
            ran.code.is_some_and(|code| NOT_RUNNABLE.contains(&code))
                || NO_SUCH_TARGET.iter().any(|sign| ran.output.contains(sign))
        };
        // A program that is missing on both is the machine's fault.
        let is_new = (did_not_run(&on_base) && !did_not_run(on_tip))
            || crate::receipt::paths_in(check).any(|path| added.iter().any(|file| file == path));
        Ok(if is_new { Verdict::CannotRunOnBase } else { Verdict::FailsOnBase })
    }

    /// The task whose merge broke a check that passes on the base, found by halving.
    fn culprit(&self, check: &str) -> Result<Option<String>> {
        let (run, git) = (self.watcher.run, &self.watcher.worktrees.git);
        let listed = git.run(&[
            "rev-list",
            "--first-parent",
            "--reverse",
            "--parents",
            &format!("{}..{}", run.base(), self.tip),
        ])?;
        let merges: Vec<Vec<_>> = listed.lines().map(|line| line.split(' ').collect()).collect();
        let (mut first_suspect, mut known_bad) = (0, merges.len().saturating_sub(1));
        while first_suspect < known_bad {
            let middle = first_suspect.midpoint(known_bad);
            if self.passes_at(merges[middle][0], check)? { first_suspect = middle + 1 } else { known_bad = middle }
        }
        let merged = merges.get(known_bad).and_then(|commits| commits.get(2).copied());
        Ok(run.journal.look(|state| {
            let task = state.work.iter().find(|work| merged.is_some() && work.progress.commit.as_deref() == merged);
            task.map(|work| work.task.id.clone())
        }))
    }
}
