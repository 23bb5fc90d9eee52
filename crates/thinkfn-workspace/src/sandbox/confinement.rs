//! From the rules to the policy for one command, with what must be made on disk for it to hold.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use thinkfn_core::rules::{Kind, Reserved};

use super::{Access, Enforcer, Policy, builds, git, home};
use crate::command::{Custody, Invocation};
use crate::{Workspace, files, place};

/// Each is a mount, or an open file.
const MAX_EXCEPTIONS: usize = 20_000;
const CACHE_TAG: (&str, &str) = ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");

/// The policy for one command. Dropping it removes whatever was made for the command and not used.
pub(crate) struct Confinement<'a> {
    pub(super) enforcer: Enforcer,
    pub(super) workspace: &'a Workspace,
    pub(super) policy: Policy,
    /// Only what exists can be made writable, so these were made empty.
    pub(crate) made: Vec<PathBuf>,
    /// Those of them that git doesn't ignore yet. Their tools would have marked them, had they made them.
    caches: Vec<PathBuf>,
    forbidden: Vec<PathBuf>,
}

impl<'a> Confinement<'a> {
    pub(crate) fn new<'m>(
        enforcer: Enforcer,
        workspace: &'a Workspace,
        invocation: &Invocation<'_>,
        marks: impl Iterator<Item = &'m (PathBuf, Access)>,
        scratch: &Path,
    ) -> io::Result<Self> {
        let (root, rules, options) = (&workspace.root, &workspace.rules, &workspace.options);
        let mut policy = Policy { has_network: rules.could(Kind::Net), ..Policy::default() };
        let variable =
            |name| options.environment.iter().rfind(|(own, _)| own == name).map(|(_, value)| Path::new(value));
        let caches = options.home.iter().flat_map(|home| home::download_caches(home, variable("CARGO_HOME")));
        caches.filter(|cache| !root.starts_with(cache)).for_each(|cache| policy.set(&cache, Access::Write));
        if rules.writes_all_of(Path::new("")) {
            policy.set(root, Access::Write);
        }
        // A link that is to be hidden may lead anywhere, even above the working folder.
        let is_usable =
            |path: &Path| !path.is_symlink() || path.canonicalize().is_ok_and(|real| !root.starts_with(real));
        // Git would take a hidden file for a changed one, and has its content anyway.
        let repository = workspace.repository.as_ref();
        let is_known_to_git =
            |path: &Path| invocation.starts_git && repository.is_some_and(|git| git.has_copy_of(path));
        let above = workspace
            .project_folders(root)
            .skip(1)
            .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let secrets_above = above.filter(|entry| {
            Reserved::name(entry.file_name().as_encoded_bytes()).is_some_and(|kind| kind != Reserved::Repository)
        });
        for (path, access) in marks
            .cloned()
            .chain(secrets_above.map(|entry| (entry.path(), Access::None)))
            .filter(|(path, _)| is_usable(path))
        {
            policy.set(&path, if access == Access::None && is_known_to_git(&path) { Access::Read } else { access });
            let is_sealed =
                access == Access::None && invocation.is_git && repository.is_some_and(|git| git.tracks(&path, true));
            policy.sealed.extend((is_sealed && path.is_dir()).then_some(path));
        }
        workspace.private.iter().for_each(|path| policy.set(path, Access::None));
        policy.set(scratch, Access::Write);
        let forbidden =
            repository.map(|git| git::arrange(&mut policy, &git.shared, invocation.is_git)).unwrap_or_default();

        let mut confinement = Self { enforcer, workspace, policy, made: Vec::new(), caches: Vec::new(), forbidden };
        for (name, is_folder) in rules.writable_by_name() {
            let path = root.join(name);
            if is_folder || (rules.may_write(Path::new(name)) && is_to_be_written(&path, invocation)) {
                confinement.open(&path, is_folder);
            }
        }
        for folder in workspace.project_folders(invocation.folder) {
            for path in builds::wanted_in(folder, &invocation.arguments, rules) {
                confinement.open_build_folder(path);
            }
        }
        match confinement.policy.paths.len() {
            ..=MAX_EXCEPTIONS => Ok(confinement),
            count => Err(io::Error::other(format!(
                "the rules pick out {count} files one by one, and the sandbox takes {MAX_EXCEPTIONS}; name folders instead"
            ))),
        }
    }

    pub(crate) fn command(&self, program: &str, folder: &Path) -> io::Result<(Command, Custody)> {
        let (mut command, custody) = self.enforcer.command(&self.policy, program, folder)?;
        // Make would take a folder that we made for its target of that name, and build nothing.
        let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte));
        let targets = self.made.iter().filter_map(|path| path.strip_prefix(folder).ok()?.to_str()).filter(is_plain);
        let flags: Vec<_> = targets.map(|target| format!("--eval=.PHONY:{target}")).collect();
        command.envs((!flags.is_empty() && folder.join("Makefile").exists()).then(|| ("MAKEFLAGS", flags.join(" "))));
        Ok((command, custody))
    }

    fn open_build_folder(&mut self, path: PathBuf) {
        let is_new = !path.exists();
        let is_ignored = self.workspace.is_ignored(&path, true);
        let marks_itself = path
            .file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| name == "target" || name.ends_with("_cache"));
        if is_ignored || (is_new && marks_itself) {
            self.open(&path, true);
            self.caches.extend((is_new && marks_itself && self.made.contains(&path)).then_some(path));
        }
    }

    /// Makes a path writable, and first makes it exist.
    fn open(&mut self, path: &Path, is_folder: bool) {
        let (rules, inside) = (&self.workspace.rules, path.strip_prefix(&self.workspace.root).ok());
        // Landlock can't let a file be made beside one that it protects.
        let is_open = self.policy.access(path) == Access::Write && self.enforcer != Enforcer::Landlock;
        let is_barred = inside.is_some_and(|inside| rules.protects(inside) || rules.hides(inside).is_some())
            || self.workspace.is_private(path);
        if is_open || is_barred || !place::resolve(path).is_ok_and(|real| real == path) {
            return;
        }
        let missing: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
        for missing in missing.into_iter().rev() {
            let is_file = missing == path && !is_folder;
            let made = if is_file { files::make_placeholder(missing) } else { std::fs::create_dir(missing) };
            self.made.extend(made.ok().map(|()| missing.to_owned()));
        }
        self.policy.set(path, Access::Write);
    }
}

/// Whether a file that a rule names is to be made writable. One that doesn't exist must be made empty first, which would
/// mislead a program that only reads it, so that is done only for a lock file or one that the command names.
fn is_to_be_written(file: &Path, invocation: &Invocation<'_>) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_expected = name.ends_with(".lock") || invocation.arguments.iter().any(|word| word.contains(&*name));
    file.is_file() || (is_expected && !invocation.starts_git && !file.exists())
}

impl Drop for Confinement<'_> {
    fn drop(&mut self) {
        self.made.iter().rev().for_each(|path| files::remove_placeholder(path));
        for (cache, (name, text)) in
            self.caches.iter().flat_map(|cache| [(cache, CACHE_TAG), (cache, (".gitignore", "*\n"))])
        {
            let _ = std::fs::File::create_new(cache.join(name))
                .and_then(|mut file| io::Write::write_all(&mut file, text.as_bytes()));
        }
        for path in &self.forbidden {
            let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
        }
    }
}
