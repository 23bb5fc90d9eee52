//! Agents' runs, and the steps and the changes of one.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Row};
use thinkfn::dynamic::Changes;
use thinkfn::dynamic::text::{abridge, count, printable};

use super::parts::{self, labelled, mark, right, scrolled, section};
use crate::watch::tally::{Run, Step, has_failed};
use crate::watch::units::{cost, time};
use crate::watch::view::View;
use crate::watch::watcher::Watcher;

const MAX_DIFF_BYTES: usize = 200_000;
/// From this width, the steps and the changes are side by side.
const WIDE: u16 = 110;

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, watcher: &Watcher, view: &mut View) {
    let now = watcher.now();
    let mut runs = Vec::from_iter(
        watcher.tally.runs.iter().rev().filter(|run| !view.only_failures || has_failed(run.ending.as_ref())),
    );
    runs.sort_by_key(|run| run.ending.is_some());
    view.listed = runs.iter().map(|run| run.serial).collect();
    let Some(selected) = runs.get(view.position()) else {
        let area = section(frame, area, "Agents");
        return frame.render_widget("There are no runs.".dim(), area);
    };
    let changes = changes(selected, view);
    if view.is_open {
        let area = section(frame, area, &selected.name);
        return scrolled(
            frame,
            area,
            [whole_steps(selected, area.width), vec![Line::default()], changes].concat(),
            view,
        );
    }
    let [above, below] =
        area.layout(&Layout::vertical([Length((runs.len() as u16 + 1).min(area.height / 3)), Fill(1)]));
    let above = section(frame, above, "Agents");
    parts::list(frame, above, view, &[Length(1), Length(24), Length(9), Length(6), Length(8), Fill(1)], |position| {
        let (run, ending) = (runs[position], runs[position].ending.as_ref());
        let latest = ending.map_or_else(|| run.doing.clone().unwrap_or("thinking".into()).cyan(), parts::outcome);
        let took = time(ending.map_or(now - run.began, |ending| ending.seconds));
        let [steps, took, cost] = [count(run.replies.into(), "step", "steps"), took, cost(run.spend)].map(right);
        Row::new([mark(ending, now).into(), run.name.clone().into(), steps, took, cost, latest.into()])
    });

    let mut steps = Vec::from_iter(selected.steps.iter().map(brief_step));
    steps.extend(
        selected
            .doing
            .as_ref()
            .map(|action| Line::from_iter(["  ".into(), mark(None, now), format!(" {action}").cyan()])),
    );
    let layout = match changes.is_empty() {
        true => Layout::vertical([Fill(1), Length(0)]),
        false if area.width >= WIDE => Layout::horizontal([Fill(1), Fill(1)]).spacing(1),
        false => Layout::vertical([Length((steps.len() as u16 + 1).min(below.height / 2)), Fill(1)]),
    };
    let [of_steps, of_changes] = below.layout(&layout);
    let (of_steps, of_changes) = (section(frame, of_steps, "Steps"), section(frame, of_changes, "Changes"));
    frame.render_widget(Paragraph::new(steps.split_off(steps.len().saturating_sub(of_steps.height.into()))), of_steps);
    frame.render_widget(Paragraph::new(changes), of_changes);
}

fn brief_step(step: &Step) -> Line<'static> {
    let result = format!("  {}", step.result.lines().next().unwrap_or_default());
    Line::from_iter([
        format!("{:>3} ", step.number).dim(),
        step.action.clone().into(),
        if step.is_error { result.red() } else { result.dim() },
    ])
}

fn whole_steps(run: &Run, width: u16) -> Vec<Line<'static>> {
    let step = |step: &Step| {
        let style = if step.is_error { Style::new().red() } else { Style::new().dim() };
        [
            labelled(&format!("step {}", step.number), &step.action, Style::new().bold(), width),
            labelled("", &step.result, style, width),
        ]
    };
    let ending = run.ending.iter().flat_map(|ending| match &ending.outcome {
        Ok(value) => labelled("value", value, Style::new().green(), width),
        Err(error) => labelled("error", error, Style::new().red(), width),
    });
    run.steps.iter().flat_map(step).flatten().chain(ending).collect()
}

/// The run's diff so far, which is read from beside its record, and again only after a step.
fn changes(run: &Run, view: &mut View) -> Vec<Line<'static>> {
    let version = (run.serial, run.steps_taken + u64::from(run.ending.is_some()));
    view.diff.take_if(|(read_at, _)| *read_at != version);
    let (_, diff) = view.diff.get_or_insert_with(|| {
        let diff =
            run.session.as_ref().and_then(|session| Changes::in_folder(&session.with_extension("changes")).diff().ok());
        (version, printable(&abridge(&diff.unwrap_or_default(), MAX_DIFF_BYTES)).replace('\t', "    "))
    });
    let style = |line: &str| match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => Style::new().bold(),
        [b'+', ..] => Style::new().green(),
        [b'-', ..] => Style::new().red(),
        [b'@', ..] => Style::new().cyan(),
        _ => Style::new(),
    };
    diff.lines().map(|line| Line::styled(line.to_owned(), style(line))).collect()
}
