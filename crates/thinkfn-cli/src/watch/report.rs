//! The profile: where a program's time and money went.

use thinkfn::dynamic::text::{abridge, count};

use super::stats::{ByName, Stats};
use super::tally::Tally;
use super::units::{cost, time, tokens};
use crate::output;

/// `wall` is how long the program took, if we ran it.
pub(crate) fn report(tally: &Tally, wall: Option<f64>, skipped: u64) -> String {
    let number = |figure: u64| figure.to_string();
    let calls = section(
        "CALLS",
        &tally.functions,
        [
            "FUNCTION", "CALLS", "CACHED", "RETRIES", "FAILED", "TOTAL", "MEAN", "P95", "MAX", "MODEL", "LOCAL",
            "TOKENS", "COST",
        ],
        |name, of| {
            let [total, mean, p95, longest, model, local] =
                [of.total, of.mean(), of.p95(), of.longest, of.in_model, of.local()].map(time);
            let [count, cached, retries, failed] = [of.count, of.cached, of.retries, of.failed].map(number);
            [
                name,
                count,
                cached,
                retries,
                failed,
                total,
                mean,
                p95,
                longest,
                model,
                local,
                tokens(of.spend),
                cost(of.spend),
            ]
        },
    );
    let runs = section(
        "AGENT RUNS",
        &tally.tasks,
        ["TASK", "RUNS", "STEPS", "FAILED", "TOTAL", "MEAN", "MAX", "MODEL", "TOOLS", "LOCAL", "TOKENS", "COST"],
        |name, of| {
            let [total, mean, longest, model, tools, local] =
                [of.total, of.mean(), of.longest, of.in_model, of.in_tools, of.local()].map(time);
            let [count, steps, failed] = [of.count, of.steps, of.failed].map(number);
            [name, count, steps, failed, total, mean, longest, model, tools, local, tokens(of.spend), cost(of.spend)]
        },
    );
    let times = |name, of: &Stats| [name, number(of.count), time(of.total), time(of.mean()), time(of.longest)];
    let tools = section("AGENT TOOLS", &tally.tools, ["TOOL", "CALLS", "TOTAL", "MEAN", "MAX"], times);
    let models = section("MODELS", &tally.models, ["MODEL", "REPLIES", "TOTAL", "MEAN", "MAX"], times);
    let skipped = (skipped > 0).then(|| format!("Skipped {} that couldn't be read.", count(skipped, "line", "lines")));
    Vec::from_iter([calls, runs, tools, models, Some(totals(tally, wall)), skipped].into_iter().flatten()).join("\n\n")
}

fn section<const COLUMNS: usize>(
    title: &str,
    stats: &ByName,
    header: [&str; COLUMNS],
    row: impl Fn(String, &Stats) -> [String; COLUMNS],
) -> Option<String> {
    let rows = stats.slowest_first().into_iter().map(|(name, stats)| row(abridge(name, 50).into_owned(), stats));
    let table = Vec::from_iter([header.map(str::to_owned)].into_iter().chain(rows));
    (table.len() > 1).then(|| format!("{title}\n{}", output::table(&table)))
}

fn totals(tally: &Tally, wall: Option<f64>) -> String {
    let all = [&tally.functions, &tally.tasks].into_iter().flat_map(ByName::slowest_first);
    let Some(worked) = all.map(|(_, stats)| stats.total).reduce(|sum, seconds| sum + seconds) else {
        return "No call or run has finished.".into();
    };
    let wall = wall.or(tally.span.map(|(first, latest)| latest - first)).unwrap_or(0.0).max(tally.busy);
    let mut lines = vec![format!("{} tokens, {}.", tokens(tally.spend), cost(tally.spend))];
    if tally.busy > 0.0 {
        let (share, at_once) = (tally.busy / wall * 100.0, (worked / tally.busy).max(1.0));
        lines.push(format!(
            "{} of {} ({share:.0}%) was spent in thinkfn, with {at_once:.1} at once on average.",
            time(tally.busy),
            time(wall)
        ));
    }
    lines.extend(
        tally.slowest.as_ref().map(|(name, seconds)| format!("The slowest call was {name}, at {}.", time(*seconds))),
    );
    lines.join("\n")
}
