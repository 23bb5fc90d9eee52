"""Using thinkfn from inside a Temporal workflow of your own."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError

from .._call import named, return_type
from .._errors import Error
from ._runtime import HEARTBEAT_SECONDS
from ._workflow import ORDER_MEMO, WORKFLOW, steps

if TYPE_CHECKING:
    from typing_extensions import TypeForm

__all__ = ["execute_task"]

T = TypeVar("T")


async def execute_task(
    task: str,
    *,
    version: str,
    workspace_id: str,
    inputs: Mapping[str, object],
    returns: TypeForm[T],
    request_id: str,
    task_queue: str,
    deadline_seconds: float = 1800,
) -> T:
    """Run a call or an agent as a child workflow, on the workers of `task_queue`, and return its value."""
    deadline, heartbeat = timedelta(seconds=deadline_seconds), timedelta(seconds=HEARTBEAT_SECONDS)
    try:
        hint = return_type(returns, sys._getframe(1))
        (part,) = steps.parts(
            (task, version, workspace_id), [named(inputs)], False, hint, request_id, (deadline, heartbeat)
        )
        id, order, summary = part.fields()
        result = await workflow.execute_child_workflow(
            WORKFLOW,
            order,
            id=id,
            task_queue=task_queue,
            execution_timeout=deadline,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            memo={ORDER_MEMO: summary},
        )
        value: T = steps.value_of(result, hint)
    except Error as error:
        # Any other kind of exception would have Temporal try the workflow's task again for ever.
        raise ApplicationError(str(error), non_retryable=True) from None
    return value
