"""Bulk work: a provider's limit, maps, a million rows, batches and the cache: `bulk.py [ROWS]`."""

import sys
import tempfile
from pathlib import Path

from _harness import BINARIES, COMMAND, HERE, RUST, Run, control, medians, run, standin
from _table import print_comparison, print_table

CLIENT = [sys.executable, HERE / "_bulk_client.py"]
RUST_CLIENT = BINARIES / "examples/bench_calls"
LIBRARIES = ["thinkfn", "thunc"]
AT_ONCE, DELAY_MS, LIMITED_CALLS = 24, 100, 1200
HITS = 5000


def write_rows(folder: Path, count: int) -> None:
    with Path(folder, "in.csv").open("w") as file:
        file.write("id,ticket\n")
        file.writelines(f'{number:07},"Order {number} was charged twice, café."\n' for number in range(count))


def map_rows(url: str, folder: Path, *options: str) -> Run:
    return run(url, BINARIES / "thinkfn", "map", "in.csv", "Score it.", "--returns", "int", *options, home=folder)


def against_a_limit() -> None:
    def row(library: str) -> list[object]:
        with standin(at_once=AT_ONCE, otherwise={"value": 4, "delay_ms": DELAY_MS}) as url:
            seconds = run(url, *CLIENT, library, "map", LIMITED_CALLS).figures["wall"]
            seen = control(url, "/_seen")
        return [
            library,
            LIMITED_CALLS / seconds / (AT_ONCE * 1000 / DELAY_MS) * 100,
            seen["refused"] / seen["count"] * 100,
        ]

    print_table(["A default map", "% of the allowed rate", "% of requests refused"], map(row, LIBRARIES))


def maps(url: str) -> None:
    def seconds(name: str, count: int) -> float:
        if name != COMMAND:
            return float(run(url, *([RUST_CLIENT] if name == RUST else [*CLIENT, name]), "map", count).figures["wall"])
        with tempfile.TemporaryDirectory() as folder:
            write_rows(Path(folder), count)
            return map_rows(url, Path(folder), "--output", "out.csv").seconds

    def measure(name: str) -> dict[str, float]:
        return {f"A map of {count:,}, s": seconds(name, count) for count in (1000, 10_000)}

    print_comparison(medians(["thinkfn", RUST, COMMAND, "thunc"], measure, 3))


def many_rows(url: str, counts: list[int]) -> None:
    def row(count: int) -> list[object]:
        with tempfile.TemporaryDirectory() as folder:
            write_rows(Path(folder), count)
            first, again = (map_rows(url, Path(folder), "--output", "out.csv") for _ in range(2))
        return [f"{count:,}", first.seconds, first.megabytes, again.seconds, again.megabytes]

    print_table(["thinkfn map, rows", "Seconds", "Peak MB", "Resumed: seconds", "Resumed: peak MB"], map(row, counts))


def batches() -> None:
    def measure(name: str) -> dict[str, float]:
        figures = {}
        for count in (10_000, 100_000):
            # A stand-in keeps its batches' results, so each gets its own.
            with standin(otherwise={"value": 4}) as url, tempfile.TemporaryDirectory() as folder:
                write_rows(Path(folder), count)
                if name == "thinkfn":
                    done = map_rows(url, Path(folder), "--output", "out.csv", "--batch")
                else:
                    done = run(url, sys.executable, HERE / "_batch_by_sdk.py", home=Path(folder))
            figures |= {f"A batch of {count:,}, s of CPU": done.cpu, f"A batch of {count:,}, peak MB": done.megabytes}
        return figures

    print_comparison(medians(["thinkfn", "Anthropic's SDK"], measure, 3))


def cache_hits(url: str, most: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"thinkfn": HITS, f"thinkfn, {most:,} entries": most, RUST: HITS, COMMAND: HITS, "thunc": HITS}

        def client(name: str, mode: str) -> float:
            home = Path(folder, name)
            home.mkdir(exist_ok=True)
            if name == COMMAND:
                write_rows(home, HITS)
                # Without `--fresh`, the answers would come from the job's journal.
                return map_rows(url, home, "--cache", "--fresh").seconds
            if name == RUST:
                return float(run(url, RUST_CLIENT, "each", HITS, home=home, THINKFN_CACHE="1").figures["wall"])
            return float(run(url, *CLIENT, name.split(",")[0], mode, sizes[name], HITS, home=home).figures["wall"])

        for name in sizes:
            client(name, "fill")
        asked = control(url, "/_seen")["count"]
        print_comparison(medians(sizes, lambda name: {"A cache hit, µs": client(name, "hit") / HITS * 1e6}, 5))
        assert control(url, "/_seen")["count"] == asked


def main(rows: int = 1_000_000) -> None:
    against_a_limit()
    with standin(otherwise={"value": 4}) as url:
        maps(url)
        many_rows(url, [rows // 10, rows])
        batches()
        cache_hits(url, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
