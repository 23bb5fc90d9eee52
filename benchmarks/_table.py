"""Figures as Markdown tables."""

import itertools
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") if isinstance(value, float) else str(value)

    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
    print()


def print_comparison(figures: dict[str, dict[str, float]], ours: str = "thinkfn") -> None:
    """A row for each figure, in which less is better, ending with ours as a ratio to the best peer's."""

    def row(key: str) -> list[object]:
        peers = [found[key] for name, found in figures.items() if not name.startswith(ours) and key in found]
        ratio = figures[ours][key] / min(peers) if peers else ""
        return [key, *(found.get(key, "") for found in figures.values()), ratio]

    print_table(["", *figures, f"{ours} / best peer"], map(row, figures[ours]))
