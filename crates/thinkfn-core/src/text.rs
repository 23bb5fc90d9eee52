//! Small operations on text that came from a user or a model.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// The start and end of `text`, in about `limit` bytes.
pub fn abridge(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(limit * 3 / 4);
    let tail = text.ceil_char_boundary(text.len() - limit / 4);
    Cow::Owned(format!("{} […] {}", &text[..head], &text[tail..]))
}

/// `text` with every control code but newline and tab spelled out, so that a terminal only displays it.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_code = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if !text.contains(is_code) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if is_code(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    Cow::Owned(shown)
}

/// The SHA-256 of several pieces, each length-prefixed so that no two lists give the same bytes.
pub fn digest<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for piece in pieces {
        hasher.update((piece.len() as u64).to_le_bytes());
        hasher.update(piece);
    }
    hasher.finalize().into()
}

/// The SHA-256 of some bytes.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

/// Bytes as lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    hex::encode(bytes)
}

/// "1 reply", "2 replies".
pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
