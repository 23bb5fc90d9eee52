#[thinkfn::function]
fn undocumented(text: &str) -> thinkfn::Result<u8>;

/// Count the words.
#[thinkfn::function]
fn with_a_body(text: &str) -> thinkfn::Result<u8> {
    Ok(1)
}

/// Count the words.
#[thinkfn::function]
fn infallible(text: &str) -> u8;

/// Count the words.
#[thinkfn::function]
fn destructuring((text, _): (&str, u8)) -> thinkfn::Result<u8>;

/// Count the words.
#[thinkfn::function(retry = 3)]
fn misspelt(text: &str) -> thinkfn::Result<u8>;

/// Count the words.
#[thinkfn::function(effort = "huge")]
fn overdone(text: &str) -> thinkfn::Result<u8>;

/// Count the words.
#[thinkfn::function]
struct NotAFunction;

fn main() {}
