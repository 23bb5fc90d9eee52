"""Running an agent's tasks, from blocking code and from an event loop."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from . import _jobs, _native, _scope
from ._errors import Error, agent_error
from ._function import Declared
from ._runner import INLINE, THREADED, Runner, is_async
from .runs import Run, from_report

if TYPE_CHECKING:
    from ._agent import Agent


class DeclaredTask(Declared):
    """What stands behind a function that is an agent's task."""

    opens_files = True

    def __init__(
        self,
        agent: Agent,
        source: FunctionType,
        frame: FrameType,
        instructions: str | None,
        ensure: Callable[[Any], object] | None,
    ) -> None:
        self.agent = agent
        super().__init__(source, frame, instructions, ensure, {})

    def _wrap(self) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            return run(self.agent, self.native, self.bind(*args, **kwargs)).value

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return (await run_async(self.agent, self.native, self.bind(*args, **kwargs))).value

        wrapper: Any = functools.update_wrapper(call_async if is_async(self.source) else call, self.source)
        wrapper.__thinkfn_task__ = self
        wrapper.__thunc_agent__, wrapper.__thunc_instructions__ = self.agent, self.instructions
        return wrapper


def run(
    agent: Agent, task: _native.Function, inputs: dict[str, Any], dialogue: _native.Dialogue | None = None
) -> Run[Any]:
    # A tool may hold something that only its own thread can use, but only another thread can be left behind.
    runner = INLINE if agent.timeout is None else THREADED
    job, watch = agent._native.start(task, inputs, _scope.current(), runner, dialogue)
    with _reporting(job, watch):
        value = job.wait()
    return from_report(watch.report() or "", value)


async def run_async(
    agent: Agent, task: _native.Function, inputs: dict[str, Any], dialogue: _native.Dialogue | None = None
) -> Run[Any]:
    job, watch = agent._native.start(task, inputs, _scope.current(), Runner(_jobs.running_loop()), dialogue)
    with _reporting(job, watch):
        value = await _jobs.next_value(job)
    return from_report(watch.report() or "", value)


@contextlib.contextmanager
def _reporting(job: _native.Job, watch: _native.Watch) -> Iterator[None]:
    """Gives whatever ends a run that has started, Ctrl-C included, the record of what it had done."""
    try:
        yield
    except BaseException as error:
        job.close()
        if (report := watch.report()) is None:
            raise
        vars(error)["run"] = from_report(report, None)
        if type(error).__module__ != "thinkfn" or not isinstance(error, Error) or type(error).__name__ == "AgentError":
            raise
        failure = agent_error(type(error), *error.args)
        vars(failure).update(vars(error))
        raise failure from error.__cause__
