"""Following work that has been started."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from temporalio.api.common.v1 import Payloads
from temporalio.client import Client, WorkflowFailureError

from .._errors import Error, MapError
from .._native import ReturnType
from .._records import Usage
from ..runs import Command, Denial
from ._workflow import ORDER_MEMO, PROGRESS_MEMO, SIGNAL, innermost, steps

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class DurableError(Error):
    """A request was refused, or ended with no value."""


@dataclass(frozen=True)
class DurableRun(Generic[T_co]):
    """A call or a run that has completed. Each list is cut at 64 KiB; the record on its host has them whole."""

    id: str
    value: T_co
    status: str
    steps: int
    retries: int
    files_changed: list[str]
    commands: list[Command]
    denied: list[Denial]
    notes: list[str]
    artifacts: list[str]
    """The path of an agent's record, on its host."""
    usage: Usage


class Execution:
    """One workflow."""

    def __init__(self, client: Client, id: str) -> None:
        self.client, self.id, self.handle = client, id, client.get_workflow_handle(id)

    async def summary(self) -> str | None:
        summary: str | None = await (await self.handle.describe()).memo_value(ORDER_MEMO, None)
        return summary

    async def status(self) -> Any:
        described = await self.handle.describe()
        pending = described.raw_description.pending_activities
        heartbeat = await self._text(pending[0].heartbeat_details) if pending else None
        has_started = any(step.HasField("last_started_time") or step.attempt > 1 for step in pending)
        return steps.Status(described.status, await described.memo_value(PROGRESS_MEMO, None), heartbeat, has_started)

    async def result(self) -> str:
        try:
            return str(await self.handle.result())
        except WorkflowFailureError as error:
            raise DurableError((await self.status()).error(self.id, innermost(error))) from None

    async def step_results(self) -> AsyncIterator[str | None]:
        """From its first run to its last."""
        run_id = (await self.handle.describe()).raw_info.first_run_id
        while run_id:
            run, run_id = self.client.get_workflow_handle(self.id, run_id=run_id), ""
            async for event in run.fetch_history_events():
                if event.HasField("activity_task_completed_event_attributes"):
                    yield await self._text(event.activity_task_completed_event_attributes.result)
                run_id = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id

    async def _text(self, payloads: Payloads) -> str | None:
        return next(iter(await self.client.data_converter.decode(payloads.payloads)), None)


class Handle(Generic[T]):
    """A call, or a run of an agent."""

    def __init__(self, execution: Execution, returns: ReturnType) -> None:
        self.id, self._execution, self._returns = execution.id, execution, returns

    async def status(self) -> dict[str, Any]:
        """Its `status` and `steps`, with an `operation_id` and a `reason` if it needs attention. No worker is asked."""
        return dict(json.loads((await self._execution.status()).as_json()))

    async def result(self) -> DurableRun[T]:
        """Wait for its value. Any other ending raises DurableError."""
        result = await self._execution.result()
        run = json.loads(result)
        return DurableRun(
            id=self.id,
            value=steps.value_of(result, self._returns),
            status="completed",
            commands=[Command(**command) for command in run["commands"]],
            denied=[Denial(**denial) for denial in run["denied"]],
            artifacts=[run["session"]] if run["session"] else [],
            usage=Usage(**run["usage"]),
            **{name: run[name] for name in ("steps", "retries", "files_changed", "notes")},
        )

    async def cancel(self) -> None:
        """Stop it. What it has changed stays changed."""
        await self._execution.handle.cancel()

    async def resolve(
        self, operation_id: str, decision: Literal["complete", "retry", "abort"], evidence: str, *, output: str = ""
    ) -> None:
        """Say what became of the operation that its status names. `evidence` goes in the history."""
        signal = (await self._execution.status()).signal(operation_id, decision, evidence, output)
        await self._execution.handle.signal(SIGNAL, signal)


class MapHandle(Generic[T]):
    """A map."""

    def __init__(self, execution: Execution, returns: ReturnType) -> None:
        self.id, self._first, self._returns = execution.id, execution, returns

    async def status(self) -> dict[str, Any]:
        """As for a call."""
        statuses = [await Handle[T](part, self._returns).status() for part in await self._parts()]
        return next((status for status in statuses if status["status"] != "completed"), statuses[0])

    async def result(self) -> list[T]:
        """Wait for it to end, and return its values in order. If any item has none, MapError has all that there are."""
        results, ending = [], None
        for part in await self._parts():
            try:
                await part.result()
            except DurableError as error:
                ending = ending or str(error)
            results += [result async for result in part.step_results()]
        items: list[Any] = steps.gather(await self._first.summary(), results, ending, self._returns)
        if errors := {position: item for position, item in enumerate(items) if isinstance(item, Exception)}:
            position, first = next(iter(errors.items()))
            failure = MapError(f"{len(errors)} of {len(items)} items failed; the first was item {position}: {first}")
            failure.results, failure.errors = [None if isinstance(item, Exception) else item for item in items], errors
            raise failure
        return items

    async def cancel(self) -> None:
        """Stop it. The values so far can still be had."""
        for part in await self._parts():
            await part.handle.cancel()

    async def _parts(self) -> list[Execution]:
        return [Execution(self._first.client, id) for id in steps.part_ids(self.id, await self._first.summary())]
