//! The repository that the crew works for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use thinkfn::dynamic::create_state_folder;
use thinkfn::{Error, ErrorKind, Result};

use crate::files::at;
use crate::git::{Git, at_once};

pub(crate) struct Repository {
    pub(crate) root: PathBuf,
    /// The git folder that all its worktrees share.
    pub(crate) shared: PathBuf,
    pub(crate) git: Git,
    settings: HashMap<String, String>,
}

impl Repository {
    pub(crate) fn around(folder: &Path) -> Result<Self> {
        let places =
            Git::new(folder).run(&["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"]);
        let places = places.map_err(|error| match error.hint() {
            Some(_) => error,
            None => error.with_hint("run the crew inside a git repository"),
        })?;
        let (root, shared) = places.split_once('\n').unwrap_or_default();
        let mut git = Git::new(root.as_ref());
        let (tracked_state, listed) =
            at_once(|| git.run(&["ls-files", "--", ":(icase).thinkfn"]), || git.list(&["config", "--list", "-z"]))?;
        // State that came with a clone would say that its own commands had been approved.
        if !tracked_state.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                "the repository tracks .thinkfn, where the crew keeps its state",
            )
            .with_hint("remove it with `git rm -r .thinkfn`"));
        }
        let pairs = listed.iter().map(|setting| setting.split_once('\n').unwrap_or((setting, "true")));
        let settings: HashMap<_, _> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        for (name, fallback) in [("user.name", "thinkfn"), ("user.email", "thinkfn@localhost")] {
            if !settings.contains_key(name) {
                git = git.with_setting(&format!("{name}={fallback}"));
            }
        }
        Ok(Self { root: root.into(), shared: shared.into(), git, settings })
    }

    pub(crate) fn origin(&self) -> Option<&str> {
        self.settings.get("remote.origin.url").map(String::as_str)
    }

    /// The option for `commit-tree`, which doesn't read the setting itself.
    pub(crate) fn signing(&self) -> &'static str {
        let is_on = |value: &String| ["true", "yes", "on", "1"].contains(&&*value.to_ascii_lowercase());
        if self.settings.get("commit.gpgsign").is_some_and(is_on) { "--gpg-sign" } else { "--no-gpg-sign" }
    }

    /// The folder of thinkfn's store.
    pub(crate) fn store(&self) -> PathBuf {
        self.root.join(".thinkfn")
    }

    /// The folder of the crew's state.
    pub(crate) fn state(&self) -> PathBuf {
        self.store().join("crew")
    }

    pub(crate) fn make_state(&self) -> Result<PathBuf> {
        [self.store(), self.state()].iter().try_for_each(|folder| create_state_folder(folder).map_err(at(folder)))?;
        Ok(self.state())
    }

    /// The names of all branches, here and on the remotes.
    pub(crate) fn branch_names(&self) -> Result<Vec<String>> {
        let listed = self.git.run(&["for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes"])?;
        let name = |full: &'_ str| {
            let remote = || Some(full.strip_prefix("refs/remotes/")?.split_once('/')?.1);
            full.strip_prefix("refs/heads/").or_else(remote).map(str::to_owned)
        };
        Ok(listed.lines().filter_map(name).collect())
    }
}

/// `name`, then `name-2`, `name-3` and so on.
pub(crate) fn numbered(name: &str) -> impl Iterator<Item = String> {
    (1..).map(move |number: u32| if number == 1 { name.to_owned() } else { format!("{name}-{number}") })
}

/// The nearest name to `wanted` that git can make beside `taken`, even on a disk that ignores letter case.
pub(crate) fn free_branch(wanted: &str, taken: &[String]) -> String {
    let taken: Vec<_> = taken.iter().map(|name| name.to_lowercase() + "/").collect();
    let is_under_a_branch = taken.iter().any(|name| wanted.to_lowercase().starts_with(name));
    let wanted = if is_under_a_branch { wanted.replace('/', "-") } else { wanted.to_owned() };
    let is_free = |name: &String| !taken.iter().any(|other| other.starts_with(&(name.to_lowercase() + "/")));
    numbered(&wanted).find(is_free).unwrap_or_default()
}
