"""What a typed call costs in each library, against an instant stand-in: `calls.py [ROUNDS]`."""

import sys

from _harness import BINARIES, COMMAND, HERE, RUST, medians, run, standin
from _table import print_comparison

SEQUENTIAL = 2000
FAN_OUT, WIDTH, DELAY_MS = 2048, 256, 100
PROGRAMS = {
    "thinkfn": [sys.executable, HERE / "_calls_client.py", "thinkfn"],
    RUST: [BINARIES / "examples" / "bench_calls"],
    "BAML": [sys.executable, HERE / "_calls_client.py", "baml"],
    "thunc": [sys.executable, HERE / "_calls_client.py", "thunc"],
}


def main(rounds: int = 5) -> None:
    with standin(otherwise={"value": 4}) as instant, standin(otherwise={"value": 4, "delay_ms": DELAY_MS}) as slow:

        def measure(name: str) -> dict[str, float]:
            if name == COMMAND:
                command = [BINARIES / "thinkfn", "call", "Score it.", "-i", "ticket=Charged twice.", "-r", "int"]
                return {"Process start to first answer, ms": run(instant, *command).seconds * 1e3}
            fan_out = run(slow, *PROGRAMS[name], "map", FAN_OUT, WIDTH)
            return {
                "CPU per call, µs": run(instant, *PROGRAMS[name], "each", SEQUENTIAL, 1).figures["cpu"]
                / SEQUENTIAL
                * 1e6,
                "Process start to first answer, ms": run(instant, *PROGRAMS[name], "each", 0, 1).seconds * 1e3,
                "Fan-out: time over the limit, ms": fan_out.figures["wall"] * 1e3 - FAN_OUT / WIDTH * DELAY_MS,
                "Fan-out: peak memory, MB": fan_out.megabytes,
            }

        print_comparison(medians([*PROGRAMS, COMMAND], measure, rounds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
