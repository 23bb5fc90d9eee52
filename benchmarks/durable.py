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
import uuid
from collections.abc import Iterator
from pathlib import Path

from _harness import BINARIES, HERE, RUST, control, environment, medians, run, standin
from _table import print_comparison, print_table

TEMPORAL = sys.argv[1]
CLIENT = [sys.executable, str(HERE / "_durable_client.py")]
SHELL_LINE = 'mkdir -p work; "$0" agent Work. -C work --allow write --max-steps 2000 --id job --quiet 2>/dev/null; true'
ITEMS = 20_000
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
            client = [BINARIES / "examples/bench_agent", "durable", "work", "write"]
            took = run(url, *client, home=Path(home)).figures["wall"] * 1000
        else:
            took = run(url, "sh", "-c", SHELL_LINE, BINARIES / "thinkfn", home=Path(home)).seconds * 1000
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


async def call_from_python(library: str, address: str, queue: str, job: str, size: int) -> float:
    runtime = await importlib.import_module(f"{library}.temporal").Runtime.connect(address, task_queue=queue)
    began, request = time.perf_counter(), {"version": "1", "request_id": queue}
    if job == "map":
        rows = ({"row": f"row-{row}"} for row in range(size))
        handle = await runtime.map("number", rows, workspace_id="pool", returns=int, **request)
        assert await handle.result() == list(range(size))
    else:
        handle = await runtime.start("work", workspace_id=queue, inputs={}, returns=str, **request)
        assert (await handle.result()).steps == size + 1
    return time.perf_counter() - began


def on_temporal(url: str, address: str, name: str, job: str, size: int, workers: int = 1) -> float:
    """The seconds of a `run` of so many steps or a `map` of so many items, with caller and workers in one language."""
    queue = uuid.uuid4().hex
    if job == "map":
        control(url, "/_script", {"forget": True, "otherwise": {"number_after": "row-", "delay_ms": 100}})
    else:
        play_writes(url, size, FINISH)
    client = [*([str(BINARIES / "examples/bench_temporal")] if name == RUST else [*CLIENT, name]), address, queue]
    with contextlib.ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(started(url, client, "ready"))
        if name == RUST:
            return float(run(url, *client, job, size).figures)
        return asyncio.run(call_from_python(name, address, queue, job, size))


def compare_on_temporal(url: str, address: str) -> None:
    def runs(name: str) -> dict[str, float]:
        lengths = [50] if name == "thunc" else [50, 500]
        return {f"A run of {steps} steps, s": on_temporal(url, address, name, "run", steps) for steps in lengths}

    def maps(name: str, workers: int) -> list[object]:
        seconds = on_temporal(url, address, name, "map", ITEMS, workers)
        return [name, workers, seconds, f"{ITEMS / seconds / (workers * 640):.0%}"]

    print_comparison(medians(["thinkfn", RUST, "thunc"], runs, 3))
    rows = (maps(name, workers) for workers in (1, 2, 3) for name in ("thinkfn", RUST))
    print_table(["A map", "Workers", "Seconds", "Share of the model's limit"], rows)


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
        compare_on_temporal(url, address)
