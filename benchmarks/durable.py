"""The journal's cost, resuming, and runs and maps on a Temporal dev server."""

import asyncio
import contextlib
import importlib
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from _harness import BINARIES, HERE, control, environment, run, standin
from _table import print_table

TEMPORAL = sys.argv[1]
CLIENT = [sys.executable, str(HERE / "_durable_client.py")]
COMMAND = 'mkdir -p work; "$0" agent Work. -C work --allow write --max-steps 2000 --id job --quiet 2>/dev/null; true'
FINISH = {"calls": [{"tool": "finish", "args": {"value": "done"}}]}


def play_writes(url: str, steps: int, last: object) -> None:
    writes = [{"calls": [{"tool": "write", "args": {"path": f"{n}.txt", "content": "x"}}]} for n in range(steps)]
    control(url, "/_script", {"forget": True, "replies": [*writes, last]})


def embedded(url: str, parent: str | None, front_end: str) -> list[float]:
    """Milliseconds for each whole step of a run of 100, and to resume a run of 1,000 and finish it."""

    def milliseconds(home: str, steps: int, last: object) -> float:
        play_writes(url, steps, last)
        if front_end == "Python":
            took = float(run(url, *CLIENT, "thinkfn", "run", home=Path(home)).figures) * 1000
        elif front_end == "Rust":
            took = run(url, BINARIES / "examples/bench_sizes", "durable", steps, home=Path(home)).figures["wall"] * 1000
        else:
            took = run(url, "sh", "-c", COMMAND, BINARIES / "thinkfn", home=Path(home)).seconds * 1000
        assert control(url, "/_seen")["count"] == steps + 1
        return took

    with tempfile.TemporaryDirectory(dir=parent) as short, tempfile.TemporaryDirectory(dir=parent) as long:
        milliseconds(long, 1000, {"status": 401})
        return [milliseconds(short, 100, FINISH) / 100, milliseconds(long, 0, FINISH)]


@contextlib.contextmanager
def started(url: str, command: list[str], ready: str) -> Iterator[None]:
    """A process with a folder of its own, once it has printed `ready`."""
    with tempfile.TemporaryDirectory() as home:
        options = {"env": environment(url, home), "cwd": home, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, **options) as process:
            try:
                assert any(ready in line for line in process.stdout), f"{command} didn't start"
                yield
            finally:
                process.kill()


async def long_run(url: str, address: str, library: str, steps: int) -> float:
    queue = f"{library}-{steps}"
    runtime = await importlib.import_module(f"{library}.temporal").Runtime.connect(address, task_queue=queue)
    play_writes(url, steps, FINISH)
    with started(url, [*CLIENT, library, address, queue], "ready"):
        began = time.perf_counter()
        request = {"version": "1", "workspace_id": "host", "inputs": {}, "returns": str, "request_id": queue}
        assert (await (await runtime.start("work", **request)).result()).steps == steps + 1
        return time.perf_counter() - began


async def map_rate(url: str, address: str, workers: int, items: int) -> list[object]:
    queue = f"map-{workers}"
    runtime = await importlib.import_module("thinkfn.temporal").Runtime.connect(address, task_queue=queue)
    control(url, "/_script", {"forget": True, "otherwise": {"number_after": "row-", "delay_ms": 100}})
    with contextlib.ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(started(url, [*CLIENT, "thinkfn", address, queue], "ready"))
        began, rows = time.perf_counter(), ({"row": f"row-{row}"} for row in range(items))
        handle = await runtime.map("number", rows, version="1", workspace_id="pool", returns=int, request_id=queue)
        assert await handle.result() == list(range(items))
        seconds = time.perf_counter() - began
    return [workers, seconds, items / seconds, f"{items / seconds / (workers * 640):.0%}"]


with standin() as url, socket.socket() as free:
    places = {"On disk": None} | ({"In memory, with no sync": "/dev/shm"} if Path("/dev/shm").is_dir() else {})
    rounds = {
        f"{place}, from {front_end}": [embedded(url, parent, front_end) for _ in range(3)]
        for place, parent in places.items()
        for front_end in ("Python", "Rust", "the command")
    }
    rows = [[name, *map(statistics.median, zip(*found, strict=True))] for name, found in rounds.items()]
    print_table(["ms", "A whole step", "Resuming 1,000 steps"], rows)

    free.bind(("127.0.0.1", 0))
    port = free.getsockname()[1]
    free.close()
    address = f"127.0.0.1:{port}"
    with started(url, [TEMPORAL, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"], "Server:"):
        rates = (asyncio.run(map_rate(url, address, workers, 20_000)) for workers in (1, 2, 3))
        print_table(["Workers", "Seconds", "Items a second", "Share of the model's limit"], rates)
        print(f"500 steps: {asyncio.run(long_run(url, address, 'thinkfn', 500)):.2f} s", flush=True)
        ours, theirs = (asyncio.run(long_run(url, address, library, 50)) for library in ("thinkfn", "thunc"))
        print_table(["", "thinkfn", "thunc", "Ratio"], [["50 steps, seconds", ours, theirs, ours / theirs]])
