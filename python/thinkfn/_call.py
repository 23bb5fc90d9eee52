"""Calls that need no declared function."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, ForwardRef, Literal, TypeVar, get_origin, overload

from . import _native, _scope
from ._errors import UnsupportedTypeError
from ._function import await_job
from ._hints import Names, compile_hint
from ._runner import INLINE
from ._settings import Options, check_options

if TYPE_CHECKING:
    from typing_extensions import TypeForm, Unpack

T = TypeVar("T")

_MAX_REMEMBERED_TYPES = 256
_compiled: dict[tuple[object, str], _native.ReturnType] = {}


@overload
def call(
    instructions: str,
    inputs: Mapping[str, object] | None = None,
    *,
    ensure: Callable[[str], object] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> str: ...
@overload
def call(
    instructions: str,
    inputs: Mapping[str, object] | None = None,
    *,
    returns: TypeForm[T],
    ensure: Callable[[T], object] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> T: ...
def call(
    instructions: str,
    inputs: Mapping[str, object] | None = None,
    *,
    returns: Any = str,
    ensure: Callable[[Any], object] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """Ask a model for a value of the type `returns`. `name` is what errors and the trace call it."""
    function = _declare("call", instructions, returns, ensure, name, options)
    return function.value(_named(inputs), _scope.current(), INLINE).wait()


@overload
def acall(
    instructions: str,
    inputs: Mapping[str, object] | None = None,
    *,
    ensure: Callable[[str], object] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Coroutine[Any, Any, str]: ...
@overload
def acall(
    instructions: str,
    inputs: Mapping[str, object] | None = None,
    *,
    returns: TypeForm[T],
    ensure: Callable[[T], object] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Coroutine[Any, Any, T]: ...
async def acall(
    instructions: str,
    inputs: Mapping[str, object] | None = None,
    *,
    returns: Any = str,
    ensure: Callable[[Any], object] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """`call`, to be awaited."""
    return await await_job(_declare("acall", instructions, returns, ensure, name, options).value, _named(inputs))


def _declare(
    caller: str,
    instructions: str,
    returns: Any,
    ensure: Callable[[Any], object] | None,
    name: str | None,
    options: Options,
) -> _native.Function:
    check_options(caller, options)
    return _native.Function(name, None, instructions, _return_type(returns), ensure, options)


def _return_type(hint: Any) -> _native.ReturnType:
    # Unions and Literals that differ only in their order are equal, but a model is told them in order.
    key = (hint, repr(hint))
    try:
        return _compiled[key]
    except (KeyError, TypeError):
        pass
    caller = sys._getframe(3)
    try:
        compiled = compile_hint(hint, Names(caller.f_globals, caller.f_locals))
    except NameError as error:
        raise UnsupportedTypeError(f"the type {hint!r} isn't defined: {error}") from error
    if len(_compiled) >= _MAX_REMEMBERED_TYPES:
        _compiled.clear()
    # A name in quotes may mean something else to the next caller, and metadata may not be hashable.
    if not _has_quoted_name(hint):
        with contextlib.suppress(TypeError):
            _compiled[key] = compiled
    return compiled


def _has_quoted_name(hint: Any) -> bool:
    parts = () if get_origin(hint) is Literal else getattr(hint, "__args__", ())
    return isinstance(hint, (str, ForwardRef)) or any(map(_has_quoted_name, parts))


def _named(inputs: Mapping[str, object] | None) -> dict[str, object]:
    if inputs is not None and not isinstance(inputs, Mapping):
        raise TypeError(
            f'inputs must be a dict of names and values, as in {{"text": ...}}, not a {type(inputs).__name__}'
        )
    return dict(inputs or {})
