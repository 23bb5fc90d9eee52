//! What can be told from the name of a key.

/// A key with one of these words says that its value is something other than the answer.
const FAILURE_WORDS: &[&str] = &[
    "error",
    "errors",
    "err",
    "exception",
    "failure",
    "failed",
    "refusal",
    "refused",
    "warning",
    "warnings", //
    "not",
    "no",
    "non",
    "never",
    "cannot",
    "unable",
    "without",
    "missing",
    "invalid",
    "excluded", //
    "example",
    "examples",
    "enum",
];

/// Whether `key` is like `error`, `is_not_spam` or `notFound`.
pub(crate) fn signals_failure(key: &str) -> bool {
    let mut spaced = String::with_capacity(key.len());
    let mut previous = ' ';
    for character in key.replace("n't", " not").replace("n’t", " not").chars() {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    spaced.split(|character: char| !character.is_alphabetic()).any(|word| FAILURE_WORDS.contains(&word))
}

/// Whether two names differ only as `unit_price`, `unitPrice` and `Unit Price` do.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|character| !matches!(character, '_' | '-' | ' ')).flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}
