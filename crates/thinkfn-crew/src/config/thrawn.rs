//! Thrawn's settings files, read as ours.

use std::path::Path;

use toml::{Table, Value};

use super::Layer;

pub(super) const PROJECT_FILE: &str = ".thrawn.toml";

/// The runners that its files may name without defining them. All but `pi` become sandboxed agents of ours.
pub(super) const DEFAULTS: &str = r#"
planner = "fable-plan"
integrator = "opus"
default_runner = "opus"
allowed_runners = ["opus", "haiku", "codex", "local", "pi"]

[runners]
fable-plan = { backend = "claude-code", model = "claude-fable-5" }
opus = { backend = "claude-code", model = "opus", notes = "For hard changes." }
haiku = { backend = "claude-code", model = "haiku", notes = "For small, clear changes." }
codex = { backend = "codex", notes = "For ordinary changes; only if the ticket asks for it." }
local = { backend = "ollama", model = "qwen2.5-coder", notes = "For trivial changes; only if the ticket asks for it." }
pi = { argv = ["pi", "{prompt}"], notes = "Only if the ticket asks for it." }
"#;

#[rustfmt::skip]
const SAME_NAME: [&str; 12] = [
    "planner", "integrator", "default_runner", "allowed_runners", "max_tasks", "integrator_attempts", "min_width",
    "auto_fix", "allow_no_checks", "auto_recon", "recon_runner", "recon_max_age_commits",
];

/// A key that Thrawn doesn't know gets a warning rather than an error, since the file works there.
pub(super) fn translate(path: &Path, theirs: Table) -> Layer {
    let (mut table, mut runners, mut unknown) = (Table::new(), Table::new(), Vec::new());
    for (section, members) in theirs {
        let Value::Table(members) = members else {
            unknown.push(section);
            continue;
        };
        for (name, value) in members {
            match (&*section, &*name, value) {
                ("thrawn", "poll_seconds", _) => {}
                ("thrawn", known, value) if SAME_NAME.contains(&known) => drop(table.insert(name, value)),
                ("checks", "commands", value) => drop(table.insert("checks".into(), value)),
                ("worktree", "setup", value) => drop(table.insert(name, value)),
                ("runners", _, Value::Table(runner)) => {
                    let (known, others): (Table, Table) =
                        runner.into_iter().partition(|(key, _)| ["argv", "notes"].contains(&&**key));
                    unknown.extend(others.keys().map(|key| format!("runners.{name}.{key}")));
                    runners.insert(name, known.into());
                }
                _ => unknown.push(format!("{section}.{name}")),
            }
        }
    }
    table.insert("runners".into(), runners.into());
    let warnings = unknown.iter().map(|key| format!("{}: `{key}` is no setting, so it is ignored", path.display()));
    Layer { path: path.to_owned(), table, is_thrawns: true, warnings: warnings.collect() }
}
