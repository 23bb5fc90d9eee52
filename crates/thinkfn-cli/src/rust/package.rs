//! Compiling a package with one file changed, and none of the user's files or builds touched.
//!
//! Cargo is shown a mirror of the disk: real folders down to that file, and links to all that is beside them. So every
//! relative path in a manifest still leads where it did. The build is kept, so only the first draft is slow.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use thinkfn::dynamic::text::{digest, hex};
use thinkfn::dynamic::{Trial, parse_settings_file};
use thinkfn::{ErrorKind, Result};

use super::unusable;

const TIME_TO_BUILD: Duration = Duration::from_secs(1800);
const NOT_MIRRORED: [&str; 3] = [".git", ".thinkfn", "target"];

pub(super) struct Package {
    /// The name that its examples know it by.
    pub(super) library: String,
    /// These two are in the mirror.
    folder: PathBuf,
    file: PathBuf,
    cache: PathBuf,
    _lock: File,
}

impl Package {
    pub(super) fn around(file: &Path) -> Result<Self> {
        let found = file
            .ancestors()
            .find_map(|folder| Some((folder, std::fs::read_to_string(folder.join("Cargo.toml")).ok()?)));
        let (folder, manifest) = found.ok_or_else(|| unusable(format!("{} is in no Cargo package", file.display())))?;
        let manifest = parse_settings_file(&manifest).map_err(|problem| unusable(format!("Cargo.toml: {problem}")))?;
        let name = ["lib", "package"].iter().find_map(|table| manifest.get(*table)?.get("name")?.as_str());
        let caches = etcetera::choose_base_strategy().map_err(|error| unusable(error.to_string()))?.cache_dir();
        let cache = caches.join("thinkfn/write").join(hex(&digest([folder.as_os_str().as_encoded_bytes()])[..8]));
        let prepare = || -> io::Result<_> {
            let cache = std::fs::create_dir_all(&cache).and_then(|()| cache.canonicalize())?;
            let lock = File::create(cache.join("lock"))?;
            lock.lock().and_then(|()| mirror(file, &cache.join("mirror"))).map(|()| (cache, lock))
        };
        let (cache, lock) =
            prepare().map_err(|error| unusable(format!("couldn't use {}: {error}", cache.display())))?;
        let [folder, file] = [folder, file].map(|path| within(&cache.join("mirror"), path));
        Ok(Self { library: name.unwrap_or("_").replace('-', "_"), folder, file, cache, _lock: lock })
    }

    /// The test programs, built with `text` in the file's place.
    pub(super) async fn build(&self, text: &str, trial: &Trial) -> Result<Vec<PathBuf>> {
        std::fs::write(&self.file, text)
            .map_err(|error| unusable(format!("couldn't write {}: {error}", self.file.display())))?;
        let targets = if self.file.starts_with(self.folder.join("examples")) { "--examples" } else { "--tests" };
        let words = ["cargo", "test", "--no-run", "--offline", "--message-format=short", targets, "--target-dir"];
        let command = words.into_iter().map(OsString::from).chain([self.cache.join("target").into()]).collect();
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let output = trial.build(command, &self.folder, &self.cache, TIME_TO_BUILD).await.map_err(|failure| {
            let errors = Vec::from_iter(
                failure.message().lines().filter(|line| line.contains(&format!("{name}:")) && line.contains(": error")),
            );
            match failure.kind() {
                ErrorKind::InvalidReply if errors.is_empty() => {
                    unusable(format!("cargo can't build the package:\n{}", failure.message()))
                        .with_hint("drafts are built with no network, so see that `cargo test --offline` works")
                }
                ErrorKind::InvalidReply => thinkfn::Error::new(ErrorKind::InvalidReply, errors.join("\n")),
                _ => failure.clone(),
            }
        })?;
        let program = |line: &str| {
            Some(self.folder.join(line.trim().strip_prefix("Executable ")?.strip_suffix(')')?.split_once(" (")?.1))
        };
        Ok(output
            .lines()
            .filter(|line| line.contains("unittests") || line.contains(&*name))
            .filter_map(program)
            .collect())
    }
}

fn mirror(file: &Path, root: &Path) -> io::Result<()> {
    let _ = std::fs::remove_dir_all(root);
    std::fs::create_dir_all(within(root, &file.with_file_name("")))?;
    let beside = file
        .ancestors()
        .skip(1)
        .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten())
        .map(|entry| entry.path());
    let is_build_or_state = |path: &Path| {
        NOT_MIRRORED.iter().any(|name| path.ends_with(name)) && path.with_file_name("Cargo.toml").exists()
    };
    for path in beside.filter(|path| !file.starts_with(path) && !is_build_or_state(path)) {
        match path.ends_with("Cargo.lock") {
            true => std::fs::write(within(root, &path), std::fs::read(&path)?)?,
            false => std::os::unix::fs::symlink(&path, within(root, &path))?,
        }
    }
    Ok(())
}

fn within(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
