"""Serving a registry's tasks."""

from __future__ import annotations

import asyncio
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import temporalio.worker
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError

from .. import _jobs, _scope
from ._registry import Registry
from ._workflow import ACTIVITY, Workflow, steps

if TYPE_CHECKING:
    from typing_extensions import Self

_HEARTBEAT_SECONDS = 0.5


class Worker:
    """Serves a registry's tasks, `concurrency` steps of each workspace at once. A map's step is up to 32 calls."""

    def __init__(self, client: Client, *, task_queue: str, registry: Registry, concurrency: int = 8) -> None:
        if concurrency < 1:
            raise ValueError("concurrency must be 1 or more")
        self._registry = registry._native
        self._workers = [temporalio.worker.Worker(client, task_queue=task_queue, workflows=[Workflow])] + [
            temporalio.worker.Worker(
                client,
                task_queue=queue,
                activities=[self._perform],
                max_concurrent_activities=concurrency,
                max_heartbeat_throttle_interval=timedelta(seconds=1),
            )
            for queue in self._registry.queues(task_queue)
        ]

    @classmethod
    async def connect(
        cls,
        address: str,
        *,
        task_queue: str,
        registry: Registry,
        namespace: str = "default",
        concurrency: int = 8,
        **client_options: Any,
    ) -> Self:
        """A worker with a client of its own. The other options are those of Temporal's `Client.connect`."""
        client = await Client.connect(address, namespace=namespace, **client_options)
        return cls(client, task_queue=task_queue, registry=registry, concurrency=concurrency)

    async def run(self) -> None:
        """Serve until `shutdown`."""
        await asyncio.gather(*(worker.run() for worker in self._workers))

    async def shutdown(self) -> None:
        """Stop serving. Runs that are going on are stopped, for the next worker to resume."""
        await asyncio.gather(*(worker.shutdown() for worker in self._workers))

    async def __aenter__(self) -> Self:
        for worker in self._workers:
            await worker.__aenter__()
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await asyncio.gather(*(worker.__aexit__(*exception) for worker in self._workers))

    @activity.defn(name=ACTIVITY)
    async def _perform(self, step: str) -> str:
        about = activity.info()
        attempt = steps.Attempt(about.workflow_id, about.workflow_run_id, next(iter(about.heartbeat_details), None))

        async def beat() -> None:
            while True:
                await asyncio.sleep(_HEARTBEAT_SECONDS)
                activity.heartbeat(attempt.heartbeat())

        beating = asyncio.create_task(beat())
        try:
            result: str = await _jobs.next_value(self._registry.perform(step, attempt, _scope.current()))
        except RuntimeError as error:
            raise ApplicationError(str(error)) from None
        finally:
            beating.cancel()
        return result
