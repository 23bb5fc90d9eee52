//! A command line as the words of one program, with no shell.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use globset::Glob;

/// Output and errors are merged anyway.
const MERGE: &str = "2>&1";

/// The words, with unquoted wildcards expanded in `folder`; or else why it would need a shell.
pub(crate) fn words(line: &str, folder: &Path) -> Result<Vec<String>, String> {
    let bare = unquoted(line);
    let bare: Vec<_> = bare.split([' ', '\t']).collect();
    let mut operators =
        bare.iter().filter(|word| **word != MERGE).flat_map(|word| word.matches(['|', '&', ';', '<', '>', '`', '\n']));
    if let Some(operator) = operators.next() {
        return Err(format!(
            "there is no shell to understand {operator:?}; run one program at a time, and use `cwd` in place of cd"
        ));
    }
    let words = shlex::split(line).ok_or("a quote in the command isn't closed")?;
    let expand = |word: String| match bare.contains(&&*word) {
        true if word == MERGE => Vec::new(),
        true if word.contains(['*', '?']) && !word.starts_with('-') => {
            Some(matches(&word, folder)).filter(|found| !found.is_empty()).unwrap_or(vec![word])
        }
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

/// This runs outside the sandbox, so it looks only below the folder, and follows no link.
fn matches(wildcard: &str, folder: &Path) -> Vec<String> {
    let deeper = |found: Vec<PathBuf>, part: &str| -> Vec<PathBuf> {
        let Ok(glob) = Glob::new(part).map(|glob| glob.compile_matcher()) else { return Vec::new() };
        let is_match = |name: &OsString| {
            glob.is_match(name) && (part.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."))
        };
        let inside = |path: PathBuf| {
            let entries =
                Some(folder.join(&path)).filter(|full| !full.is_symlink()).and_then(|full| full.read_dir().ok());
            let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
            names.filter(is_match).map(move |name| path.join(name))
        };
        found.into_iter().flat_map(inside).collect()
    };
    let mut found = wildcard.trim_start_matches("./").split('/').fold(vec![PathBuf::new()], deeper);
    found.sort_unstable();
    // A file's name must not become an option.
    let word = |name: &str| if name.starts_with('-') { format!("./{name}") } else { name.to_owned() };
    found.iter().filter_map(|path| path.to_str().map(word)).collect()
}
