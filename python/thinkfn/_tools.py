"""What a program adds to an agent: its own functions, MCP servers, and its answer to `ask:` rules."""

from __future__ import annotations

import functools
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _native
from ._errors import UnsupportedTypeError
from ._fields import RecordField
from ._hints import Names, compile_parameters


@dataclass(frozen=True)
class Tool:
    function: Callable[..., object]
    read_only: bool = False
    retry_safe: bool = False


def tool(function: Callable[..., object], /, *, read_only: bool = False, retry_safe: bool = False) -> Tool:
    """A function for `tools=`, with more said about it.

    A `read_only` one changes nothing, so it may run beside other such tools, and in several runs at once. A
    `retry_safe` one does no harm when called twice, so after a crash it is just called again.
    """
    return Tool(function, read_only, retry_safe)


class MCPServer:
    """A server whose tools an agent may call, for `tools=`: a command as a list, or a URL.

    It runs outside the sandbox. `prefix` goes before the name of each of its tools.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        /,
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str = "",
    ) -> None:
        self.url = server if isinstance(server, str) else None
        self.command = [] if isinstance(server, str) else [os.fspath(word) for word in server]
        if not self.command and not (self.url or "").startswith(("http://", "https://")):
            raise ValueError("an MCP server is a URL, or a command as a list, such as ['uvx', 'mcp-server-git']")
        if env if self.url else headers:
            raise ValueError("env= is for a command, and headers= for a URL")
        self.settings, self.prefix = dict(env or headers or {}), prefix


@dataclass(frozen=True)
class Approval:
    """An action that an `ask:` rule holds back until it is approved."""

    agent: str
    tool: str
    target: str
    """The path, the command, or for another tool its name."""
    args: dict[str, Any]
    rule: str


class Compiled(NamedTuple):
    name: str
    description: str
    parameters: _native.ReturnType
    call: Callable[[dict[str, Any]], object]
    read_only: bool
    retry_safe: bool


def compile_tool(given: Tool | Callable[..., object], local_names: Mapping[str, Any]) -> Compiled:
    described = given if isinstance(given, Tool) else Tool(given)
    function = described.function
    name, documentation = getattr(function, "__name__", ""), inspect.getdoc(function)
    if not inspect.isroutine(function) or name == "<lambda>":
        raise ValueError(f"a tool must be a function with a name, not {function!r}")
    if not documentation:
        raise ValueError(f"the tool {name} needs a docstring, which tells the model what it does")
    names = Names(getattr(inspect.unwrap(function), "__globals__", {}), local_names)
    fields = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"the model passes arguments by name, so the tool {name} can't take {parameter}")
        if parameter.annotation is parameter.empty:
            raise ValueError(f"the tool {name} needs a type hint on {parameter.name}")
        is_required = parameter.default is parameter.empty
        fields.append(RecordField(parameter.name, parameter.annotation, names, is_required, parameter.default))
    try:
        parameters = compile_parameters(function, fields)
    except (NameError, UnsupportedTypeError) as error:
        raise ValueError(f"the tool {name} can't be described: {error}") from error
    description = " ".join(documentation.split("\n\n")[0].split())
    return Compiled(
        name, description, parameters, functools.partial(_call, function), described.read_only, described.retry_safe
    )


def _call(function: Callable[..., object], arguments: dict[str, Any]) -> object:
    """The text for the model and whether it is an error's, or else an awaitable of that."""

    async def awaited(work: Awaitable[object]) -> tuple[str, bool]:
        try:
            return _as_text(await work), False
        except Exception as error:
            return _as_failure(error)

    try:
        result = function(**arguments)
        return awaited(result) if inspect.isawaitable(result) else (_as_text(result), False)
    except Exception as error:
        return _as_failure(error)


def _as_text(result: object) -> str:
    try:
        text = result if type(result) is str else _native.to_json(result)
    except (TypeError, ValueError):
        # The tool has done its work, so the model mustn't be told that it failed.
        text = json.dumps(result, default=str, ensure_ascii=False, skipkeys=True)
    return text.encode(errors="replace").decode()


def _as_failure(error: Exception) -> tuple[str, bool]:
    return _as_text(f"{type(error).__name__}: {error}"), True


def decide(approve: Callable[[Approval], object], agent: str, tool: str, target: str, args: str, rule: str) -> object:
    """Whether it is approved, or else an awaitable of that. Only True approves, so that "no" can't."""

    async def awaited(decision: Awaitable[object]) -> bool:
        return await decision is True

    decision = approve(Approval(agent, tool, target, json.loads(args), rule))
    return awaited(decision) if inspect.isawaitable(decision) else decision is True
