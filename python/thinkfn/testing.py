"""Testing a program with no model.

with thinkfn.testing.fake_model({"urgency": 5}) as model:
    assert triage("The site is down.") == "page someone"
assert model.calls[0].inputs == {"ticket": "The site is down."}
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._runner import is_async

__all__ = ["FakeModel", "Request", "act", "as_text", "fake_model", "finish", "isolated"]

_PREFIXES = ("THINKFN_", "THUNC_")
_active: FakeModel | None = None


@dataclass(frozen=True)
class Request:
    """One request that a fake model got. `n` counts the requests of its call or run, from 1."""

    function: str | None
    instructions: str
    inputs: dict[str, Any]
    returns: Any
    prompt: str
    system: str
    agent: bool
    n: int
    module: str | None = field(default=None, repr=False, compare=False)


Replies = list[Any] | tuple[Any, ...] | Mapping[str, Any] | Callable[[Request], Any]


class FakeModel:
    """A scripted model, which `fake_model` and the `thinkfn_model` fixture put in the place of every back end.

    A reply that is a str is the model's text, and any other value is sent as JSON. Each is used once. A callable
    answers every request that reaches it. A request gets a reply that is for its function, or else one for any.
    """

    def __init__(self, replies: Replies | None = None) -> None:
        self.calls: list[Request] = []
        self._script = _native.Script()
        if replies is not None:
            self.reply(replies)

    def reply(self, *replies: Any, function: str | None = None) -> FakeModel:
        """Add replies, for one function or for any. Without `function`, a list is several; a dict, some by function."""
        for given in replies:
            if function is not None:
                self._add(function, [given])
            elif isinstance(given, Mapping):
                for name, named in given.items():
                    self._add(name, named if isinstance(named, list) else [named])
            else:
                self._add(None, given if type(given) in (list, tuple) else [given])
        return self

    def requests_for(self, function: str) -> list[Request]:
        """The requests that one function made, in order."""
        return [
            call for call in self.calls if call.function and _native.is_called(function, call.module, call.function)
        ]

    def _add(self, function: str | None, replies: Iterable[Any]) -> None:
        for reply in replies:
            self._script.add(function, reply if callable(reply) else as_text(reply))

    def _prepare(self, asked: dict[str, Any]) -> object:
        fields = {
            name: asked[name]
            for name in ("function", "module", "instructions", "inputs", "returns", "prompt", "system", "agent")
        }
        request = Request(**fields, n=asked["attempt"])
        self.calls.append(request)
        reply = self._script.next(request.module, request.function)
        if reply is None:
            raise AssertionError(
                f"the fake model has no reply left for {request.function or 'this call'}:\n{request.prompt}"
            )

        async def awaited() -> str:
            return as_text(await reply(request))

        return reply if isinstance(reply, str) else awaited if is_async(reply) else lambda: as_text(reply(request))


@contextlib.contextmanager
def fake_model(replies: Replies | None = None) -> Iterator[FakeModel]:
    """Have a FakeModel answer every call in the process. The cache, durable jobs and recordings are left untouched."""
    global _active
    if _active is not None:
        raise RuntimeError("a fake model is already answering; add to its replies instead")
    _active = FakeModel(replies)
    _native.set_fake(_active._prepare)
    try:
        yield _active
    finally:
        _active = None
        _native.set_fake(None)


def act(tool: str, /, **args: object) -> str:
    """An agent's reply that calls a tool."""
    return as_text({"tool": tool, "args": args})


def finish(value: object) -> str:
    """An agent's reply that ends its task with this value."""
    return act("finish", value=value)


def as_text(reply: object) -> str:
    """A reply as a model would write it: a str as it is, and anything else as JSON."""
    return reply if type(reply) is str else _native.to_json(reply)


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Afterwards, undo whatever the block did to the settings, the back ends and thinkfn's environment variables."""
    client = _native.SavedClient()
    variables = {name: value for name, value in os.environ.items() if name.startswith(_PREFIXES)}
    try:
        yield
    finally:
        client.restore()
        _native.set_fake(_active._prepare if _active else None)
        for name in [name for name in os.environ if name.startswith(_PREFIXES)]:
            del os.environ[name]
        os.environ.update(variables)
