//! A run's board, as lines of text. What a runner wrote is indented, so that none of it can pass for ours.

use std::io::{self, Write};

use console::{Color, Style, truncate_str};
use thinkfn::dynamic::text::{abridge, printable};
use thinkfn_crew::{Board, Phase, Receipt, Row, Stage};

use crate::failure::Outcome;
use crate::output;

const MAX_FLAGS: usize = 30;

pub(super) fn print(board: &Board, code: Option<&str>) -> Outcome {
    Ok(writeln!(io::stdout(), "{}", whole(board, code, console::colors_enabled()).join("\n"))?)
}

/// All of it.
pub(super) fn whole(board: &Board, code: Option<&str>, has_colour: bool) -> Vec<String> {
    let paint =
        |text: &str, colour| Style::new().fg(colour).bold().force_styling(has_colour).apply_to(text).to_string();
    let mut lines = heading(board);
    lines.extend(table(&Vec::from_iter(&board.tasks), has_colour));
    for row in &board.tasks {
        if let Some(problem) = row.problem.as_ref().filter(|_| !row.state.is_under_way()) {
            let place = row.worktree.as_ref().map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
            lines.extend([
                String::new(),
                format!("{} {}{place}:", row.id, paint(&row.state.to_string(), Color::Red)),
                indented(problem),
            ]);
        }
        lines.extend(row.saved.last().map(|name| format!("{} left work that isn't merged in {name}", row.id)));
    }
    lines.extend(board.activity.as_ref().map(|activity| format!("\nchecking: {}", first_line(activity))));
    lines.extend(
        board.problem.as_ref().map(|problem| format!("\n{}\n{}", paint("NOT GREEN", Color::Red), indented(problem))),
    );
    if let Some(receipt) = board.receipt.as_ref().filter(|_| board.phase == Phase::Green) {
        lines.push(format!("\n{} at {}", paint("ALL GREEN", Color::Green), &receipt.commit[..8]));
        lines.extend(remarks(receipt).iter().map(|(title, lines)| format!("{}\n{lines}", paint(title, Color::Yellow))));
    }
    match (code, &board.url, &board.next) {
        (Some(code), ..) => lines.push(format!(
            "\nReview it with `thinkfn crew diff {id}`. To push it and open its pull request:\n  thinkfn crew ship {id} --code {code}",
            id = board.id
        )),
        (_, Some(url), _) => lines.push(format!("\n{}", first_line(url))),
        (_, _, next) => lines.extend(next.as_ref().map(|next| format!("hint: {}", printable(next)))),
    }
    lines
}

/// What fits the screen. If the tasks don't, those at work come first.
pub(super) fn live(board: &Board, height: usize, width: usize) -> Vec<String> {
    let (mut lines, mut rows) = (heading(board), Vec::from_iter(&board.tasks));
    let room = height.saturating_sub(lines.len() + 2);
    let hidden = rows.len().saturating_sub(room);
    if hidden > 0 {
        rows.sort_by_key(|row| (!row.state.is_under_way(), row.state == Stage::Merged, row.state == Stage::Pending));
        rows.truncate(room);
    }
    lines.extend(table(&rows, console::colors_enabled_stderr()));
    let checking = board.activity.as_ref().map(|activity| format!("checking: {}", first_line(activity)));
    lines.extend(checking.or((hidden > 0).then(|| format!("and {hidden} more"))));
    lines.iter().map(|line| truncate_str(line, width, "…").into_owned()).collect()
}

fn heading(board: &Board) -> Vec<String> {
    let branch = board.branch.as_ref().map(|branch| format!("{branch} from ")).unwrap_or_default();
    let base = format!("{} {}", board.base_branch.as_deref().unwrap_or("commit"), &board.base[..8]);
    let cost = board.usd.map(|usd| format!(", ${usd:.2}")).unwrap_or_default();
    vec![
        format!("run {}: {}", board.id, first_line(&board.title)),
        format!("{}, {branch}{}{cost}", board.phase, first_line(&base)),
        String::new(),
    ]
}

fn table(rows: &[&Row], has_colour: bool) -> Vec<String> {
    let cells = |row: &&Row| {
        let time = row.seconds.map(|seconds| format!("{}:{:02}", seconds as u64 / 60, seconds as u64 % 60));
        let after = Some(row.waits_for.join(", "))
            .filter(|ids| !ids.is_empty())
            .map(|ids| format!(" (after {})", abridge(&ids, 40)));
        let doing = row
            .activity
            .as_ref()
            .filter(|activity| !activity.is_empty())
            .map(|activity| format!(" > {}", activity.trim()));
        let what = first_line(&format!("{}{}", row.title, doing.or(after).unwrap_or_default()));
        let cost = row.usd.map(|usd| format!("${usd:.2}"));
        [
            row.id.clone(),
            row.state.to_string(),
            first_line(&row.runner),
            time.unwrap_or_default(),
            cost.unwrap_or_default(),
            what,
        ]
    };
    let header = ["TASK", "STATE", "RUNNER", "TIME", "COST", ""].map(str::to_owned);
    let table = output::table(&Vec::from_iter([header].into_iter().chain(rows.iter().map(cells))));
    let style = |row: &&Row| match row.state {
        Stage::Merged => Style::new().green(),
        Stage::Failed | Stage::Conflicted => Style::new().red(),
        Stage::Pending => Style::new().dim(),
        Stage::Running | Stage::Done | Stage::Resolving | Stage::Adopting => Style::new(),
    };
    let styles = [Style::new().bold()].into_iter().chain(rows.iter().map(style));
    let lines =
        table.lines().zip(styles).map(|(line, style)| style.force_styling(has_colour).apply_to(line).to_string());
    lines.filter(|_| !rows.is_empty()).collect()
}

/// What a person should know before shipping.
fn remarks(receipt: &Receipt) -> Vec<(&'static str, String)> {
    let unchecked = Vec::from_iter(receipt.checks.is_empty().then(|| "`allow_no_checks` is set".to_owned()));
    let lists = [
        ("Nothing was checked:", &unchecked),
        ("These checks are flaky; each has also failed on this commit:", &receipt.flaky),
        ("The work touches tests or check files, so look at these:", &receipt.flagged),
    ];
    let text = |lines: &[String]| {
        let more = lines.len().checked_sub(MAX_FLAGS).filter(|more| *more > 0).map(|more| format!("and {more} more"));
        indented(&Vec::from_iter(lines.iter().take(MAX_FLAGS).cloned().chain(more)).join("\n"))
    };
    lists.into_iter().filter(|(_, lines)| !lines.is_empty()).map(|(title, lines)| (title, text(lines))).collect()
}

pub(super) fn indented(text: &str) -> String {
    Vec::from_iter(printable(text).lines().map(|line| format!("  | {line}"))).join("\n")
}

pub(super) fn first_line(text: &str) -> String {
    printable(text.lines().next().unwrap_or_default()).replace('\t', " ")
}
