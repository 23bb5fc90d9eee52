//! Sending a green commit for review. Each step can be done again, so a ship that fails is simply repeated.

use std::fmt::Write;

use thinkfn::dynamic::text::abridge;
use thinkfn::{Error, ErrorKind, Result};

use crate::forge::{Forge, Request};
use crate::herdr::Herdr;
use crate::repository::free_branch;
use crate::state::{Entry, Origin};
use crate::worktree::Worktrees;
use crate::{Plan, Receipt, Run, files};

const REMOTE: &str = "origin";
/// GitHub takes 65,536 characters in all.
const MAX_BODY_BYTES: usize = 50_000;
const MAX_FOOTER_BYTES: usize = 10_000;

impl Run<'_> {
    /// Pushes the commit that the code was shown for, and opens its pull request if `origin` is on a forge.
    pub fn ship(&self, code: &str) -> Result<()> {
        self.pass_gate(code)?;
        let lock = files::lock(&self.lock_file())?;
        self.journal.refresh()?;
        let (receipt, repository, forge) = (self.pass_gate(code)?, &self.crew.repository, Forge::of(self.crew)?);
        if repository.origin().is_none() {
            return Err(Error::new(ErrorKind::Config, "the repository has no remote called `origin`")
                .with_hint("add one, and ship again"));
        }
        let (origin, plan) = self.journal.look(|state| (state.origin.clone(), state.plan.clone().unwrap_or_default()));
        let again =
            |error: Error| error.with_hint("nothing is lost: once the remote will take it, run the same command again");
        self.mention_moved_base(&origin, &receipt);
        let branch = self.push(&receipt).map_err(again)?;
        let body = body(&plan, &origin, &receipt);
        let request =
            Request { title: &plan.pr.title, body: &body, branch: &branch, base: origin.base_branch.as_deref() };
        let url = forge.map(|forge| forge.open(&repository.root, &request)).transpose().map_err(again)?;
        self.journal.add(Entry::Shipped { url: url.clone() })?;
        self.void_codes();

        let issue = origin.ticket.issue.zip(url.as_ref());
        let announced = issue.map_or(Ok(()), |((forge, number), url)| forge.announce(&repository.root, number, url));
        let tidied = self.clear_away(&Worktrees::new(self, lock));
        [announced, tidied]
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| self.crew.note(&format!("warning: {error}")));
        Herdr::new(self).notify("is shipped", "done");
        Ok(())
    }

    /// Pushes to a branch that is new there, or that is as we left it. Returns its name.
    fn push(&self, receipt: &Receipt) -> Result<String> {
        let git = &self.crew.repository.git;
        // The address to push to may not be the one to fetch from.
        let listed =
            git.run_attended(&["ls-remote", "--heads", &git.run(&["remote", "get-url", "--push", REMOTE])?])?;
        let there: Vec<_> = listed.lines().filter_map(|line| line.split_once("\trefs/heads/")).collect();
        let (local, pushed) = self.journal.look(|state| (state.branch.clone(), state.pushed.clone()));
        let (earlier, commits) = pushed.unwrap_or((local.clone(), Vec::new()));
        let ours = there.iter().find(|(commit, name)| {
            *name == earlier && (*commit == receipt.commit || commits.iter().any(|own| own == commit))
        });
        let taken: Vec<_> = there.iter().map(|(_, name)| (*name).to_owned()).chain(self.names_never_to_use()).collect();
        let (expected, branch) =
            ours.map_or_else(|| ("", free_branch(&local, &taken)), |(commit, _)| (*commit, earlier.clone()));
        self.journal.add(Entry::Pushing { branch: branch.clone(), commit: receipt.commit.clone() })?;
        let (lease, refspec) = (
            format!("--force-with-lease=refs/heads/{branch}:{expected}"),
            format!("{}:refs/heads/{branch}", receipt.commit),
        );
        git.run_attended(&["push", "--quiet", "--no-follow-tags", &lease, REMOTE, &refspec])?;
        // A clone of one branch has no name for it to follow.
        let _ = git.run(&["branch", &format!("--set-upstream-to=refs/remotes/{REMOTE}/{branch}"), &local]);
        self.crew.note(&format!("pushed {} to {REMOTE}/{branch}", &receipt.commit[..8]));
        Ok(branch)
    }

    /// Says so if the pull request will differ from what was checked.
    fn mention_moved_base(&self, Origin { base, base_branch, .. }: &Origin, receipt: &Receipt) {
        let (git, Some(name)) = (&self.crew.repository.git, base_branch) else { return };
        let fetched = git.run_attended(&["fetch", "--quiet", "--no-tags", REMOTE, &format!("refs/heads/{name}")]);
        let remark = match fetched.and_then(|_| git.commit("FETCH_HEAD")) {
            Ok(Some(now)) if now == *base => return,
            Ok(Some(now)) if git.is_ancestor(base, &now).is_ok_and(|has_base| !has_base) => {
                "lacks commits that the run built on, so the pull request will bring those too"
            }
            Ok(Some(now))
                if git.ask(&["merge-tree", "--write-tree", &now, &receipt.commit]).is_ok_and(|merge| !merge.0) =>
            {
                "has moved, and now conflicts with this work"
            }
            Ok(Some(_)) => "has moved since the run began; it merges, but the checks haven't seen the result",
            _ => "couldn't be fetched, so it may have moved",
        };
        self.crew.note(&format!("warning: {REMOTE}/{name} {remark}"));
    }
}

fn body(plan: &Plan, origin: &Origin, receipt: &Receipt) -> String {
    let closing = origin.ticket.issue.map(|(_, number)| format!("\n\nCloses #{number}")).unwrap_or_default();
    let mut footer = format!("Made by `thinkfn crew`, and checked at {}.\n", receipt.commit);
    let lists = [("Passed", &receipt.checks), ("Flaky", &receipt.flaky), ("Tests and check files", &receipt.flagged)];
    for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        // Indented, they are code, in which nothing is a mention or a link.
        let _ = write!(footer, "\n{title}:\n\n    {}\n", lines.join("\n").replace(['\n', '\r'], "\n    "));
    }
    let text = abridge(plan.pr.body.trim(), MAX_BODY_BYTES).replace('\0', "");
    format!("{text}{closing}\n\n---\n{}", abridge(&footer, MAX_FOOTER_BYTES))
}
