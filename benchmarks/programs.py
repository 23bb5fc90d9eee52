"""Thirty calls in a row on the real Claude Code and Codex, start-up included: `programs.py FOLDER [ROUNDS]`."""

import shlex
import sys
import tempfile
from pathlib import Path

from _harness import medians, run, standin
from _table import print_comparison

PROGRAM = """
import sys
library = __import__(sys.argv[1])
for number in range(30):
    assert library.call("Score it.", {"ticket": f"Order {number}"}, returns=int, backend=sys.argv[2]) == 4
"""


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

        def measure(library: str) -> dict[str, float]:
            return {
                f"30 calls on {backend}, s": run(
                    url, sys.executable, "-c", PROGRAM, library, backend, **variables
                ).seconds
                for backend in ("claude-code", "codex")
            }

        print_comparison(medians(["thinkfn", "thunc"], measure, rounds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
