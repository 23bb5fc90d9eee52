//! What the repository's own files ask for.

use std::path::Path;

use thinkfn::Result;
use toml::{Table, Value};

use super::{Layer, PROJECT_FILE, broken, thrawn};
use crate::files::{self, at};
use crate::git::Git;

const MAKEFILE: &str = "Makefile";

/// The settings that run a command, or let something happen unasked.
pub(super) fn powers(table: &Table) -> Vec<String> {
    let own = ["setup", "checks", "copy", "auto_fix", "allow_no_checks"].map(|name| (name.to_owned(), table.get(name)));
    let runners = table.get("runners").and_then(Value::as_table).into_iter().flatten().flat_map(|(name, runner)| {
        ["argv", "permissions"].map(|key| (format!("runners.{name}.{key}"), runner.get(key)))
    });
    // JSON spells out line breaks, so that no value can pass for another line.
    let line = |(name, value): (String, Option<&Value>)| {
        let value = serde_json::to_string(value?).ok().filter(|value| !["false", "[]", "\"\""].contains(&&**value))?;
        Some(format!("{} = {value}", name.escape_debug()))
    };
    own.into_iter().chain(runners).filter_map(line).collect()
}

/// The checks that a commit's settings name, or else those that its Makefile offers.
pub(crate) fn checks_at(git: &Git, commit: &str) -> Result<Vec<String>> {
    let present = git.list(&["ls-tree", "--name-only", "-z", commit, PROJECT_FILE, thrawn::PROJECT_FILE, MAKEFILE])?;
    let read = |path: &Path| {
        let name = present.iter().find(|name| path == *name);
        name.map(|name| files::decode(&git.file_at(commit, name)?).map_err(at(path))).transpose()
    };
    let named = match Layer::first_of(PROJECT_FILE.as_ref(), thrawn::PROJECT_FILE.as_ref(), read)? {
        Some(Layer { path, mut table, .. }) => {
            let checks = table.remove("checks").map(Value::try_into).transpose();
            checks.map_err(|_| broken(&path, "the committed `checks` must be a list of commands"))?
        }
        None => None,
    };
    if let Some(named) = named.filter(|named: &Vec<_>| !named.is_empty()) {
        return Ok(named);
    }
    let makefile = read(MAKEFILE.as_ref())?.unwrap_or_default();
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules =
        rules.filter(|(targets, rest)| !targets.contains('=') && !rest.trim_start_matches(':').starts_with('='));
    let targets: Vec<_> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let wanted: &[_] = if targets.contains(&"check") { &["check"] } else { &["lint", "test"] };
    let offered = wanted.iter().filter(|target| targets.contains(target)).map(|target| format!("make {target}"));
    Ok(offered.collect())
}
