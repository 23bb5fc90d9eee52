//! The pieces that screens are made of.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Padding, Paragraph, Row, Table};

use crate::watch::event::Text;
use crate::watch::tally::Ending;
use crate::watch::view::{Target, View};

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠸", "⢰", "⣠", "⣄", "⡆", "⠇"];

/// Draws a titled rule, and returns the room below it.
pub(super) fn section(frame: &mut Frame<'_>, area: Rect, title: &str) -> Rect {
    let title = Line::from_iter(["─ ".into(), title.reset().bold(), " ".into()]);
    let block = Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dark_gray())
        .title(title)
        .padding(Padding::horizontal(1));
    frame.render_widget(&block, area);
    block.inner(area)
}

/// Text that the arrows move about.
pub(super) fn scrolled(frame: &mut Frame<'_>, area: Rect, lines: Vec<Line<'_>>, view: &mut View) {
    let beyond = |size: usize, room: u16| size.saturating_sub(room.into()).min(u16::MAX.into()) as u16;
    let widest = lines.iter().map(Line::width).max().unwrap_or(0);
    view.scroll = (view.scroll.0.min(beyond(lines.len(), area.height)), view.scroll.1.min(beyond(widest, area.width)));
    frame.render_widget(Paragraph::new(lines).scroll(view.scroll), area);
}

/// A list of which one item is selected, and in view. Only the rows that show are made.
pub(super) fn list<'a>(
    frame: &mut Frame<'_>,
    area: Rect,
    view: &mut View,
    widths: &[Constraint],
    row: impl Fn(usize) -> Row<'a>,
) {
    let selected = view.position();
    let shown = (selected + 1).saturating_sub(area.height.into())..view.listed.len();
    let places = Vec::from_iter(area.rows().zip(shown));
    view.targets.extend(places.iter().map(|(place, position)| (*place, Target::Item(view.listed[*position]))));
    let rows = places
        .iter()
        .map(|(_, position)| if *position == selected { row(*position).on_dark_gray().bold() } else { row(*position) });
    frame.render_widget(Table::new(rows, widths), area);
}

/// A tick, a cross, or a spinner that turns with the time.
pub(super) fn mark(ending: Option<&Ending>, now: f64) -> Span<'static> {
    match ending.map(|ending| &ending.outcome) {
        Some(Ok(_)) => "✓".green(),
        Some(Err(_)) => "✗".red(),
        None => SPINNER[(now * 10.0) as usize % SPINNER.len()].cyan(),
    }
}

pub(super) fn outcome(ending: &Ending) -> Span<'static> {
    ending.outcome.as_ref().map_or_else(|error| error.flat().red(), |value| value.flat().green())
}

pub(super) fn inputs(inputs: &BTreeMap<Text, Text>) -> String {
    Vec::from_iter(inputs.iter().map(|(name, value)| format!("{}={}", name.flat(), value.flat()))).join(" ")
}

pub(super) fn right<'a>(text: impl Into<Line<'a>>) -> Line<'a> {
    text.into().right_aligned()
}

/// A label and its text, which is wrapped to the width and keeps to the right of the label.
pub(super) fn labelled(label: &str, text: &str, style: Style, width: u16) -> Vec<Line<'static>> {
    const LABEL_WIDTH: usize = 10;
    let lines = textwrap::wrap(text, usize::from(width).saturating_sub(LABEL_WIDTH).max(20));
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels
        .zip(lines)
        .map(|(label, line)| {
            Line::from_iter([format!("{label:0$} ", LABEL_WIDTH - 1).dim(), Span::styled(line.into_owned(), style)])
        })
        .collect()
}
