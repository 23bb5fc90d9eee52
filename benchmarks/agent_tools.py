"""An agent's tools beside thunc's, and beside ripgrep, git and tar, on trees of 10,000 and 100,000 files."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _harness import BINARIES, HERE, control, run, standin
from _table import print_table

RIPGREP, *SIZES = sys.argv[1:]
CLIENT = HERE / "_agent_client.py"
PATTERNS = {"literal": "needle_marker", "regex": r"def \w+_marker\(", "ignoring case": "(?i)NEEDLE_MARKER"}


def plant(tree: Path, files: int) -> None:
    """A repository of Python modules of about 7.6 kB, of which 20 match each pattern, so that no search ends early."""
    dice = random.Random(1)
    words = ["".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=dice.randint(3, 9))) for _ in range(5000)]
    functions = [
        "def {}_{}({}, {}):\n    return {}.{}({})\n\n".format(*dice.choices(words, k=7)) for _ in range(20_000)
    ]
    for number in range(files):
        module = tree / f"package{number // 500}/part{number // 25 % 20}/module{number}.py"
        module.parent.mkdir(parents=True, exist_ok=True)
        needle = "def needle_marker():\n    pass\n" if number % (files // 20) == 0 else ""
        module.write_text(f"VERSION = {number}\n" + "".join(dice.choices(functions, k=dice.randint(20, 200))) + needle)
    (tree / ".gitignore").write_text("build/\n*.pyc\n")
    commit = "git -c gc.auto=0 -c user.name=Bench -c user.email=bench@example.com commit -qm Start"
    timed(tree, "sh", "-c", f"git init -q && git add -A && {commit} && sync")


def timed(tree: Path, *command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=tree, check=True, capture_output=True, env={"PATH": "/usr/bin:/bin"})
    return (time.perf_counter() - began) * 1000


def mixed_run(turn: int) -> list[dict[str, object]]:
    """5 searches, 5 lists, 5 commands, 4 edits, 20 reads and the answer. Each turn's edits undo the last's."""
    old, new = ("VERSION", "RELEASE") if turn % 2 == 0 else ("RELEASE", "VERSION")
    calls = [("read", {"path": f"package0/part0/module{number}.py"}) for number in range(20)]
    calls += [
        ("edit", {"path": f"package0/part1/module{25 + number}.py", "old": old, "new": new}) for number in range(4)
    ]
    calls += [("search", {"pattern": pattern}) for pattern in [*PATTERNS.values(), "absent_name", "class Absent"]]
    calls += [("list", {"path": f"package{number}"}) for number in range(5)] + [("run", {"command": "true"})] * 5
    random.Random(2).shuffle(calls)
    return [{"calls": [{"tool": tool, "args": args}]} for tool, args in [*calls, ("finish", {"value": "done"})]]


def measure(url: str, files: int, tree: Path, home: Path) -> None:
    def client(library: str, *arguments: object) -> list[float]:
        return list(run(url, sys.executable, CLIENT, library, tree, *arguments, home=home).figures)

    rows: list[list[object]] = []
    for name, pattern in PATTERNS.items():
        rounds = [
            (timed(tree, RIPGREP, "-n", pattern, "."), *client("thinkfn", "search", pattern, 1)) for _ in range(7)
        ]
        theirs, (peer, ours) = (
            client("thunc", "search", pattern, 1)[0],
            map(statistics.median, zip(*rounds, strict=True)),
        )
        rows.append([f"`search`, {name}", ours, theirs, ours / theirs, peer, ours / peer])

    # Undo needs a copy of each writable file once, and then a look at each for every run.
    first_ever = client("thinkfn", "run", "true", 1)[0]
    copy = timed(tree, "sh", "-c", 'tar -cf "$0" package*', home / "copy.tar")
    timed(tree, "sync")
    look = statistics.median(timed(tree, "git", "status", "--short") for _ in range(5))
    rounds = [(client("thinkfn", "run", "true", 10), client("thunc", "run", "true", 10)) for _ in range(5)]
    theirs = statistics.median(statistics.mean(thunc) for _, thunc in rounds)
    parts = {
        "mean of a run's ten": statistics.mean,
        "a run's first": lambda ten: ten[0],
        "each later one": statistics.median,
    }
    for name, part in parts.items():
        ours = statistics.median(part(thinkfn) for thinkfn, _ in rounds)
        floor = [look, ours / look] if name == "a run's first" else ["", ""]
        rows.append([f"`run` of `true`, {name}", ours, theirs, ours / theirs, *floor])
    rows.append(
        [
            "`run` of `true`, the first ever in this tree",
            first_ever,
            theirs,
            first_ever / theirs,
            copy,
            first_ever / copy,
        ]
    )

    command = [BINARIES / "thinkfn", "agent", "Work.", "-q", "-C", tree, "-a", "write", "-a", "run", "--name", "bench"]
    rust_client = [BINARIES / "examples/bench_agent", "plain", tree, "write", "run"]
    ways = {
        "thunc": lambda: client("thunc", "mixed")[0],
        "from Python": lambda: client("thinkfn", "mixed")[0],
        "from Rust": lambda: run(url, *rust_client, home=home).figures["wall"] * 1000,
        "from the command line": lambda: run(url, *command, home=home).seconds * 1000,
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for turn, name in enumerate(list(ways) * 3):
        control(url, "/_script", {"forget": True, "replies": mixed_run(turn)})
        times[name].append(ways[name]())
    theirs = statistics.median(times.pop("thunc"))
    for name, ours in ((name, statistics.median(found)) for name, found in times.items()):
        rows.append([f"40 mixed steps, {name}", ours, theirs, ours / theirs, "", ""])
    print_table([f"{files:,} files, ms", "thinkfn", "thunc", "ratio", "rg, git status or tar", "ratio"], rows)


with standin() as url, tempfile.TemporaryDirectory() as scratch:
    with open(Path(scratch, "huge.log"), "wb") as huge:
        huge.writelines(b"a line of a large log\n" * 50_000 for _ in range(1000))
    for what, arguments in {
        "Ten lines of 1 GB": ("read", "huge.log"),
        "1 GB of output": ("run", "cat huge.log"),
    }.items():
        done = run(url, sys.executable, CLIENT, "thinkfn", scratch, *arguments, 1)
        print(f"{what}: {done.megabytes:.0f} MB, {done.figures[0]:.0f} ms\n")
    for size in map(int, SIZES or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as tree, tempfile.TemporaryDirectory() as home:
            plant(Path(tree), size)
            time.sleep(3)  # Files changed in the last two seconds are compared by content.
            measure(url, size, Path(tree), Path(home))
