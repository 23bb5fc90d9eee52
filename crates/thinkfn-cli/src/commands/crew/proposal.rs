//! A plan, as a person sees it before approving it.

use thinkfn::dynamic::text::{abridge, count};
use thinkfn_crew::Proposal;

use super::board::{first_line, indented};

/// Commands are always shown whole, since approving the plan lets them run.
pub(super) fn render(Proposal { run, plan, width, checks, lacks_checks, .. }: &Proposal, is_full: bool) -> String {
    let size = count(plan.tasks.len() as u64, "task", "tasks");
    let mut parts = vec![format!(
        "run {run}: {}\n{size}, width {width:.2}, on the branch {}",
        first_line(&plan.summary),
        plan.branch
    )];
    let commands = |title, commands: &[String]| format!("{title}\n{}", indented(&commands.join("\n")));
    for task in &plan.tasks {
        let after = if task.deps.is_empty() { String::new() } else { format!(", after {}", task.deps.join(", ")) };
        let prompt = if is_full {
            task.prompt.clone()
        } else {
            abridge(&Vec::from_iter(task.prompt.split_whitespace()).join(" "), 200).into()
        };
        let own_checks =
            Some(commands("\n  its checks:", &task.checks)).filter(|_| !task.checks.is_empty()).unwrap_or_default();
        parts.push(format!(
            "{}: {} ({}, {}{after})\n{}{own_checks}",
            task.id,
            task.title,
            task.runner,
            task.complexity,
            indented(&prompt)
        ));
    }
    parts.extend((!checks.is_empty()).then(|| commands("Checks:", checks)));
    parts.extend(
        lacks_checks
            .then(|| "It can't become green until the project has `checks` under [crew] in thinkfn.toml.".into()),
    );
    parts.extend(is_full.then(|| format!("Pull request: {}\n{}", plan.pr.title, indented(&plan.pr.body))));
    parts.join("\n\n")
}
