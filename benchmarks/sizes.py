"""Large calls, each beside one of a tenth the size: `sizes.py [ROUNDS]`."""

import sys
import tempfile
from pathlib import Path

from _harness import BINARIES, COMMAND, HERE, RUST, control, medians, run, standin
from _table import print_comparison


def items(count: int) -> list[dict[str, object]]:
    return [{"name": f"Item number {number}", "quantity": number} for number in range(count)]


# The case, its size, and the reply. Replies come in events of 100 characters.
CASES = {
    **{f"{size / 1e6:g} MB input": ("input", size, 4) for size in (100_000, 1_000_000)},
    **{f"Reply of {size:,} records": ("records", size, items(size)) for size in (1000, 10_000)},
    "The same from OpenAI": ("records", 10_000, items(10_000)),
    **{f"Streaming {size:,} records": ("stream", size, items(size)) for size in (1000, 10_000)},
    **{
        f"Record of {size} fields": ("fields", size, {f"field_{number}": number for number in range(size)})
        for size in (20, 200)
    },
    **{f"Declaring {size:,} functions": ("declare", size, 4) for size in (100, 1000)},
}

LINE = "Order <1182> was charged twice, café.\n"
LONG_RUN = """
import anthropic, os, sys, time
os.mkdir("work")
agent = __import__(sys.argv[1]).Agent("bench", workdir="work", max_steps=2000)
began = time.process_time()
assert agent.call("Work.") == "done"
print(time.process_time() - began)
"""


def cpu_of_command(url: str, case: str, size: int, **variables: str) -> float:
    """Of its whole process, since it makes only one call."""
    wide = ", ".join(f"field_{number}: int" for number in range(size if case == "fields" else 1))
    returns = {"input": "int", "fields": f"{{{wide}}}"}.get(case, "list[{name: str, quantity: int}]")
    with tempfile.TemporaryDirectory() as home:
        Path(home, "work").mkdir()
        Path(home, "ticket").write_text((LINE * size)[: size if case == "input" else 100])
        arguments = ["call", "Answer.", "--input", "ticket=@ticket", "--returns", returns]
        if case == "run":
            arguments = ["agent", "Work.", "--workdir", "work", "--max-steps", 2000, "--quiet"]
        return run(url, BINARIES / "thinkfn", *arguments, home=Path(home), **variables).cpu


def cpu_of(url: str, contestant: str, case: str, size: int, **variables: str) -> float | None:
    """None where it has no such job: Rust declares functions as it compiles, and the command has no partial values."""
    if contestant == RUST:
        client, *arguments = ("bench_agent", "plain", "work") if case == "run" else ("bench_sizes", case, size)
        return (
            None
            if case == "declare"
            else run(url, BINARIES / "examples" / client, *arguments, **variables).figures["cpu"]
        )
    if contestant == COMMAND:
        return None if case in ("declare", "stream") else cpu_of_command(url, case, size, **variables)
    if case == "run":
        return float(run(url, sys.executable, "-c", LONG_RUN, contestant).figures)
    return run(url, sys.executable, HERE / "_sizes_client.py", contestant, case, size, **variables).figures["cpu"]


def main(rounds: int = 7) -> None:
    with standin() as url:
        openai = {"THUNC_BACKEND": "openai", "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy"}

        def measure(library: str) -> dict[str, float]:
            figures = {}
            for name, (case, size, value) in CASES.items():
                control(url, "/_script", {"forget": True, "otherwise": {"value": value, "characters_per_event": 100}})
                cpu = cpu_of(url, library, case, size, **(openai if "OpenAI" in name else {}))
                figures.update({} if cpu is None else {f"{name}, ms of CPU": cpu * 1e3})
            return figures

        def long_run(library: str) -> dict[str, float]:
            figures = {}
            for steps in (100, 1000):
                turns = [*[{"tool": "list", "args": {}}] * steps, {"tool": "finish", "args": {"value": "done"}}]
                control(url, "/_script", {"forget": True, "replies": [{"calls": [call]} for call in turns]})
                figures[f"A run of {steps:,} steps, ms of CPU"] = cpu_of(url, library, "run", steps) * 1e3
            return figures

        print_comparison(medians(["thinkfn", RUST, COMMAND, "BAML", "thunc"], measure, rounds))
        print_comparison(medians(["thinkfn", RUST, COMMAND, "thunc"], long_run, 1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
