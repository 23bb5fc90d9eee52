"""Back ends that a program supplies."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, Protocol, overload

from . import _native

_OPTIONAL_KEYWORDS = ("effort", "temperature", "max_tokens")


class TextBackend(Protocol):
    """Takes a prompt and returns the reply. It also gets `effort`, `temperature` and `max_tokens`, if it takes them."""

    def __call__(
        self, text: str, /, *, system: str, model: str | None, api_key: str | None, timeout: float
    ) -> str | Awaitable[str]: ...


class TypedBackend(Protocol):
    """Takes the call itself, with no prompt, and returns the answer as JSON. It is asked once."""

    def __call__(
        self, instructions: str, inputs: Mapping[str, Any], returns: Any, /, *, system: str | None, timeout: float
    ) -> str | Awaitable[str]: ...


@overload
def register_backend(
    name: str,
    backend: TextBackend,
    *,
    typed: Literal[False] = False,
    default_model: str | None = None,
    replace: bool = False,
) -> None: ...
@overload
def register_backend(
    name: str, backend: TypedBackend, *, typed: Literal[True], default_model: str | None = None, replace: bool = False
) -> None: ...
def register_backend(
    name: str,
    backend: Callable[..., Any],
    *,
    typed: bool = False,
    default_model: str | None = None,
    replace: bool = False,
) -> None:
    """Make `backend` available under `name`. It may be async, and may raise TransientError to be tried again."""
    import inspect

    if not replace and _native.has_own_backend(name):
        raise ValueError(f"there is already a back end called {name!r}; pass replace=True to replace it")
    positional = ["instructions", "inputs", "returns"] if typed else ["prompt"]
    keywords = {"system": "opening"} if typed else {"system": "system", "model": "model", "api_key": "api_key"}
    keywords["timeout"] = "timeout"
    signature = inspect.signature(backend)
    try:
        signature.bind(*positional, **keywords)
    except TypeError as error:
        raise TypeError(f"a back end must take ({', '.join([*positional, '*', *keywords])}): {error}") from None
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    optional = [
        keyword for keyword in _OPTIONAL_KEYWORDS if not typed and (takes_any or keyword in signature.parameters)
    ]

    def prepare(request: dict[str, Any]) -> Callable[[], Any]:
        given = {keyword: request[field] for keyword, field in keywords.items()}
        given.update(
            (keyword, request[keyword]) for keyword in optional if request[keyword] is not None or not takes_any
        )
        return functools.partial(backend, *(request[field] for field in positional), **given)

    _native.register_backend(name, prepare, typed, default_model)


def unregister_backend(name: str) -> None:
    """Remove a back end that was registered; an unknown name is ignored."""
    if _native.is_reserved(name):
        raise ValueError(f"{name!r} is built in, so it can't be removed")
    _native.unregister_backend(name)
