//! Drawing the dashboard: what is on every screen, and the two that are only text.

mod agents;
mod calls;
mod overview;
mod parts;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, Clear, Padding, Paragraph};
use thinkfn::dynamic::text::count;

use self::parts::scrolled;
use super::program::Program;
use super::units::{cost, time, tokens};
use super::view::{Overlay, Screen, Target, View};
use super::watcher::Watcher;

const HELP: &str = "\
1-5, tab    Choose a screen
↑ ↓ ← →     Select, or scroll; also j, k and the page keys
enter       Give the selected call or run the whole screen
esc         Go back; then follow the newest again
f           Show only what failed or was asked again
p           Pause the display; the program goes on
q           Quit

The mouse clicks on tabs and rows, and scrolls.";

pub(super) fn draw(frame: &mut Frame<'_>, watcher: &Watcher, view: &mut View) {
    let [top, tabs, body, bottom] = frame.area().layout(&Layout::vertical([Length(1), Length(1), Fill(1), Length(1)]));
    view.targets.clear();
    draw_heading(frame, top, watcher);
    draw_tabs(frame, tabs, view);
    match view.screen {
        Screen::Overview => overview::draw(frame, body, watcher),
        Screen::Agents => agents::draw(frame, body, watcher, view),
        Screen::Calls => calls::draw(frame, body, watcher, view),
        Screen::Summary => {
            let (area, report) = (parts::section(frame, body, "Summary"), watcher.report());
            let is_heading = |line: &str| !line.contains(char::is_lowercase);
            let lines = report.lines().map(|line| if is_heading(line) { line.bold().into() } else { Line::raw(line) });
            scrolled(frame, area, lines.collect(), view);
        }
        Screen::Output => draw_output(frame, body, watcher, view),
    }
    let keys = if view.listed.is_empty() {
        " 1-5 screens  ↑↓←→ scroll"
    } else {
        " 1-5 screens  ↑↓ select  enter open"
    };
    frame.render_widget(format!("{keys}  f failures  p pause  ? help  q quit").dim(), bottom);
    match view.overlay {
        Some(Overlay::Help) => draw_overlay(frame, " Keys ", HELP),
        Some(Overlay::ConfirmQuit) => {
            draw_overlay(frame, " Quit ", "Stop the program? y stops it, and any other key goes back.")
        }
        None => {}
    }
}

fn draw_heading(frame: &mut Frame<'_>, area: Rect, watcher: &Watcher) {
    let tally = &watcher.tally;
    let state = match watcher.program.as_ref().map(|program| (program.ended, time(program.seconds()))) {
        Some((None, _)) if watcher.program.as_ref().is_some_and(Program::is_suspended) => {
            "it wants the terminal; use --plain".red()
        }
        Some((None, so_far)) => format!("running {so_far}").cyan(),
        Some((Some((0, _)), took)) => format!("done in {took}").green(),
        Some((Some((code, _)), took)) => format!("exit {code} after {took}").red(),
        None => time(tally.span.map_or(0.0, |(first, _)| watcher.now() - first)).cyan(),
    };
    let (calls, runs) = (tally.functions.sum(|of| of.count), tally.tasks.sum(|of| of.count));
    let failed = tally.functions.sum(|of| of.failed) + tally.tasks.sum(|of| of.failed);
    let figures = [
        (calls > 0 || runs == 0).then(|| Span::raw(count(calls, "call", "calls"))),
        (runs > 0).then(|| Span::raw(count(runs, "run", "runs"))),
        (failed > 0).then(|| format!("{failed} failed").red()),
        Some(format!("{} tokens", tokens(tally.spend)).into()),
        Some(cost(tally.spend).bold()),
        Some(state),
    ];
    let figures = Line::from_iter(figures.into_iter().flatten().flat_map(|figure| [" ".into(), figure, " ".into()]));
    let [left, right] = area.layout(&Layout::horizontal([Fill(1), Length(figures.width() as u16)]));
    frame.render_widget(Line::from_iter([" thinkfn ".bold().cyan(), Span::raw(&watcher.title)]), left);
    frame.render_widget(figures, right);
}

fn draw_tabs(frame: &mut Frame<'_>, area: Rect, view: &mut View) {
    let labels = Screen::ALL.map(|screen| format!(" {} {screen:?} ", screen as usize + 1));
    let places = Layout::horizontal(labels.iter().map(|label| Length(label.len() as u16))).split(area);
    for ((screen, label), place) in Screen::ALL.into_iter().zip(labels).zip(places.iter()) {
        frame.render_widget(if screen == view.screen { label.cyan().reversed() } else { label.dim() }, *place);
        view.targets.push((*place, Target::Tab(screen)));
    }
    let modes = [(view.only_failures, "failures "), (view.is_paused, "paused ")]
        .map(|(is_on, name)| if is_on { name } else { "" });
    frame.render_widget(modes.concat().yellow().bold().into_right_aligned_line(), area);
}

fn draw_output(frame: &mut Frame<'_>, area: Rect, watcher: &Watcher, view: &mut View) {
    let area = parts::section(frame, area, "Output");
    let Some(program) = &watcher.program else {
        return frame.render_widget("There is output only from a program that `thinkfn watch` starts.".dim(), area);
    };
    let hidden = program.output.len().saturating_sub(area.height.into());
    view.scroll.0 = view.scroll.0.min(hidden as u16);
    let shown = program.output.iter().skip(hidden - usize::from(view.scroll.0)).take(area.height.into());
    frame.render_widget(Paragraph::new(Text::from_iter(shown.map(|line| &**line))).scroll((0, view.scroll.1)), area);
}

fn draw_overlay(frame: &mut Frame<'_>, title: &str, text: &str) {
    let text = Text::raw(text);
    let area = frame.area().centered(Length(text.width() as u16 + 6), Length(text.height() as u16 + 4));
    frame.render_widget(Clear, area);
    frame.render_widget(
        Paragraph::new(text).block(Block::bordered().title(title.bold()).padding(Padding::proportional(1))),
        area,
    );
}
