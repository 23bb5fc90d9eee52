//! Naming a table's columns, and finding those that `--column` means.

use std::collections::HashSet;

use thinkfn::Result;

use super::{is_blank, problem};

const MAX_LISTED: usize = 50;

pub(super) struct Column {
    /// The header's cell, as it was typed.
    pub(super) title: String,
    /// The title without its padding, and never blank or the same as another's.
    pub(super) name: String,
    /// Its place in a record of cells.
    pub(super) position: usize,
}

/// Leaves out columns with neither a title nor data, such as the one after a trailing separator.
pub(super) fn named(titles: Vec<String>, has_data: &[bool]) -> Vec<Column> {
    let mut taken = HashSet::new();
    let kept = titles
        .into_iter()
        .enumerate()
        .filter(|(position, title)| !is_blank(title) || has_data.get(*position) == Some(&true));
    let column = |(number, (position, title)): (usize, (usize, String))| {
        let mut name = if is_blank(&title) { format!("column_{}", number + 1) } else { title.trim().to_owned() };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", number + 1);
        }
        Column { title, name, position }
    };
    kept.enumerate().map(column).collect()
}

/// Whether two names differ only as `Order ID` and `order_id` do.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let words =
        |name: &str| name.to_lowercase().replace(['_', '-'], " ").split_whitespace().collect::<Vec<_>>().join(" ");
    words(one) == words(other)
}

pub(super) fn choose(columns: &[Column], wanted: &[String]) -> Result<Vec<usize>> {
    let mut chosen = Vec::new();
    for name in wanted {
        let at = find(columns, name)?;
        chosen.extend((!chosen.contains(&at)).then_some(at));
    }
    Ok(if wanted.is_empty() { (0..columns.len()).collect() } else { chosen })
}

fn find(columns: &[Column], wanted: &str) -> Result<usize> {
    // This is how the first of several with one title is told from the rest.
    let numbered = |at: usize| format!("{}_{}", columns[at].title.trim(), at + 1);
    let matching = |is_match: &dyn Fn(&str) -> bool| {
        let is_called = |at: &usize| is_match(&columns[*at].name) || is_match(columns[*at].title.trim());
        (0..columns.len()).filter(is_called).collect::<Vec<_>>()
    };
    let exact = matching(&|name| name == wanted);
    let found = if exact.is_empty() { matching(&|name| is_same_name(name, wanted)) } else { exact };
    match found[..] {
        [only] => Ok(only),
        [] => (0..columns.len()).find(|at| is_same_name(&numbered(*at), wanted)).ok_or_else(|| {
            let names: Vec<_> = columns.iter().take(MAX_LISTED).map(|column| column.name.as_str()).collect();
            let how = if wanted.contains(',') { "; give --column once for each" } else { "" };
            problem(format!("no column is called `{wanted}`"), format!("its columns are {}{how}", names.join(", ")))
        }),
        _ => {
            let names: Vec<_> = found.into_iter().take(MAX_LISTED).map(numbered).collect();
            Err(problem(format!("several columns are called `{wanted}`"), format!("choose {}", names.join(" or "))))
        }
    }
}
