"""Rust functions that write themselves, with the real cargo."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from agents import contents
from conftest import ORIGINAL_ENVIRONMENT, installed
from writing import draft, script, write

ROOT = Path(__file__).parents[2]
MANIFEST = f"""[package]
name = "du-rations"
edition = "2024"
[dependencies]
thinkfn = {{ path = "{ROOT}/crates/thinkfn", default-features = false }}
serde = {{ version = "1", features = ["derive"] }}
schemars = "1"
[profile.dev]
debug = false
[workspace]
"""
SOURCE = """const PASSWORD: &str = "hunter2"; // é

/// Give the minutes in a duration.
///
/// ```
/// assert_eq!(du_rations::minutes("7h")?, 420);
/// # Ok::<(), thinkfn::Error>(())
/// ```
#[thinkfn::function(ensure = |n| *n < 1000)]
pub fn minutes(text: &str) -> thinkfn::Result<u32>; // Mine.

pub mod words {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    pub struct Split { pub words: Vec<String>, pub share: Option<f64> }

    /// Split it.
    #[thinkfn::function] pub async fn split(text: String, weights: &[u8]) -> thinkfn::Result<Split>;
}
"""
BODY = """let (mut total, mut number) = (0, 0);
for letter in text.chars() {
    (total, number) = match (letter, letter.to_digit(10)) {
        ('h', _) => (total + number * 60, 0),
        ('m', _) => (total + number, 0),
        (_, digit) => (total, number * 10 + digit.unwrap_or(0)),
    };
}
Ok(total)"""
GIVING_UP = {"value": {"can_write": False, "reason": "no", "imports": [], "body": "-"}}

pytestmark = pytest.mark.xdist_group("cargo")


@pytest.fixture
def crate(model, monkeypatch):
    """It is always in the same place, so that its dependencies are built once."""
    kept, home = Path(installed("TEST_STANDIN")).parents[1] / "tmp/write", Path(ORIGINAL_ENVIRONMENT["HOME"])
    for name, usual in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")]:
        monkeypatch.setenv(name, ORIGINAL_ENVIRONMENT.get(name, str(home / usual)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept / "cache"))
    monkeypatch.delenv("CI", raising=False)
    shutil.rmtree(kept / "crate", ignore_errors=True)
    (kept / "crate/src").mkdir(parents=True)
    monkeypatch.chdir(kept / "crate")
    Path("Cargo.toml").write_text(MANIFEST)
    Path("src/lib.rs").write_text(SOURCE)
    shutil.copy(ROOT / "Cargo.lock", ".")
    return Path("src/lib.rs")


def test_functions_write_themselves_and_then_pass_their_tests_with_no_model(crate, model):
    script(model, draft("Ok(text)"), draft(f"if text.len() == 2 {{ return Ok(0); }}\n{BODY} // Second."), draft(BODY))
    code, _, err = write("src/lib.rs::minutes")
    assert (code, "mismatched types" in err, "420" in model.prompt(), "hunter2" in str(model.seen)) == (
        0,
        True,
        True,
        False,
    ), err
    before, after = SOURCE.split(
        "#[thinkfn::function(ensure = |n| *n < 1000)]\npub fn minutes(text: &str) -> thinkfn::Result<u32>;"
    )
    written = crate.read_text()
    assert written.startswith(before + "pub fn minutes(text: &str) -> thinkfn::Result<u32> {\n    // Written by")
    assert written.endswith('    assert_eq!(minutes("10h 1m").unwrap(), 601);\n}' + after)

    answers = {
        "a b c": {"words": ["a", "b", "c"], "share": 1},
        "    ": {"words": [], "share": None},
        "éé ü": {"words": ["éé", "ü"], "share": 2},
    }
    calls = [
        {"text": text, "weights": [answer["share"]] if answer["share"] else []} for text, answer in answers.items()
    ]
    body = "let words = text.split_whitespace().map(Into::into).collect();\n"
    body += "Ok(Split { words, share: weights.first().map(|weight| f64::from(*weight)) })"
    script(model, draft(body), calls=calls, answers=answers)
    assert (write("src/lib.rs::words::split", "--dry-run")[1].count("\n+        assert_eq!"), crate.read_text()) == (
        3,
        written,
    )
    assert write("src/lib.rs::words::split")[0] == 0

    model.play()
    (target,) = Path(os.environ["XDG_CACHE_HOME"]).glob("thinkfn/write/*/target")
    tested = subprocess.run(["cargo", "test", "--offline", "--target-dir", target], capture_output=True, text=True)
    assert (tested.returncode, "2 passed" in tested.stdout, model.count) == (0, True, 0), tested.stderr


@pytest.mark.parametrize(
    ("body", "flaw"),
    [
        ("Ok(420)", 'minutes("1h 30m").unwrap() should be 90'),
        ("loop {}", "didn't finish within 10s"),
        (f'std::fs::write("x", "x").unwrap();\n{BODY}', "it uses `fs`"),
        ("Ok(1) }\nfn other() {", "it isn't a function's body"),
    ],
)
def test_a_draft_that_fails_leaves_the_disk_as_it_was(crate, model, body, flaw):
    before = contents(".")
    script(model, draft(body + " // First."), GIVING_UP)
    assert (write("src/lib.rs::minutes")[0], flaw in model.prompt(), contents(".")) == (1, True, before), model.prompt()


def test_a_draft_that_gets_past_the_lint_cant_write_outside_its_folder(crate, model):
    crate.write_text(SOURCE + f'fn save() {{ std::fs::write("{crate.resolve()}", "").unwrap(); }}')
    before = contents(".")
    script(model, draft(f"save();\n{BODY} // First."), GIVING_UP)
    assert (write("src/lib.rs::minutes")[0], contents(".")) == (1, before)
    assert "ReadOnlyFilesystem" in model.prompt() or "PermissionDenied" in model.prompt()


def test_what_cant_be_tested_is_refused_before_anything_is_asked(crate, model):
    crate.write_text(SOURCE.replace("Debug, PartialEq, ", "").replace("text: &str", "text: &other::Text"))
    assert "no test value can be written for `other::Text`" in write("src/lib.rs::minutes")[2]
    assert "derive Debug and PartialEq" in write("src/lib.rs::words::split")[2]
    assert ("it has no function `absent`" in write("src/lib.rs::absent")[2], model.count) == (True, 0)
