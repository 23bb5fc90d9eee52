"""How often an agent solves eight tasks, and at what cost. This asks a real model, with your own key or login."""

import argparse
import contextlib
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import thinkfn
from _table import print_table
from _tasks import TASKS, Route, Task

# An agent's method and rules always follow its opening, so this is as near to none as it can have.
OPENINGS = {"none": "Do the task.", "default": None, **thinkfn.prompts.PRESETS}
CONTROL = "claude-code-itself"

TEXT = {"type": "string"}
ROUTE = {
    "type": "object",
    "properties": dict.fromkeys(Route.__annotations__, TEXT),
    "required": [*Route.__annotations__],
}
SCHEMAS = {str: TEXT, float: {"type": "number"}, list[Route]: {"type": "array", "items": ROUTE}}


class Attempt(NamedTuple):
    answer: Any
    steps: int
    usd: float | None


def with_thinkfn(task: Task, folder: Path, system: str, options: argparse.Namespace) -> Attempt:
    chosen = {name: getattr(options, name) for name in ("backend", "model", "protocol")}
    agent = thinkfn.Agent("bench", workdir=folder, permissions=["write", "run"], system=OPENINGS[system], **chosen)
    run: thinkfn.Run[Any]
    try:
        with agent.conversation(returns=task.returns) as conversation:
            run = conversation.send(task.instructions)
    except thinkfn.AgentError as error:
        if isinstance(error, (thinkfn.AuthError, thinkfn.BillingError, thinkfn.ConfigError)):
            raise
        run = error.run
    return Attempt(run.value, run.steps, run.usage.usd)


def with_claude_code(task: Task, folder: Path, options: argparse.Namespace) -> Attempt:
    """Its own tools and prompt. Its commands aren't sandboxed."""
    schema = {"type": "object", "properties": {"value": SCHEMAS[task.returns]}, "required": ["value"]}
    command = ["claude", "-p", "--output-format=json", "--setting-sources=", "--strict-mcp-config", "--max-turns=40"]
    command += ["--no-session-persistence", "--permission-mode=acceptEdits", "--allowedTools=Bash"]
    command += [f"--json-schema={json.dumps(schema)}", f"--model={options.model or 'claude-sonnet-5-6'}"]
    result = json.loads(
        subprocess.run(command, input=task.instructions, cwd=folder, stdout=subprocess.PIPE, text=True).stdout
    )
    answer = result.get("structured_output", {}).get("value")
    answer = [Route(**route) for route in answer] if isinstance(answer, list) else answer
    return Attempt(answer, result["num_turns"], result["total_cost_usd"])


def trial(name: str, system: str, options: argparse.Namespace) -> tuple[bool, int, float, float | None]:
    task = TASKS[name]()
    with tempfile.TemporaryDirectory() as scratch:
        # No notes carry over from one trial to the next.
        folder = Path(scratch, "project")
        thinkfn.configure(agents_dir=Path(scratch, "agents"))
        task.set_up(folder)
        began, passed = time.perf_counter(), False
        made = (
            with_claude_code(task, folder, options)
            if system == CONTROL
            else with_thinkfn(task, folder, system, options)
        )
        seconds = time.perf_counter() - began
        # It may have deleted a file, or written one that never ends.
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            passed = task.passes(folder, made.answer)
    return passed, made.steps, seconds, made.usd


def row(name: str, system: str, options: argparse.Namespace) -> list[object]:
    passed, steps, seconds, usd = zip(*(trial(name, system, options) for _ in range(options.runs)), strict=True)
    cost = "unknown" if None in usd else statistics.fmean(usd)
    return [system, name, f"{sum(passed)}/{options.runs}", statistics.fmean(steps), statistics.fmean(seconds), cost]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend")
    parser.add_argument("--model")
    parser.add_argument("--protocol", choices=["native", "text"])
    parser.add_argument(
        "--system", nargs="+", choices=[*OPENINGS, CONTROL], default=["default"], help="what to compare"
    )
    parser.add_argument("--task", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(arguments)
    rows = (row(name, system, options) for system in options.system for name in options.task)
    print_table(["System", "Task", "Passed", "Steps", "Seconds", "USD"], rows)


if __name__ == "__main__":
    main()
