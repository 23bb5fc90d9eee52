"""A durable run, whose seconds are printed, or a worker: `LIBRARY run` or `LIBRARY ADDRESS QUEUE`."""

import asyncio
import contextlib
import importlib
import os
import sys
import time

name, *place = sys.argv[1:]
library = importlib.import_module(name)
os.makedirs("work", exist_ok=True)
agent = library.Agent("bench", workdir="work", permissions=["write"], max_steps=2000)


@agent.task
def work() -> str:
    """Work."""


@library.function
def number(row: str) -> int:
    """Give the row's number."""


async def serve(address: str, queue: str) -> None:
    temporal = importlib.import_module(f"{name}.temporal")
    registry = temporal.Registry()
    registry.function("number", number, version="1", workspace_id="pool")
    # thunc ties a workspace to its first queue, so each round has its own.
    registry.agent_task("work", work, version="1", workspace_id=queue)
    worker = await temporal.Worker.connect(address, task_queue=queue, registry=registry, concurrency=2)
    print("ready", flush=True)
    await worker.run()


if place == ["run"]:
    began = time.perf_counter()
    with library.durable("job"), contextlib.suppress(library.AuthError):
        work()
    print(time.perf_counter() - began)
else:
    asyncio.run(serve(*place))
