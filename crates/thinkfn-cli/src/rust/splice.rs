//! The file with a draft in it, and the tests that go with that.

use std::fmt::Write;

use proc_macro2::TokenStream;
use thinkfn::dynamic::Case;

use super::declared::Declared;
use super::types::{Kind, commas};

const INDENT: &str = "    ";

/// The attribute goes, the body takes the semicolon's place, and the tests follow. No other byte changes.
pub(super) fn file(text: &str, Declared { attribute, semicolon, .. }: &Declared, body: &str, tests: &str) -> String {
    let line_start = text[..attribute.start].rfind(['\n', '\u{feff}']).map_or(0, |at| text.ceil_char_boundary(at + 1));
    let margin = &text[line_start..attribute.start];
    let margin = &margin[..margin.len() - margin.trim_start().len()];
    let comment = format!(
        "// Written by thinkfn on {}, to match a model's answers.",
        jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now()).date()
    );
    let code = format!(" {{\n{}\n}}\n\n{tests}", indented(&format!("{comment}\n{body}"), INDENT));
    let code = indented(&format!("_\n{code}"), margin);
    let code = code.split_once('\n').map_or("", |(_, code)| code).trim();
    let code = if text.contains("\r\n") { code.replace('\n', "\r\n") } else { code.to_owned() };
    [&text[..attribute.start], text[attribute.end..semicolon.start].trim_start(), " ", &code, &text[semicolon.end..]]
        .concat()
}

pub(super) fn test_name(declared: &Declared) -> String {
    format!("{}_gives_the_checked_answers", declared.name())
}

/// The test that stays in the file.
pub(super) fn test(declared: &Declared, cases: &[Case]) -> String {
    let assertion = |case: &Case| {
        let (call, expected) = (call(declared, case), declared.result.expression(&case.answer));
        match &declared.result {
            Kind::Bool => format!("assert!({}{call});", if expected == "true" { "" } else { "!" }),
            Kind::Float(share) => {
                let scale = case.answer.as_number().map_or(1.0, |number| number.to_float().abs().max(1.0));
                format!("assert!(({call} - {expected}).abs() <= {share} * {scale:?});")
            }
            _ => format!("assert_eq!({call}, {expected});"),
        }
    };
    in_a_test(declared, "", cases.iter().map(assertion))
}

/// Tests that say more of a failure, hold the results to `ensure`, and run the doc comment's examples.
pub(super) fn trial_tests(declared: &Declared, cases: &[Case], library: &str) -> String {
    let mut tests = String::new();
    for (number, code) in declared.examples().iter().enumerate() {
        let (name, start) = (test_name(declared), if code.contains("fn main") { "main()" } else { "" });
        let _ = write!(
            tests,
            "\n#[cfg(test)] #[allow(warnings)] mod {name}_0_example_{number} {{ use super::*; use crate as {library};\n\
             #[test] fn example() -> impl ::std::process::Termination {{\n{code}{start}\n}} }}"
        );
    }
    let expects = cases.iter().map(|case| {
        let (call, expected) = (call(declared, case), declared.result.expression(&case.answer));
        let checks = declared.checks.iter().map(|check| format!("assert!(passes(&result, {check}), \"it fails `ensure`\");"));
        format!("{{ println!(\"{{}} should be {{}}\", {call:?}, {expected:?}); let result = {call}; println!(\"  and is {{result:?}}\"); {} }}", String::from_iter(checks))
    });
    let passes = "#[allow(dead_code)] fn passes<T, V: ::thinkfn::Verdict>(value: &T, check: impl Fn(&T) -> V) -> bool { check(value).objection().is_none() }";
    tests + "\n" + &in_a_test(declared, "_1_in_full", [passes.to_owned()].into_iter().chain(expects))
}

fn in_a_test(declared: &Declared, ending: &str, statements: impl Iterator<Item = String>) -> String {
    // The body awaits nothing, so it needs no executor.
    let finish = "fn at_once<F: std::future::Future>(work: F) -> F::Output {\n    \
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());\n    \
        let std::task::Poll::Ready(result) = std::pin::pin!(work).poll(&mut context) else { panic!(\"it waits\") };\n    \
        result\n}";
    let statements =
        Vec::from_iter(declared.signature.asyncness.map(|_| finish.to_owned()).into_iter().chain(statements));
    format!(
        "{}#[test]\nfn {}{ending}() {{\n{}\n}}",
        declared.conditions,
        test_name(declared),
        indented(&statements.join("\n"), INDENT)
    )
}

fn call(declared: &Declared, case: &Case) -> String {
    let arguments = commas(declared.parameters.iter().map(|parameter| parameter.expression(&case.arguments)));
    let call = format!("{}({arguments})", declared.signature.ident);
    if declared.signature.asyncness.is_some() {
        format!("at_once({call}).unwrap()")
    } else {
        format!("{call}.unwrap()")
    }
}

/// Left as it is if that would change a string that spans lines.
fn indented(code: &str, margin: &str) -> String {
    let (moved, tokens) = (textwrap::indent(code, margin), |code: &str| {
        code.parse::<TokenStream>().map(|tokens| tokens.to_string()).ok()
    });
    if tokens(&moved) == tokens(code) { moved } else { code.to_owned() }
}
