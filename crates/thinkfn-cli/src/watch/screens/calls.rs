//! The newest calls, and all that is known of one.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row};

use super::parts::{self, labelled, mark, right, scrolled, section};
use crate::watch::tally::Call;
use crate::watch::units::{cost, time, tokens};
use crate::watch::view::View;
use crate::watch::watcher::Watcher;

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, watcher: &Watcher, view: &mut View) {
    let (tally, now) = (&watcher.tally, watcher.now());
    let finished = if view.only_failures { &tally.troubled } else { &tally.calls };
    let in_flight = tally.in_flight.values().filter(|call| !view.only_failures || call.is_troubled());
    let mut calls = Vec::from_iter(finished.iter().map(|call| &**call).chain(in_flight));
    calls.sort_by_key(|call| std::cmp::Reverse(call.serial));
    view.listed = calls.iter().map(|call| call.serial).collect();
    let Some(selected) = calls.get(view.position()) else {
        let area = section(frame, area, "Calls");
        return frame.render_widget("There are none.".dim(), area);
    };
    if view.is_open {
        let area = section(frame, area, &selected.name);
        return scrolled(frame, area, details(selected, area.width), view);
    }
    let [above, below] =
        area.layout(&Layout::vertical([Length((calls.len() as u16).saturating_add(1).min(area.height / 2)), Fill(1)]));
    let (above, below) = (section(frame, above, "Calls, newest first"), section(frame, below, &selected.name));
    parts::list(frame, above, view, &[Length(1), Length(16), Length(6), Length(7), Fill(3), Fill(2)], |position| {
        let call = calls[position];
        let tries = call.attempts.back().map_or(0, |attempt| attempt.number);
        let remark = if call.is_cached {
            "cached".dim()
        } else if tries > 1 {
            format!("{tries} tries").yellow()
        } else {
            Span::default()
        };
        let took = right(time(call.ending.as_ref().map_or(now - call.began, |ending| ending.seconds)));
        let outcome = call.ending.as_ref().map(parts::outcome).unwrap_or_default();
        Row::new([
            mark(call.ending.as_ref(), now).into(),
            call.name.clone().into(),
            took,
            remark.into(),
            parts::inputs(&call.inputs).into(),
            outcome.into(),
        ])
    });
    frame.render_widget(Paragraph::new(details(selected, below.width)), below);
}

fn details(call: &Call, width: u16) -> Vec<Line<'static>> {
    let spend = call.ending.as_ref().map(|ending| format!(", {} tokens, {}", tokens(ending.spend), cost(ending.spend)));
    let mut lines = labelled("model", &(call.model.clone() + &spend.unwrap_or_default()), Style::new(), width);
    let mut add = |label: &str, text: &str, style| lines.extend(labelled(label, text, style, width));
    call.inputs.iter().for_each(|(name, value)| add(&name.flat(), value, Style::new()));
    for attempt in &call.attempts {
        add(
            &format!("reply {}", attempt.number),
            &format!("{} ({})", attempt.reply, time(attempt.seconds)),
            Style::new(),
        );
        if !attempt.problem.is_empty() {
            add("rejected", &attempt.problem, Style::new().yellow());
        }
    }
    match call.ending.as_ref().map(|ending| &ending.outcome) {
        Some(Ok(value)) => add("value", value, Style::new().green()),
        Some(Err(error)) => add("error", error, Style::new().red()),
        None => {}
    }
    lines
}
