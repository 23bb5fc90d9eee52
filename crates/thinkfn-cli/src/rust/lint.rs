//! What a draft may not do. The sandbox holds it only during its trial, and afterwards it is the user's own code.

use proc_macro2::{TokenStream, TokenTree};
use thinkfn::dynamic::Draft;
use thinkfn::{Error, ErrorKind, Result};

const KEYWORDS: [&str; 3] = ["extern", "mod", "unsafe"];
const MODULES: [&str; 7] = ["env", "fs", "io", "net", "os", "process", "thread"];

#[rustfmt::skip]
const MACROS: [&str; 11] = [
    "dbg", "env", "eprint", "eprintln", "include", "include_bytes", "include_str", "macro_rules", "option_env", "print",
    "println",
];

/// The draft's imports and statements, as the inside of one block.
pub(super) fn checked_body(draft: &Draft) -> Result<String> {
    let flaw = |problem| Error::new(ErrorKind::InvalidReply, problem);
    let imports: String =
        draft.imports.iter().map(|import| format!("{};\n", import.trim().trim_end_matches(';'))).collect();
    let body = format!("{imports}\n{}", textwrap::dedent(&draft.body.replace("\r\n", "\n"))).trim().to_owned();
    let block = syn::parse_str::<syn::Block>(&format!("{{\n{body}\n}}"))
        .map_err(|error| flaw(format!("it isn't a function's body: {error}")))?;
    let words = words_of(quote::ToTokens::into_token_stream(block));
    let mut is_in_use = false;
    for (position, word) in words.iter().enumerate() {
        let after: String = words[position + 1..].iter().take(2).cloned().collect();
        is_in_use = word == "use" || (is_in_use && word != ";");
        let is_module = MODULES.contains(&&**word) && (is_in_use || after == "::");
        if is_module
            || KEYWORDS.contains(&&**word)
            || (MACROS.contains(&&**word) && after.starts_with('!') && after != "!=")
        {
            return Err(flaw(format!("it uses `{word}`, and must only compute its result")));
        }
    }
    Ok(body)
}

fn words_of(tokens: TokenStream) -> Vec<String> {
    let words = |token| match token {
        TokenTree::Group(group) => words_of(group.stream()),
        other => vec![other.to_string().trim_start_matches("r#").to_owned()],
    };
    tokens.into_iter().flat_map(words).collect()
}
