//! The first screen: a little of everything that is going on. What has nothing to show takes no room.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{LineGauge, Row, Sparkline, Table};
use ratatui::{Frame, symbols};

use super::parts::{self, mark, right};
use crate::watch::stats::Stats;
use crate::watch::tally::{Map, Tally};
use crate::watch::units::{cost, time, tokens};
use crate::watch::watcher::Watcher;

type Panel = fn(&mut Frame<'_>, Rect, &Tally, f64);

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, watcher: &Watcher) {
    let tally = &watcher.tally;
    let (functions, in_flight) =
        (timed(tally).len(), tally.in_flight.len() + tally.runs.iter().filter(|run| run.ending.is_none()).count());
    let crew = tally
        .crew_phase
        .as_ref()
        .map_or("Crew".into(), |(run, phase)| format!("Crew: {} is {}", run.flat(), phase.flat()));
    let panels: [(String, usize, Panel); 5] = [
        ("Functions".into(), functions + usize::from(functions > 0), draw_functions),
        ("Maps".into(), tally.maps.len(), draw_maps),
        (crew, tally.crew.len(), draw_crew),
        ("Rejected replies".into(), tally.rejections.len(), draw_rejections),
        (format!("In flight: {in_flight}"), in_flight, draw_in_flight),
    ];
    let panels = Vec::from_iter(panels.into_iter().filter(|(_, rows, _)| *rows > 0));
    if panels.is_empty() {
        let area = parts::section(frame, area, "Overview");
        return frame.render_widget("Nothing has happened yet.".dim(), area);
    }
    let heights = share(area.height.into(), &Vec::from_iter(panels.iter().map(|(_, rows, _)| rows + 1)));
    for ((title, _, draw), place) in
        panels.iter().zip(Layout::vertical(heights.into_iter().map(Length)).split(area).iter())
    {
        let area = parts::section(frame, *place, title);
        draw(frame, area, tally, watcher.now());
    }
}

/// Deals out rows in turn to those that want more.
fn share(rows: usize, wanted: &[usize]) -> Vec<u16> {
    let mut given = vec![0; wanted.len()];
    let turns = (0..rows).flat_map(|round| (0..wanted.len()).filter(move |panel| wanted[*panel] > round));
    turns.take(rows).for_each(|panel| given[panel] += 1);
    given
}

fn timed(tally: &Tally) -> Vec<(&String, &Stats)> {
    [tally.functions.slowest_first(), tally.tasks.slowest_first()].concat()
}

fn draw_functions(frame: &mut Frame<'_>, area: Rect, tally: &Tally, _: f64) {
    let (timed, figures) = (timed(tally), ["calls", "cached", "retry", "fail", "mean", "p95", "tokens", "cost"]);
    let widths = [6, 6, 5, 4, 6, 6, 6, 8];
    let longest = timed
        .iter()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or(0)
        .clamp(8, usize::from(area.width / 5).max(8));
    let table_width = longest as u16 + widths.iter().map(|width| width + 1).sum::<u16>();
    let [table, lines] = area.layout(&Layout::horizontal([Length(table_width), Fill(1)]).spacing(2));
    let unless_zero = |count: u64| if count == 0 { "·".dark_gray() } else { count.to_string().into() };
    let row = |(name, of): &(&String, &Stats)| {
        let figures = [
            unless_zero(of.count),
            unless_zero(of.cached),
            if of.retries > 0 { unless_zero(of.retries).yellow() } else { unless_zero(0) },
            if of.failed > 0 { unless_zero(of.failed).red() } else { unless_zero(0) },
            time(of.mean()).into(),
            time(of.p95()).into(),
            tokens(of.spend).into(),
            cost(of.spend).into(),
        ];
        Row::new([Line::raw((*name).clone())].into_iter().chain(figures.map(right)))
    };
    let header = Row::new([Line::default()].into_iter().chain(figures.map(right))).dim();
    let rows = timed.iter().take(area.height.into()).map(row);
    frame.render_widget(Table::new(rows, [longest as u16].into_iter().chain(widths)).header(header), table);
    frame.render_widget("latest".dim(), lines);
    for ((_, of), place) in timed.iter().zip(lines.rows().skip(1)) {
        let latest = Vec::from_iter(of.recent.iter().skip(of.recent.len().saturating_sub(place.width.into())));
        let slowest = latest.iter().fold(f64::MIN_POSITIVE, |slowest, seconds| seconds.max(slowest));
        // From 1, so that the quickest still shows.
        let bars = latest.iter().map(|seconds| 1 + (**seconds / slowest * 7.0).round() as u64);
        frame.render_widget(Sparkline::default().data(bars).max(8).cyan(), place);
    }
}

