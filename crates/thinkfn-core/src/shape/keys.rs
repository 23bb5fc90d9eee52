//! What can be told from the name of a key.

/// Words that say that what follows is something other than the answer.
#[rustfmt::skip]
const FAILURE_WORDS: &[&str] = &[
    "error", "errors", "err", "exception", "failure", "failed", "refusal", "refused", "warning", "warnings",
    "not", "never", "cannot", "unable", "invalid", "example", "examples", "placeholder",
];

/// These are too common elsewhere, and count only in a wrapper's key.
#[rustfmt::skip]
const NO_WRAPPER_WORDS: &[&str] = &[
    "no", "non", "without", "missing", "excluded", "unknown", "message", "reason", "code", "status", "enum",
    "properties",
];

/// Whether a key or a lead-in is like `error`, `is_not_spam` or "I can't".
pub(crate) fn signals_failure(text: &str) -> bool {
    has_any(text, FAILURE_WORDS)
}

/// Whether the value under this key must not be taken for the answer.
pub(crate) fn is_no_wrapper(key: &str) -> bool {
    signals_failure(key) || has_any(key, NO_WRAPPER_WORDS)
}

fn has_any(text: &str, words: &[&str]) -> bool {
    let mut spaced = String::with_capacity(text.len());
    let mut previous = ' ';
    for character in text.replace("n't", " not").replace("n’t", " not").chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    spaced.split(|character: char| !character.is_alphabetic()).any(|word| words.contains(&word))
}

/// Whether two names differ only as `unit_price`, `unitPrice` and `Unit Price` do.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|character| !matches!(character, '_' | '-' | ' ')).flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}
