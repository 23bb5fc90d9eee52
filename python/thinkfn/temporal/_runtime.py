"""Starting work on the workers of a queue."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from temporalio.client import Client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from .._call import named, return_type
from .._errors import ConflictError
from ._handles import DurableError, Execution, Handle, MapHandle
from ._workflow import ORDER_MEMO, WORKFLOW, steps

if TYPE_CHECKING:
    from typing_extensions import Self, TypeForm

T = TypeVar("T")

HEARTBEAT_SECONDS = 20


class Runtime:
    """Starts work on the workers of a queue. A step goes to another when its worker is silent for `heartbeat_seconds`.

    A `request_id` that was used before attaches to the same work, and raises DurableError if the task, the inputs, the
    type or the deadline differ. The deadline includes waiting for a worker or a person.
    """

    def __init__(self, client: Client, *, task_queue: str, heartbeat_seconds: float = HEARTBEAT_SECONDS) -> None:
        self.client, self.task_queue, self._heartbeat = client, task_queue, timedelta(seconds=heartbeat_seconds)

    @classmethod
    async def connect(
        cls,
        address: str,
        *,
        task_queue: str,
        namespace: str = "default",
        heartbeat_seconds: float = HEARTBEAT_SECONDS,
        **client_options: Any,
    ) -> Self:
        """One with a client of its own. The other options are those of Temporal's `Client.connect`."""
        client = await Client.connect(address, namespace=namespace, **client_options)
        return cls(client, task_queue=task_queue, heartbeat_seconds=heartbeat_seconds)

    async def start(
        self,
        task: str,
        *,
        version: str,
        workspace_id: str,
        inputs: Mapping[str, object],
        returns: TypeForm[T],
        request_id: str,
        deadline_seconds: float = 1800,
    ) -> Handle[T]:
        """Start one call, or one run of an agent."""
        hint, limits = return_type(returns, sys._getframe(1)), (timedelta(seconds=deadline_seconds), self._heartbeat)
        parts = steps.parts((task, version, workspace_id), [named(inputs)], False, hint, request_id, limits)
        return Handle(await self._submit(parts, limits[0]), hint)

    async def map(
        self,
        task: str,
        items: Iterable[Mapping[str, object]],
        *,
        version: str,
        workspace_id: str,
        returns: TypeForm[T],
        request_id: str,
        deadline_seconds: float = 1800,
    ) -> MapHandle[T]:
        """Start a function's call for each item, which is a dict of its inputs."""
        hint, limits = return_type(returns, sys._getframe(1)), (timedelta(seconds=deadline_seconds), self._heartbeat)
        parts = steps.parts((task, version, workspace_id), [*map(named, items)], True, hint, request_id, limits)
        return MapHandle(await self._submit(parts, limits[0]), hint)

    def get(self, identity: str, *, returns: TypeForm[T]) -> Handle[T]:
        """The call or run that has this id."""
        return Handle(Execution(self.client, identity), return_type(returns, sys._getframe(1)))

    def get_map(self, identity: str, *, returns: TypeForm[T]) -> MapHandle[T]:
        """The map that has this id."""
        return MapHandle(Execution(self.client, identity), return_type(returns, sys._getframe(1)))

    async def _submit(self, parts: list[Any], deadline: timedelta) -> Execution:
        for part in parts:
            id, order, summary = part.fields()
            try:
                await self.client.start_workflow(
                    WORKFLOW,
                    order,
                    id=id,
                    task_queue=self.task_queue,
                    execution_timeout=deadline,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    memo={ORDER_MEMO: summary},
                )
            except WorkflowAlreadyStartedError:
                try:
                    part.attach_to(await Execution(self.client, id).summary())
                except ConflictError as error:
                    raise DurableError(*error.args) from None
        return Execution(self.client, parts[0].fields()[0])
