//! A plan: its type, how one is found in a planner's answer, and what makes it sound.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn::dynamic::text::abridge;
use thinkfn::dynamic::{Framing, shape_of};

pub(crate) const MAX_TASKS: usize = 1000;
/// The ids that start like this are those of the integrator's fixes.
pub(crate) const FIX_PREFIX: &str = "fix-checks-";
const MAX_ID_BYTES: usize = 40;
const MAX_BRANCH_BYTES: usize = 100;
const MAX_CHECK_BYTES: usize = 10_000;
const MAX_PROBLEMS: usize = 20;

/// The work that a ticket needs.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// What the work as a whole achieves, in a sentence.
    pub summary: String,
    /// A name for the new branch.
    pub branch: String,
    /// Shell commands that must pass on the merged work, besides the project's own checks.
    pub checks: Vec<String>,
    /// The pull request.
    pub pr: PullRequest,
    /// The tasks.
    pub tasks: Vec<Task>,
}

/// How the work is presented for review.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullRequest {
    /// Up to 70 characters.
    pub title: String,
    /// What changes and why, in Markdown.
    pub body: String,
}

/// One agent's work.
#[derive(Clone, Default, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Letters, digits, `-` and `_`.
    #[serde(default)]
    pub id: String,
    /// A few words, fit for a commit's subject.
    #[serde(default)]
    pub title: String,
    /// All that its agent needs to know.
    pub prompt: String,
    /// The ids of the tasks whose work it builds on.
    #[serde(default)]
    pub deps: Vec<String>,
    /// How hard it is.
    #[serde(default)]
    pub complexity: Complexity,
    /// The name of the runner that does it.
    #[serde(default)]
    pub runner: String,
    /// Shell commands that must pass before its work is merged.
    #[serde(default)]
    pub checks: Vec<String>,
}

/// How hard a task is.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all, and a note would go in the planner's prompt")]
pub enum Complexity {
    Low,
    #[default]
    Medium,
    High,
}

impl std::fmt::Display for Complexity {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// What the settings allow of a plan.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Limits {
    pub(crate) max_tasks: usize,
    /// The first is the default.
    pub(crate) runners: Vec<String>,
}

impl Plan {
    /// The one plan in a text, checked and with its gaps filled; or else what is wrong with it.
    pub(crate) fn read(text: &str, limits: &Limits) -> Result<Self, String> {
        let shape = shape_of::<Self>().map_err(|error| error.to_string())?;
        let framing = Framing { wrapped: false, null_means_absent: true };
        let value = shape.read(&find(text)?, framing).map_err(|problems| problems.to_string())?;
        let mut plan: Self = serde_json::from_str(&value.to_json()).map_err(|error| error.to_string())?;
        for (position, task) in plan.tasks.iter_mut().enumerate() {
            fill(&mut task.id, &format!("t{}", position + 1));
            task.title = one_line(&task.title, 100);
            fill(&mut task.title, &task.id);
            fill(&mut task.runner, &limits.runners[0]);
        }
        let problems = plan.problems(limits);
        if problems.is_empty() { Ok(plan) } else { Err(problems[..problems.len().min(MAX_PROBLEMS)].join("\n")) }
    }

    /// Fills in what is said of the whole, and makes the branch's name one that git takes.
    pub(crate) fn for_run(mut self, run: &str, title: &str) -> Self {
        let is_allowed = |letter: &char| letter.is_ascii_alphanumeric() || "/_.-".contains(*letter);
        let letters = self.branch.trim_start_matches("refs/heads/").chars().take(MAX_BRANCH_BYTES);
        let name: String = letters.map(|letter| if is_allowed(&letter) { letter } else { '-' }).collect();
        let name = name.replace("..", "-").replace(".lock", "-lock");
        let parts: Vec<_> =
            name.split('/').map(|part| part.trim_matches(['.', '-'])).filter(|part| !part.is_empty()).collect();
        let is_reserved =
            parts.first().is_some_and(|first| ["HEAD", "refs", "origin", crate::run::TASK_BRANCHES].contains(first));
        self.branch = if is_reserved { String::new() } else { parts.join("/") };
        fill(&mut self.branch, &format!("crew/{run}"));
        fill(&mut self.summary, title);
        self.pr.title = one_line(&self.pr.title, 200);
        fill(&mut self.pr.title, &one_line(&self.summary, 70));
        fill(&mut self.pr.body, &self.summary);
        self
    }

