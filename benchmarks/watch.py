"""What watching costs a program, and how many events the dashboard can take."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from _harness import BINARIES, HERE, environment, medians, run, standin
from _table import print_table

THINKFN = BINARIES / "thinkfn"
CALLS = 5000


def lines(first: int, calls: int) -> str:
    """Three events for each call."""

    def of(number: int) -> str:
        start = f'{{"v":1,"t":{time.time()},"pid":1,"id":{number},"event":"call.'
        return (
            f'{start}start","function":"f{number % 7}","model":"m","inputs":{{"ticket":"Charged {number} times."}}}}\n'
            f'{start}attempt","n":1,"seconds":0.{number % 997},"ok":true,"reply":"4"}}\n'
            f'{start}end","ok":true,"attempts":1,"seconds":0.{number % 997},"value":"4","usd":0.001}}\n'
        )

    return "".join(map(of, range(first, first + calls)))


@contextlib.contextmanager
def dashboard(url: str, home: str, *arguments: object) -> Iterator[tuple[int, bytearray]]:
    """The process, and all that it has drawn on a terminal of 120 by 40."""
    (ours, theirs), drawn = pty.openpty(), bytearray()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))

    def read() -> None:
        with contextlib.suppress(OSError):
            while True:
                drawn.extend(os.read(ours, 1 << 16))

    options = {"env": environment(url, home) | {"TERM": "xterm"}, "start_new_session": True, "cwd": home}
    with subprocess.Popen(
        [THINKFN, "watch", *arguments], stdin=theirs, stdout=theirs, stderr=theirs, **options
    ) as shown:
        os.close(theirs)
        threading.Thread(target=read, daemon=True).start()
        yield shown.pid, drawn
        os.write(ours, b"qy")


def keeping_up(home: str, rate: int, seconds: int = 5) -> list[object]:
    """How long after the last event it is on the screen, and the share of a core that drawing took."""
    path = Path(home, f"{rate}.jsonl")
    with path.open("w") as events, dashboard("", home, "--events", path) as (process, drawn):
        began = time.perf_counter()
        for tick in range(seconds * 100):
            print(lines(tick * rate, -(-rate // 300)), end="", file=events, flush=True)
            time.sleep(max(0.0, began + (tick + 1) / 100 - time.perf_counter()))
        print(
            json.dumps({"v": 1, "t": time.time(), "event": "call.start", "function": "LAST"}), file=events, flush=True
        )
        ended = time.perf_counter()
        while b"LAST" not in drawn:
            time.sleep(0.001)
        lag, ticks = time.perf_counter() - ended, Path(f"/proc/{process}/stat").read_text().split()[13:15]
    return [f"{rate:,}", lag * 1000, f"{sum(map(int, ticks)) / os.sysconf('SC_CLK_TCK') / (ended - began):.0%}"]


def replaying(home: str, events: int) -> list[object]:
    with Path(home, "all.jsonl").open("w") as file:
        file.writelines(lines(first, 1000) for first in range(0, events // 3, 1000))
    # Read while it runs, since what `wait4` reports is never lower than our own peak.
    line = f"{THINKFN} watch --replay all.jsonl --dump-screens 120x40 & "
    line += "while grep VmHWM /proc/$!/status; do sleep 0.02; done 2>/dev/null"
    shown = run("", "sh", "-c", line, home=Path(home))
    assert f"{-(-events // 3000) * 1000} calls" in shown.output
    return [
        f"{events:,}",
        shown.seconds,
        max(int(row.split()[1]) for row in shown.output.splitlines() if "VmHWM" in row) / 1024,
    ]


def slowing(url: str, client: list[object], way: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        command, figures = (
            ["sh", "-c", '"$@" > figures.tmp && mv figures.tmp figures', "sh", *map(str, client)],
            Path(home, "figures"),
        )
        if way == "Unwatched":
            run(url, *command, home=Path(home))
        else:
            with dashboard(url, home, "--", *command):
                while not figures.exists():
                    time.sleep(0.05)
        return json.loads(figures.read_text())


with tempfile.TemporaryDirectory() as scratch:
    print_table(["Events a second", "Lag, ms", "CPU"], (keeping_up(scratch, rate) for rate in (10_000, 100_000)))
    print_table(
        ["Events replayed", "Seconds", "Peak MB"], (replaying(scratch, count) for count in (100_000, 1_000_000))
    )

clients = {
    "Python": [sys.executable, HERE / "_calls_client.py", "thinkfn"],
    "Rust": [BINARIES / "examples/bench_calls"],
}
with standin(otherwise={"value": 4}) as address:
    for name, start in clients.items():
        found = medians(["Unwatched", "Watched"], lambda way: slowing(address, [*start, "each", CALLS, 1], way), 15)  # noqa: B023
        rows = [
            [key, alone, found["Watched"][key], found["Watched"][key] / alone]
            for key, alone in found["Unwatched"].items()
        ]
        print_table([name, *found, "Ratio"], rows)
