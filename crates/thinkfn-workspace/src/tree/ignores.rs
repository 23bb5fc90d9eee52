//! What git ignores, and the caches that are ignored whatever it says.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::Workspace;

pub(super) const FILE_NAME: &str = ".gitignore";

const CACHES: &[&str] = &[".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__", "node_modules"];
/// Folders that a project may use for its own files, so they count only with the file that their tool puts in them.
const MARKED: [(&str, &str); 3] = [("target", "CACHEDIR.TAG"), (".venv", "pyvenv.cfg"), ("venv", "pyvenv.cfg")];

/// The ignore files that apply in one folder, innermost first.
#[derive(Clone, Default)]
pub(crate) struct Ignores(Option<Arc<(Gitignore, Ignores)>>);

impl Ignores {
    /// With this folder's own file.
    pub(crate) fn entering(&self, folder: &Path) -> Self {
        self.with_file(folder, &folder.join(FILE_NAME))
    }

    fn with_file(&self, folder: &Path, file: &Path) -> Self {
        let mut rules = GitignoreBuilder::new(folder);
        // As git does, this leaves a link or a pipe unread, and skips a line that it can't read.
        if file.symlink_metadata().is_ok_and(|about| about.is_file()) {
            rules.add(file);
        }
        self.with(rules.build().unwrap_or_else(|_| Gitignore::empty()))
    }

    fn with(&self, rules: Gitignore) -> Self {
        if rules.is_empty() { self.clone() } else { Self(Some(Arc::new((rules, self.clone())))) }
    }

    /// Whether something in the folder that these apply in is ignored.
    pub(crate) fn covers(&self, path: &Path, is_folder: bool) -> bool {
        let layers = std::iter::successors(self.0.as_deref(), |(_, outer)| outer.0.as_deref());
        let said = layers.map(|(rules, _)| rules.matched(path, is_folder)).find(|said| !said.is_none());
        said.is_some_and(|said| said.is_ignore()) || (is_folder && is_generated(path))
    }

    /// Going down from `top` to `path`: the rules of the folder that holds it, and whether it or a folder on the way is
    /// ignored.
    fn down_to(&self, top: &Path, path: &Path, is_folder: bool) -> (Self, bool) {
        let (mut rules, mut reached, mut is_ignored) = (self.clone(), top.to_owned(), false);
        for name in path.strip_prefix(top).into_iter().flatten() {
            rules = rules.entering(&reached);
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

/// The top of the repository that a folder is in.
pub(crate) fn repository_of(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}

impl Workspace {
    /// The rules that reach the working folder from outside it.
    pub(crate) fn outer_ignores(&self) -> &Ignores {
        self.ignores.get_or_init(|| {
            let Some(top) = repository_of(&self.root) else { return Ignores::default() };
            let users = Ignores::default().with(GitignoreBuilder::new(&top).build_global().0);
            match users.with_file(&top, &top.join(".git/info/exclude")).down_to(&top, &self.root, true) {
                // A scratch folder inside a repository is no part of it.
                (_, true) => Ignores::default(),
                (rules, false) => rules,
            }
        })
    }

    /// The rules to list a folder with. One that is ignored itself was asked for by name, so it starts with none.
    pub(crate) fn ignores_around(&self, folder: &Path) -> Ignores {
        let (rules, is_ignored) = self.outer_ignores().down_to(&self.root, folder, true);
        if is_ignored { Ignores::default() } else { rules }
    }

    pub(crate) fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        self.outer_ignores().down_to(&self.root, path, is_folder).1
    }
}
