//! What it means to be green.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thinkfn::Result;

use crate::Run;
use crate::watch::Watcher;

/// Files that say what a check does, by their names in lower case.
#[rustfmt::skip]
const CHECK_FILES: &[&str] = &[
    ".gitattributes", ".gitlab-ci.yml", ".pre-commit-config.yaml", ".thrawn.toml", "build.gradle", "build.gradle.kts", "build.rs",
    "cargo.toml", "clippy.toml", "cmakelists.txt", "conftest.py", "gnumakefile", "justfile", "makefile", "mypy.ini",
    "noxfile.py", "package.json", "pom.xml", "pyproject.toml", "pytest.ini", "rakefile", "setup.cfg", "thinkfn.toml",
    "tox.ini", "tsconfig.json",
];

/// Words that mark a path as a test's, a linter's or CI's.
#[rustfmt::skip]
const CHECK_WORDS: &[&str] = &[
    "test", "tests", "testing", "testdata", "spec", "specs", "e2e", "fixtures", "snap", "snapshots", "ci", "circleci",
    "workflows", "eslint", "eslintrc", "jest", "vitest", "ruff", "rubocop", "golangci", "mk",
];

/// Says of one commit that every task is merged in it, that it has no conflict markers, and that every check passed on a
/// clean checkout of it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Receipt {
    /// The commit.
    pub commit: String,
    /// When the checks passed.
    pub time: Timestamp,
    /// The checks.
    pub checks: Vec<String>,
    /// Those of them that have also failed on this commit.
    pub flaky: Vec<String>,
    /// The tests and check files that the work added, changed or deleted, each after that word.
    pub flagged: Vec<String>,
}

impl Receipt {
    pub(crate) fn issue(watcher: &Watcher<'_>, commit: String, checks: Vec<String>) -> Result<Self> {
        let changes =
            watcher.worktrees.git.list(&["diff-tree", "-r", "-z", "--name-status", &watcher.run.base(), &commit])?;
        let named: Vec<_> = checks.iter().chain([&watcher.config.setup]).flat_map(|check| paths_in(check)).collect();
        let flag = |[status, path]: &[String; 2]| {
            let change = [("A", "added"), ("D", "deleted")]
                .iter()
                .find(|(own, _)| own == status)
                .map_or("changed", |found| found.1);
            (judges_the_work(path) || named.contains(&&**path)).then(|| format!("{change} {path}"))
        };
        let has_failed = |check: &&String| {
            watcher.run.journal.look(|state| state.failed_checks.contains(&((*check).clone(), commit.clone())))
        };
        let flaky = checks.iter().filter(has_failed).cloned().collect();
        let mut flagged: Vec<_> = changes.as_chunks().0.iter().filter_map(flag).collect();
        // A new test can't weaken an old one, so those come last.
        flagged.sort_by_key(|line| line.starts_with("added"));
        Ok(Self { time: Timestamp::now(), flagged, flaky, commit, checks })
    }
}

impl Run<'_> {
    /// Its receipt, unless its branch has moved since.
    pub(crate) fn receipt(&self) -> Result<Option<Receipt>> {
        let Some(receipt) = self.journal.look(|state| state.receipt.clone()) else { return Ok(None) };
        if self.phase().is_over()
            || self.crew.repository.git.commit(&self.branch_ref())?.as_ref() == Some(&receipt.commit)
        {
            return Ok(Some(receipt));
        }
        self.void_codes();
        Ok(None)
    }
}

/// The words of a command, any of which may be a path in the repository.
pub(crate) fn paths_in(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|letter: char| letter.is_whitespace() || ";&|<>()'\"=:".contains(letter));
    words.map(|word| word.trim_start_matches("./").trim_end_matches('/')).filter(|word| !word.is_empty())
}

fn judges_the_work(path: &str) -> bool {
    let (lower, name) = (path.to_lowercase(), path.rsplit('/').next().unwrap_or(path));
    let stem = name.split('.').next().unwrap_or(name);
    CHECK_FILES.contains(&&*name.to_lowercase())
        || lower.split(['/', '.', '_', '-']).any(|word| CHECK_WORDS.contains(&word))
        || ["Test", "Tests", "Spec"].iter().any(|ending| stem.ends_with(ending))
}
