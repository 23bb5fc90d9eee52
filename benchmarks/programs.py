"""Calls in a row on the real Claude Code and Codex, start-up included: `programs.py FOLDER [ROUNDS]`."""

import shlex
import sys
import tempfile
from pathlib import Path

from _harness import BINARIES, COMMAND, RUST, medians, run, standin
from _table import print_comparison

ALONE = "The program alone"
BARE_CALLS = {
    "claude-code": ["claude", "--print", "Score it.", "--tools", ""],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--disable", "plugins", "--disable", "apps", "Score it."],
}
PROGRAM = """
import sys
library = __import__(sys.argv[1])
for number in range(int(sys.argv[2])):
    assert library.call("Score it.", {"ticket": f"Order {number}"}, returns=int) == 4
"""


def command_for(name: str, backend: str, calls: int, folder: Path) -> list[object]:
    if name == ALONE:
        return BARE_CALLS[backend]
    if name == RUST:
        return [BINARIES / "examples/bench_calls", "each", calls - 1]  # It makes one more, first.
    if name != COMMAND:
        return [sys.executable, "-c", PROGRAM, name, calls]
    rows = folder / "in.csv"
    rows.write_text("ticket\n" + "".join(f"Order {number}\n" for number in range(calls)))
    return [BINARIES / "thinkfn", "map", rows, "Score it.", "--returns", "int", "--workers", 1]


def main(programs: Path, rounds: int) -> None:
    with standin(otherwise={"value": 4}) as url, tempfile.TemporaryDirectory() as folder:
        # thunc has Codex ignore its configuration file, so both libraries get the stand-in through a wrapper.
        provider = f'model_providers.mock={{name="mock",base_url="{url}/v1",env_key="ANTHROPIC_API_KEY"}}'
        settings = ['model_provider="mock"', provider, "analytics.enabled=false", "check_for_update_on_startup=false"]
        options = shlex.join(part for setting in settings for part in ("-c", setting))
        wrapper = Path(folder, "codex")
        wrapper.write_text(f'#!/bin/sh\ncommand=$1; shift\nexec {programs}/codex "$command" {options} "$@"\n')
        wrapper.chmod(0o755)
        variables = {"PATH": f"{folder}:{programs}:/usr/bin:/bin", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

        def measure(name: str) -> dict[str, float]:
            return {
                f"{calls} on {backend}, s": run(
                    url, *command_for(name, backend, calls, Path(folder)), THUNC_BACKEND=backend, **variables
                ).seconds
                for backend in ("claude-code", "codex")
                for calls in ([1] if name == ALONE else [1, 30])
            }

        print_comparison(medians(["thinkfn", RUST, COMMAND, "thunc", ALONE], measure, rounds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
