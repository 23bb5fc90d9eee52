"""The workflow. It only carries out what the engine's plan decides."""

from __future__ import annotations

import asyncio

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

with workflow.unsafe.imports_passed_through():
    from .. import _native
    from .._errors import Error

steps = _native.temporal

WORKFLOW, ACTIVITY, SIGNAL, ORDER_MEMO, PROGRESS_MEMO = steps.NAMES


# The plan is native code with no I/O, which the SDK's sandbox could neither check nor reload.
@workflow.defn(name=WORKFLOW, sandboxed=False, failure_exception_types=[Error])
class Workflow:
    def __init__(self) -> None:
        self.signals: list[str] = []

    @workflow.signal(name=SIGNAL)
    def resolve(self, decision: str) -> None:
        self.signals.append(decision)

    @workflow.run
    async def run(self, order: str) -> str:
        plan, queue = steps.Plan(order), workflow.info().task_queue
        running: dict[asyncio.Task[str], int] = {}
        while True:
            for number, own_queue, step, timeout, heartbeat in plan.steps(
                queue, workflow.info().is_continue_as_new_suggested()
            ):
                activity = workflow.start_activity(
                    ACTIVITY,
                    step,
                    task_queue=own_queue,
                    start_to_close_timeout=timeout,
                    heartbeat_timeout=heartbeat,
                    retry_policy=RetryPolicy(maximum_attempts=steps.MAX_ATTEMPTS),
                )
                running[activity] = number
            if running:
                await workflow.wait_condition(lambda: any(activity.done() for activity in running))
                done = next(activity for activity in running if activity.done())
                try:
                    progress = plan.finished(running[done], done.result(), False)
                except ActivityError as error:
                    progress = plan.finished(running[done], innermost(error), True)
                del running[done]
            elif ending := plan.ending():
                return _end(*ending)
            else:
                await workflow.wait_condition(lambda: bool(self.signals))
                progress = plan.decide(self.signals.pop(0))
            if progress:
                workflow.upsert_memo({PROGRESS_MEMO: progress})


def _end(kind: str, text: str) -> str:
    if kind == "failed":
        raise ApplicationError(text, non_retryable=True)
    if kind == "continued":
        workflow.continue_as_new(text)
    return text


def innermost(error: BaseException) -> str:
    """The outer errors only say what kind of thing failed."""
    return innermost(error.__cause__) if error.__cause__ else str(error)
