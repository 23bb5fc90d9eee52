"""What the benchmarks share: the stand-in, and running a program alone in a cleared environment."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
BINARIES = Path(os.environ["BENCH_BINARIES"])
RUST, COMMAND = "thinkfn, Rust", "thinkfn, command"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    cpu: float

    @property
    def figures(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


@contextlib.contextmanager
def standin(**script: object) -> Iterator[str]:
    command = [BINARIES / "thinkfn-standin", json.dumps({"forget": True, **script})]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


def control(url: str, path: str, body: object = None) -> Any:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url + path, None if body is None else json.dumps(body).encode()) as response:
        return json.load(response)


def environment(url: str, home: str) -> dict[str, str]:
    provider = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
    return {"PATH": "/usr/bin:/bin", "HOME": home, "BAML_LOG": "off", **provider}


def run(url: str, *command: object, home: Path | None = None, **variables: str) -> Run:
    """Runs a command against the stand-in. Its peak memory can't read lower than this process's own."""
    # A program that it started may still be writing there as it is killed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, tempfile.TemporaryFile("w+") as output:
        folder = str(home or scratch)
        variables = environment(url, folder) | variables
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), env=variables, cwd=folder, stdin=subprocess.DEVNULL, stdout=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{command} failed")
        output.seek(0)
        megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
        return Run(seconds, megabytes, output.read(), usage.ru_utime + usage.ru_stime)


def medians(
    names: Iterable[str], measure: Callable[[str], dict[str, float]], rounds: int
) -> dict[str, dict[str, float]]:
    """Each contestant's median figures, over rounds in which they take turns."""
    rows: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    for _ in range(rounds):
        for name, measured in rows.items():
            measured.append(measure(name))
    return {
        name: {key: statistics.median(row[key] for row in found) for key in found[0]} for name, found in rows.items()
    }
