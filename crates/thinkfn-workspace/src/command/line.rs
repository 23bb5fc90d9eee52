//! A command line as the words of one program, with no shell.

use std::path::Path;

/// Output and errors are merged anyway.
const MERGE: &str = "2>&1";

/// The words, with unquoted wildcards expanded in `folder`; or else why it would need a shell.
pub(crate) fn words(line: &str, folder: &Path) -> Result<Vec<String>, String> {
    let bare = unquoted(line);
    let bare: Vec<_> = bare.split([' ', '\t']).collect();
    let mut operators = bare.iter().filter(|word| **word != MERGE).flat_map(|word| word.matches(['|', '&', ';', '<', '>', '`', '\n']));
    if let Some(operator) = operators.next() {
        return Err(format!(
            "there is no shell to understand {operator:?}; run one program at a time, and use `cwd` in place of cd"
        ));
    }
    let words = shlex::split(line).ok_or("a quote in the command isn't closed")?;
    let expand = |word: String| match bare.contains(&&*word) {
        true if word == MERGE => Vec::new(),
        true if word.contains(['*', '?']) => Some(matches(&word, folder)).filter(|found| !found.is_empty()).unwrap_or(vec![word]),
        _ => vec![word],
    };
    let words: Vec<_> = words.into_iter().flat_map(expand).collect();
    if words.is_empty() { Err("the command is empty".to_owned()) } else { Ok(words) }
}

/// The line with each quoted or escaped character replaced by one that means nothing.
fn unquoted(line: &str) -> String {
    let (mut quote, mut is_escaped) = (None, false);
    let mask = |character| {
        match (quote, character) {
            _ if std::mem::take(&mut is_escaped) => {}
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '"' | '\'') => quote = Some(character),
            (None, _) => return character,
            (Some(opening), _) => quote = quote.filter(|_| opening != character),
        }
        '\0'
    };
    line.chars().map(mask).collect()
}

/// This runs outside the sandbox, so it looks only below the folder.
fn matches(wildcard: &str, folder: &Path) -> Vec<String> {
    if wildcard.starts_with(['/', '-']) || wildcard.split('/').any(|part| part == "..") {
        return Vec::new();
    }
    let pattern = format!("{}/{}", glob::Pattern::escape(&folder.to_string_lossy()), wildcard.replace("**", "*"));
    let as_a_shell_does = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern, as_a_shell_does).into_iter().flatten().flatten();
    let is_inside = |path: &std::path::PathBuf| path.canonicalize().is_ok_and(|path| path.starts_with(folder));
    let names = found.filter(is_inside).filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned()));
    // A file's name must not become an option.
    names.map(|name| if name.starts_with('-') { format!("./{name}") } else { name }).collect()
}
