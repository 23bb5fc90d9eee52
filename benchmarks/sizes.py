"""Large calls, each beside one of a tenth the size: `sizes.py [ROUNDS]`."""

import sys

from _harness import HERE, control, medians, run, standin
from _table import print_comparison


def items(count: int) -> list[dict[str, object]]:
    return [{"name": f"Item number {number}", "quantity": number} for number in range(count)]


# The case, its size, and the reply. Replies come in events of 100 characters.
CASES = {
    **{f"{size / 1e6:g} MB input": ("input", size, 4) for size in (100_000, 1_000_000)},
    **{f"Reply of {size:,} records": ("records", size, items(size)) for size in (1000, 10_000)},
    **{f"Streaming {size:,} records": ("stream", size, items(size)) for size in (1000, 10_000)},
    **{
        f"Record of {size} fields": ("fields", size, {f"field_{number}": number for number in range(size)})
        for size in (20, 200)
    },
    **{f"Declaring {size:,} functions": ("declare", size, 4) for size in (100, 1000)},
}

LONG_RUN = """
import anthropic, os, sys, time
os.mkdir("work")
agent = __import__(sys.argv[1]).Agent("bench", workdir="work", max_steps=2000)
began = time.process_time()
assert agent.call("Work.") == "done"
print(time.process_time() - began)
"""


def main(rounds: int = 7) -> None:
    with standin() as url:

        def measure(library: str) -> dict[str, float]:
            figures = {}
            for name, (case, size, value) in CASES.items():
                control(url, "/_script", {"forget": True, "otherwise": {"value": value, "characters_per_event": 100}})
                cpu = run(url, sys.executable, HERE / "_sizes_client.py", library, case, size).figures["cpu"]
                figures.update({} if cpu is None else {f"{name}, ms of CPU": cpu * 1e3})
            return figures

        def long_run(library: str) -> dict[str, float]:
            figures = {}
            for steps in (100, 1000):
                turns = [*[{"tool": "list", "args": {}}] * steps, {"tool": "finish", "args": {"value": "done"}}]
                control(url, "/_script", {"forget": True, "replies": [{"calls": [call]} for call in turns]})
                figures[f"A run of {steps:,} steps, ms of CPU"] = (
                    run(url, sys.executable, "-c", LONG_RUN, library).figures * 1e3
                )
            return figures

        print_comparison(medians(["thinkfn", "thunc", "BAML"], measure, rounds))
        print_comparison(medians(["thinkfn", "thunc"], long_run, 1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
