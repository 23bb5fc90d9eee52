"""Agents: typed functions that can look around, edit and run commands before they answer."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, overload

from . import _declaration, _native, _tasks, _tools
from ._call import declare, named, return_type
from ._conversation import AgentConversation
from ._settings import Effort
from ._tools import Approval, MCPServer, Tool
from .runs import Run

if TYPE_CHECKING:
    from typing_extensions import TypeForm

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")

Path = str | os.PathLike[str]
Inputs = Mapping[str, object] | None

_OPTIONS = (
    *("name", "workdir", "system", "permissions", "env", "command_timeout", "follow", "protocol", "timeout"),
    *("max_steps", "retries", "backend", "model", "effort", "sandbox"),
)


class Agent:
    """A model with tools, a working folder and permissions.

    With no `permissions` it can only read and remember. Rules look like `write:src/**`, `run:pytest`, `!read:*.csv` and
    `ask:run`, and the sandbox holds its commands to the same ones. `approve` answers for the `ask:` rules, in place of
    the person at the terminal. `timeout` limits a whole run.
    """

    def __init__(
        self,
        name: str,
        *,
        workdir: Path,
        system: str | None = None,
        permissions: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        command_timeout: float = 120.0,
        follow: bool | Sequence[Path] = False,
        protocol: Literal["native", "text"] | None = None,
        tools: Iterable[Callable[..., object] | Tool | MCPServer] = (),
        timeout: float | None = None,
        max_steps: int = 40,
        retries: int = 2,
        backend: str | None = None,
        model: str | Sequence[str] | None = None,
        effort: Effort | None = None,
        max_tokens: int | None = None,
        context_tokens: int | None = None,
        sandbox: bool | Literal["namespaces", "landlock", "seatbelt"] = True,
        approve: Callable[[Approval], object] | None = None,
    ) -> None:
        for option, given in (("permissions", permissions), ("follow", follow), ("tools", tools)):
            if isinstance(given, (str, os.PathLike, MCPServer)) or callable(given):
                raise ValueError(f"{option}= takes a list, as in [{given!r}]")
        self.name, self.system, self.permissions, self.env = name, system, tuple(permissions), dict(env or {})
        self.command_timeout, self.timeout, self.max_steps, self.retries = command_timeout, timeout, max_steps, retries
        self.protocol, self.backend, self.model, self.effort, self.sandbox = protocol, backend, model, effort, sandbox
        self.follow = ("AGENTS.md", "CLAUDE.md") if follow is True else tuple(os.fspath(file) for file in follow or ())
        tools, local_names = list(tools), _caller().f_locals
        fixed = {"tools": tools, "max_tokens": max_tokens, "context_tokens": context_tokens, "approve": approve}
        options = {
            "permissions": self.permissions,
            "env": self.env,
            "command_timeout": command_timeout,
            "timeout": timeout,
            "max_steps": max_steps,
            "context_tokens": context_tokens,
            "follow": None if follow is True else self.follow,
            "protocol": protocol,
            "sandbox": "on" if sandbox is True else "off" if sandbox is False else sandbox,
            "tools": [_tools.compile_tool(tool, local_names) for tool in tools if not isinstance(tool, MCPServer)],
            "servers": [tool for tool in tools if isinstance(tool, MCPServer)],
            "approve": approve and functools.partial(_tools.decide, approve),
        }
        settings = {"system": system, "retries": retries, "backend": backend, "model": model, "effort": effort}
        try:
            self._native = _native.Agent(name, workdir, options, {**settings, "max_tokens": max_tokens})
        except (TypeError, OverflowError) as error:
            raise ValueError(
                f"the agent {name!r} has an option of the wrong type: {error.__cause__ or error}"
            ) from None
        self.workdir = self._native.workdir()
        self._fixed: dict[str, Any] = {**fixed, "follow": follow is True or self.follow}

    def __setattr__(self, name: str, value: object) -> None:
        """The engine has its own copy of the options, so changing one makes the agent anew."""
        if "_fixed" in vars(self) and (name in _OPTIONS or name in self._fixed):
            changed = Agent(**{**{option: getattr(self, option) for option in _OPTIONS}, **self._fixed, name: value})
            vars(self).update(vars(changed))
        else:
            super().__setattr__(name, value)

    @overload
    def task(self, func: F, /) -> F: ...
    @overload
    def task(
        self, /, *, instructions: str | None = None, ensure: Callable[[Any], object] | None = None
    ) -> Callable[[F], F]: ...
    def task(
        self, func: Any = None, /, *, instructions: str | None = None, ensure: Callable[[Any], object] | None = None
    ) -> Any:
        """Have this agent do a function's work. It is declared as for `thinkfn.function`."""

        def decorate(func: Any) -> Any:
            return _tasks.DeclaredTask(self, _declaration.unwrap(func), _caller(), instructions, ensure).wrapper

        return decorate if func is None else decorate(func)

    @overload
    def run(self, task: Callable[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]: ...
    @overload
    def run(self, task: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]: ...
    def run(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Run[Any]:
        """Run one of this agent's tasks, and return its value with all that it did."""
        return _tasks.run(self, *self._bind(task, args, kwargs))

    @overload
    async def arun(self, task: Callable[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]: ...
    @overload
    async def arun(self, task: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Run[T]: ...
    async def arun(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Run[Any]:
        """`run`, to be awaited."""
        return await _tasks.run_async(self, *self._bind(task, args, kwargs))

    @overload
    def call(
        self, instructions: str, inputs: Inputs = None, *, ensure: Callable[[str], object] | None = None
    ) -> str: ...
    @overload
    def call(
        self,
        instructions: str,
        inputs: Inputs = None,
        *,
        returns: TypeForm[T],
        ensure: Callable[[T], object] | None = None,
    ) -> T: ...
    def call(
        self,
        instructions: str,
        inputs: Inputs = None,
        *,
        returns: Any = str,
        ensure: Callable[[Any], object] | None = None,
    ) -> Any:
        """Run a task that needs no declared function, and return its value."""
        return _tasks.run(self, declare("call", instructions, returns, ensure, "call", {}), named(inputs)).value

    @overload
    async def acall(
        self, instructions: str, inputs: Inputs = None, *, ensure: Callable[[str], object] | None = None
    ) -> str: ...
    @overload
    async def acall(
        self,
        instructions: str,
        inputs: Inputs = None,
        *,
        returns: TypeForm[T],
        ensure: Callable[[T], object] | None = None,
    ) -> T: ...
    async def acall(
        self,
        instructions: str,
        inputs: Inputs = None,
        *,
        returns: Any = str,
        ensure: Callable[[Any], object] | None = None,
    ) -> Any:
        """`call`, to be awaited."""
        task = declare("acall", instructions, returns, ensure, "call", {})
        return (await _tasks.run_async(self, task, named(inputs))).value

    @overload
    def conversation(self, *, ensure: Callable[[str], object] | None = None) -> AgentConversation[str]: ...
    @overload
    def conversation(
        self, *, returns: TypeForm[T], ensure: Callable[[T], object] | None = None
    ) -> AgentConversation[T]: ...
    def conversation(
        self, *, returns: Any = str, ensure: Callable[[Any], object] | None = None
    ) -> AgentConversation[Any]:
        """Start a series of tasks, each of which the model does knowing all that came before."""
        return AgentConversation(self, return_type(returns, _caller()), ensure)

    def tools(self) -> list[str]:
        """The names of the tools that its model is offered. Those of MCP servers are known only during a run."""
        return self._native.tools()

    def system_prompt(self, memory: str | None = None) -> str:
        """The system prompt that a run would have now, with these notes or else its own."""
        return self._native.system_prompt(memory)

    @property
    def folder(self) -> str:
        """Where its memory and its records are kept. The first run makes it."""
        return self._native.folder()

    @property
    def memory(self) -> str:
        """Its notes, as the next run will see them. They are in `memory.md` in its folder, which may be edited."""
        return self._native.memory()

    def __repr__(self) -> str:
        return f"Agent({self.name!r}, workdir={self.workdir!r})"

    def _bind(
        self, task: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_native.Function, dict[str, Any]]:
        declared: _tasks.DeclaredTask | None = getattr(task, "__thinkfn_task__", None)
        if declared is None or declared.agent is not self:
            raise ValueError(f"{task!r} isn't a task of the agent {self.name!r}; declare it with its `task` decorator")
        bind = declared.bind_without_self if hasattr(task, "__self__") else declared.bind
        return declared.native, bind(*args, **kwargs)


def agent(
    name: str,
    /,
    *,
    workdir: Path,
    instructions: str | None = None,
    ensure: Callable[[Any], object] | None = None,
    **options: Any,
) -> Callable[[F], F]:
    """Make an agent that has this function as its one task. The other options are those of `Agent`."""
    return Agent(name, workdir=workdir, **options).task(instructions=instructions, ensure=ensure)


def _caller() -> FrameType:
    """The program's own frame, whose names a hint that is written as a string may use."""
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return frame
