"""Having a function written, in Python beside thunc, and in Rust beside cargo: `write.py [ROUNDS]`."""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from _harness import BINARIES, HERE, medians, run, standin
from _table import print_comparison, print_table

TOOLCHAIN = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup"}
TEXTS = ["alpha", "gamma", "delta", "omega", "sigma"]
PYTHON_HELPER = 'def helper_{0}(number: int) -> int:\n    """Add to it."""\n    return number + {0}\n\n\n'
PYTHON = '''import {library}

{helpers}@{library}.function(write=True)
def letters(text: str) -> int:
    """Count the letters."""
    ...


if __name__ == "__main__":
    assert letters("theta") == 5
'''
RUST = "/// Count the letters.\n#[thinkfn::function]\npub fn letters(text: &str) -> thinkfn::Result<usize>;\n"
MANIFEST = f"""[package]
name = "letters"
edition = "2024"
[dependencies]
thinkfn = {{ path = "{HERE.resolve().parent}/crates/thinkfn", default-features = false }}
[workspace]
"""


def script(body: str) -> dict[str, object]:
    when = [
        ("Write the body", {"can_write": True, "reason": "", "imports": [], "body": body}),
        ("Choose five calls", [{"text": text} for text in TEXTS]),
        ("Suggest five test calls", [f"letters({text!r})" for text in TEXTS]),
    ]
    return {"when": [(clue, {"value": value}) for clue, value in when], "otherwise": {"value": 5}}


def in_python(url: str, library: str) -> dict[str, float]:
    command = Path(sys.executable).with_name(library)
    ways = {"The first call": [sys.executable, "words.py"], "The command": [command, "write", "words.py::letters"]}
    figures = {}
    for way, arguments in ways.items():
        for helpers in (100, 1000):
            with tempfile.TemporaryDirectory() as home:
                file = Path(home, "words.py")
                file.write_text(
                    PYTHON.format(library=library, helpers="".join(map(PYTHON_HELPER.format, range(helpers))))
                )
                figures[f"{way}, {helpers * 5:,} lines, s"] = run(url, *arguments, home=Path(home)).seconds
                assert "return len(text)" in file.read_text()
    return figures


def in_rust(url: str, rounds: int) -> None:
    """No peer writes Rust. Trying a draft takes at least `cargo test` of the finished function."""
    homes = {name: os.environ.get(name, str(Path.home() / usual)) for name, usual in TOOLCHAIN.items()}
    variables = {"PATH": f"{Path(shutil.which('cargo')).parent}:/usr/bin:/bin", **homes}
    with tempfile.TemporaryDirectory() as folder:
        home, file = Path(folder), Path(folder, "src/lib.rs")
        file.parent.mkdir()
        (home / "Cargo.toml").write_text(MANIFEST)
        shutil.copy(HERE.parent / "Cargo.lock", home)

        def both() -> list[float]:
            file.write_text(RUST)
            commands = [BINARIES / "thinkfn", "write", "src/lib.rs::letters"], ["cargo", "test", "--quiet", "--offline"]
            return [run(url, *command, home=home, **variables).seconds for command in commands]

        first, *later = (both() for _ in range(rounds + 1))
    rows = {"The first in a crate": first, "Each later one": list(map(statistics.median, zip(*later, strict=True)))}
    print_table(
        ["Rust, s", "thinkfn", "cargo test", "Ratio"], ([name, *row, row[0] / row[1]] for name, row in rows.items())
    )


def main(rounds: int = 5) -> None:
    with standin(**script("return len(text)")) as url:
        print_comparison(medians(["thinkfn", "thunc"], lambda library: in_python(url, library), rounds))
    with standin(**script("Ok(text.chars().count())")) as url:
        in_rust(url, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
