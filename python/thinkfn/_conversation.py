"""A series of tasks that share one history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _native, _tasks
from ._call import named
from .runs import Run

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._agent import Agent

T = TypeVar("T")


class AgentConversation(Generic[T]):
    """Tasks that the model does knowing all that came before. Each is its own run, with its own limits and record.

    The memory and the followed files are those of the first. After one that fails, the next starts afresh.
    """

    def __init__(self, agent: Agent, returns: _native.ReturnType, ensure: Callable[[Any], object] | None) -> None:
        self._agent, self._returns, self._ensure = agent, returns, ensure
        self._dialogue = _native.Dialogue()

    @property
    def going_on(self) -> bool:
        """Whether the next task would go on from the last."""
        return self._dialogue.is_going_on()

    def send(self, instructions: str, inputs: Mapping[str, object] | None = None) -> Run[T]:
        """Run the next task."""
        return _tasks.run(self._agent, self._task(instructions), named(inputs), self._dialogue)

    async def asend(self, instructions: str, inputs: Mapping[str, object] | None = None) -> Run[T]:
        """`send`, to be awaited."""
        return await _tasks.run_async(self._agent, self._task(instructions), named(inputs), self._dialogue)

    def close(self) -> None:
        """Forget the history, and end any program that was keeping it."""
        self._dialogue = _native.Dialogue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _task(self, instructions: str) -> _native.Function:
        return _native.Function("conversation", None, instructions, self._returns, self._ensure, {})