    /// How many tasks could run at once, on average: their number over the longest chain's.
    pub fn width(&self) -> f64 {
        let longest = self.depths().into_values().max().unwrap_or(1);
        (self.tasks.len() as f64 / longest as f64 * 100.0).round() / 100.0
    }

    /// The length of the longest chain that ends in each task. Those in a cycle, or after one, have none.
    fn depths(&self) -> HashMap<&str, usize> {
        let (mut depths, mut waiting) = (HashMap::new(), Vec::from_iter(&self.tasks));
        loop {
            let before = waiting.len();
            waiting.retain(|task| {
                let deepest = task.deps.iter().try_fold(0, |deepest, id| Some(deepest.max(*depths.get(&**id)?)));
                deepest.map(|deepest| depths.insert(&*task.id, deepest + 1)).is_none()
            });
            if waiting.len() == before {
                return depths;
            }
        }
    }

    fn problems(&self, limits: &Limits) -> Vec<String> {
        if !(1..=limits.max_tasks).contains(&self.tasks.len()) {
            return vec![format!(
                "there are {} tasks, and `max_tasks` allows 1 to {}",
                self.tasks.len(),
                limits.max_tasks
            )];
        }
        let (mut problems, mut seen) = (Vec::new(), HashSet::new());
        let ids: HashSet<_> = self.tasks.iter().map(|task| &task.id).collect();
        for task in &self.tasks {
            let mut add = |problem: String| problems.push(format!("task {:?}: {problem}", abridge(&task.id, 60)));
            let is_plain = task.id.starts_with(|letter: char| letter.is_ascii_alphanumeric())
                && task.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            if !is_plain || task.id.len() > MAX_ID_BYTES {
                add(format!(
                    "an id is up to {MAX_ID_BYTES} letters, digits, `-` and `_`, and starts with a letter or a digit"
                ));
            } else if task.id.to_ascii_lowercase().starts_with(FIX_PREFIX) {
                add(format!("ids that start with {FIX_PREFIX} are kept for the integrator"));
            } else if !seen.insert(task.id.to_ascii_lowercase()) {
                add("another task has that id".into());
            }
            if task.prompt.trim().is_empty() {
                add("its prompt is empty".into());
            }
            if !limits.runners.contains(&task.runner) {
                add(format!("its runner must be one of {}", limits.runners.join(", ")));
            }
            task.deps
                .iter()
                .filter(|id| !ids.contains(id))
                .for_each(|id| add(format!("it depends on {id:?}, which is no task")));
        }
        let mut checks = self.checks.iter().chain(self.tasks.iter().flat_map(|task| &task.checks));
        if checks.any(|check| check.trim().is_empty() || check.len() > MAX_CHECK_BYTES || check.contains('\0')) {
            problems.push(format!("each check must be a shell command of up to {MAX_CHECK_BYTES} bytes"));
        }
        let depths = self.depths();
        let stuck: Vec<_> = self.tasks.iter().map(|task| &*task.id).filter(|id| !depths.contains_key(id)).collect();
        if problems.is_empty() && !stuck.is_empty() {
            problems.push(format!("`deps` has a cycle, so these tasks could never start: {}", stuck.join(", ")));
        }
        problems
    }
}

/// The JSON object that has `tasks`, among whatever else a planner printed.
fn find(text: &str) -> Result<String, String> {
    let (mut rest, mut found, mut flaw) = (text, Vec::new(), None);
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<serde_json::Value>();
        match objects.next() {
            Some(Ok(object)) if object.get("tasks").is_some() && !found.iter().any(|(other, _)| *other == object) => {
                found.push((object, &rest[..objects.byte_offset()]));
            }
            Some(Err(error)) if error.line() > 1 || error.column() > 20 => flaw = flaw.or(Some(error)),
            _ => {}
        }
        if found.len() > 1 {
            return Err("there is more than one plan".into());
        }
        rest = &rest[objects.byte_offset().max(1)..];
    }
    let flaw = flaw.map(|error| format!(" ({error})")).unwrap_or_default();
    let (object, text) = found.pop().ok_or_else(|| format!("there is no valid JSON object with `tasks`{flaw}"))?;
    if object.get("verdict").is_none() {
        return Ok(text.to_owned());
    }
    // Thrawn adds this to the plans that it saves.
    let mut members: HashMap<String, &RawValue> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    members.remove("verdict");
    serde_json::to_string(&members).map_err(|error| error.to_string())
}

fn fill(text: &mut String, fallback: &str) {
    if text.trim().is_empty() {
        fallback.clone_into(text);
    }
}

fn one_line(text: &str, limit: usize) -> String {
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").chars().take(limit).collect()
}
