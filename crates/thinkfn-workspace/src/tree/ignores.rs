//! What git ignores, and the caches that are ignored whatever it says.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Repository;
use crate::Workspace;

pub(super) const FILE_NAME: &str = ".gitignore";

const CACHES: &[&str] = &[".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__", "node_modules"];
/// Folders that a project may use for its own files, so they count only with the file that their tool puts in them.
const MARKED: [(&str, &str); 3] = [("target", "CACHEDIR.TAG"), (".venv", "pyvenv.cfg"), ("venv", "pyvenv.cfg")];

/// What is ignored in one folder.
#[derive(Clone, Default)]
pub(crate) struct Ignores {
    innermost: Option<Arc<Layer>>,
    repository: Option<Arc<Repository>>,
    /// Whether the folder matches a rule itself, and is only looked into for the files that git tracks there.
    covers_all: bool,
}

struct Layer {
    rules: Gitignore,
    outer: Option<Arc<Layer>>,
}

impl Ignores {
    /// Those of a subfolder, which may have a file of its own.
    pub(crate) fn entering(&self, folder: &Path, may_have_file: bool) -> Self {
        let inner = Self {
            covers_all: self.covers_all || (self.repository.is_some() && self.matches(folder, true)),
            ..self.clone()
        };
        if may_have_file { inner.with_file(folder, &folder.join(FILE_NAME)) } else { inner }
    }

    fn with_file(self, folder: &Path, file: &Path) -> Self {
        let mut rules = GitignoreBuilder::new(folder);
        // As git does, this leaves a link or a pipe unread, and skips a line that it can't read.
        if file.symlink_metadata().is_ok_and(|about| about.is_file()) {
            rules.add(file);
        }
        self.with(rules.build().unwrap_or_else(|_| Gitignore::empty()))
    }

    fn with(self, rules: Gitignore) -> Self {
        if rules.is_empty() {
            self
        } else {
            Self { innermost: Some(Arc::new(Layer { rules, outer: self.innermost })), ..self }
        }
    }

    /// Whether something in the folder that these apply in is ignored.
    pub(crate) fn covers(&self, path: &Path, is_folder: bool) -> bool {
        (self.covers_all || self.matches(path, is_folder) || (is_folder && is_generated(path)))
            && !self.repository.as_ref().is_some_and(|repository| repository.tracks(path, is_folder))
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let layers = std::iter::successors(self.innermost.as_deref(), |layer| layer.outer.as_deref());
        // A folder's own file says nothing of the folder.
        let layers = layers.filter(|layer| layer.rules.path().as_os_str().len() < path.as_os_str().len());
        let said = layers.map(|layer| layer.rules.matched(path, is_folder)).find(|said| !said.is_none());
        said.is_some_and(|said| said.is_ignore())
    }

    /// Going down from `top` to `path`: the rules of the folder that holds it, and whether it or a folder on the way is
    /// ignored.
    fn down_to(&self, top: &Path, path: &Path, is_folder: bool) -> (Self, bool) {
        let (mut rules, mut reached, mut is_ignored) = (self.clone(), top.to_owned(), false);
        for name in path.strip_prefix(top).into_iter().flatten() {
            rules = rules.entering(&reached, true);
            reached.push(name);
            is_ignored |= rules.covers(&reached, is_folder || reached != path);
        }
        (rules, is_ignored)
    }
}

/// Whether a folder is a cache, or holds installed packages.
pub(crate) fn is_generated(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    CACHES.iter().any(|cache| name == *cache)
        || MARKED.iter().any(|(own, mark)| name == *own && folder.join(mark).exists())
}

impl Workspace {
    /// The project's top folder, and the rules that reach it from outside.
    fn project(&self) -> &(PathBuf, Ignores) {
        self.project.get_or_init(|| {
            let of_repository = self.repository.as_ref().map(|repository| {
                let top = &repository.top;
                let rules = Ignores { repository: Some(repository.clone()), ..Ignores::default() };
                let rules = rules.with(GitignoreBuilder::new(top).build_global().0);
                (top.clone(), rules.with_file(top, &repository.shared.join("info/exclude")))
            });
            // A scratch folder inside a repository is no part of it.
            let of_repository = of_repository.filter(|(top, rules)| !rules.down_to(top, &self.root, true).1);
            of_repository.unwrap_or_else(|| (self.root.clone(), Ignores::default()))
        })
    }

    /// A folder, and those above it in the same project.
    pub(crate) fn project_folders<'a>(&'a self, from: &'a Path) -> impl Iterator<Item = &'a Path> {
        from.ancestors().take_while(|folder| folder.starts_with(&self.project().0))
    }

    /// The rules to list a folder with. One that is ignored itself was asked for by name, so it starts with none.
    pub(crate) fn ignores_around(&self, folder: &Path) -> Ignores {
        let (top, rules) = self.project();
        let (rules, is_ignored) = rules.down_to(top, folder, true);
        if is_ignored { Ignores::default() } else { rules }
    }

    pub(crate) fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let (top, rules) = self.project();
        rules.down_to(top, path, is_folder).1
    }
}
