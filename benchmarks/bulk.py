"""Bulk work: a provider's limit, a million rows, and the cache: `bulk.py [ROWS]`."""

import sys
import tempfile
from pathlib import Path

from _harness import BINARIES, HERE, control, medians, run, standin
from _table import print_comparison, print_table

CLIENT = [sys.executable, HERE / "_bulk_client.py"]
LIBRARIES = ["thinkfn", "thunc"]
AT_ONCE, DELAY_MS, LIMITED_CALLS = 24, 100, 1200
HITS = 5000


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


def many_rows(url: str, counts: list[int]) -> None:
    def row(count: int) -> list[object]:
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "in.csv").open("w") as file:
                file.write("id,ticket\n")
                file.writelines(f'{number:07},"Order {number} was charged twice, café."\n' for number in range(count))
            command = [BINARIES / "thinkfn", "map", "in.csv", "Score it.", "--returns", "int", "--output", "out.csv"]
            first, again = (run(url, *command, home=Path(folder)) for _ in range(2))
        return [f"{count:,}", first.seconds, first.megabytes, again.seconds, again.megabytes]

    print_table(["thinkfn map, rows", "Seconds", "Peak MB", "Resumed: seconds", "Resumed: peak MB"], map(row, counts))


def cache_hits(url: str, most: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"thinkfn": HITS, f"thinkfn, {most:,} entries": most, "thunc": HITS}

        def client(name: str, mode: str) -> float:
            home = Path(folder, name)
            home.mkdir(exist_ok=True)
            return float(run(url, *CLIENT, name.split(",")[0], mode, sizes[name], HITS, home=home).figures["wall"])

        for name in sizes:
            client(name, "fill")
        asked = control(url, "/_seen")["count"]
        print_comparison(medians(sizes, lambda name: {"A cache hit, µs": client(name, "hit") / HITS * 1e6}, 5))
        assert control(url, "/_seen")["count"] == asked


def main(rows: int = 1_000_000) -> None:
    against_a_limit()
    with standin(otherwise={"value": 4}) as url:
        print()
        many_rows(url, [rows // 10, rows])
        print()
        cache_hits(url, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