fn draw_maps(frame: &mut Frame<'_>, area: Rect, tally: &Tally, now: f64) {
    for ((_, Map { total, done, failed, began, ended }), place) in tally.maps.iter().zip(area.rows()) {
        let rate = *done as f64 / (ended.unwrap_or(now) - began).max(1e-3);
        let left = total
            .filter(|_| ended.is_none() && *done > 0)
            .map(|total| format!("  {} left", time(total.saturating_sub(*done) as f64 / rate)));
        let label = Line::from_iter([
            format!("{done}{}", total.map(|total| format!("/{total}")).unwrap_or_default()).bold(),
            format!("  {rate:.1}/s{}", left.unwrap_or_default()).into(),
            if *failed > 0 { format!("  {failed} failed").red() } else { Span::default() },
        ]);
        let ratio = total.or(ended.map(|_| *done)).map_or(0.0, |total| (*done as f64 / total.max(1) as f64).min(1.0));
        let [text, bar] = place.layout(&Layout::horizontal([Length(42), Fill(1)]));
        let gauge = LineGauge::default().label("").filled_symbol(symbols::line::THICK_HORIZONTAL).ratio(ratio);
        frame.render_widget(label, text);
        frame.render_widget(gauge.filled_style(Style::new().green()).unfilled_style(Style::new().dark_gray()), bar);
    }
}

fn draw_crew(frame: &mut Frame<'_>, area: Rect, tally: &Tally, _: f64) {
    let mut tasks = Vec::from_iter(&tally.crew);
    if tasks.len() > area.height.into() {
        tasks.sort_by_key(|task| (&*task.state == "merged", &*task.state == "pending"));
    }
    let rows = tasks.iter().take(area.height.into()).map(|task| {
        let state = match &*task.state {
            "merged" => task.state.flat().green(),
            "failed" | "conflicted" => task.state.flat().red(),
            "pending" => task.state.flat().dim(),
            _ => task.state.flat().cyan(),
        };
        Row::new([
            task.id.flat().into(),
            state.into(),
            Line::from_iter([task.title.flat().into(), "  ".into(), task.problem.flat().red()]),
        ])
    });
    frame.render_widget(Table::new(rows, [Length(14), Length(10), Fill(1)]), area);
}

fn draw_rejections(frame: &mut Frame<'_>, area: Rect, tally: &Tally, _: f64) {
    let rows = tally.rejections.iter().rev().take(area.height.into());
    let rows = rows.map(|(name, attempt)| {
        Row::new([name.clone().into(), attempt.reply.flat().dim(), attempt.problem.flat().yellow()])
    });
    frame.render_widget(Table::new(rows, [Length(14), Fill(1), Fill(2)]), area);
}

fn draw_in_flight(frame: &mut Frame<'_>, area: Rect, tally: &Tally, now: f64) {
    let row = |name: &String, began: f64, what: Span<'static>| {
        Row::new([mark(None, now).into(), name.clone().into(), right(time(now - began)), what.into()])
    };
    let runs = tally.runs.iter().filter(|run| run.ending.is_none());
    let runs = runs.map(|run| {
        row(
            &run.name,
            run.began,
            format!("step {}: {}", run.replies, run.doing.as_deref().unwrap_or("thinking")).into(),
        )
    });
    let calls = tally.in_flight.values().map(|call| row(&call.name, call.began, parts::inputs(&call.inputs).dim()));
    frame.render_widget(
        Table::new(runs.chain(calls).take(area.height.into()), [Length(1), Length(18), Length(6), Fill(1)]),
        area,
    );
}
