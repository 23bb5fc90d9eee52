"""Calls that need no declared function."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _native, _scope
from ._errors import UnsupportedTypeError
from ._function import await_job
from ._hints import Names, compile_hint
from ._runner import INLINE
from ._settings import Options, check_options

if TYPE_CHECKING:
    from typing_extensions import TypeForm, Unpack

T = TypeVar("T")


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
    function = declare("call", instructions, returns, ensure, name, options)
    return function.value(named(inputs), _scope.current(), INLINE).wait()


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
    return await await_job(declare("acall", instructions, returns, ensure, name, options).value, named(inputs))


def declare(
    caller: str,
    instructions: str,
    returns: Any,
    ensure: Callable[[Any], object] | None,
    name: str | None,
    options: Options,
) -> _native.Function:
    check_options(caller, options)
    return _native.Function(name, None, instructions, return_type(returns, sys._getframe(2)), ensure, options)


def return_type(hint: Any, caller: FrameType) -> _native.ReturnType:
    try:
        return compile_hint(hint, lambda: Names(caller.f_globals, caller.f_locals))
    except NameError as error:
        raise UnsupportedTypeError(
            f"the type {hint!r} isn't defined: {error}\n"
            'hint: pass the type itself; a choice of labels is Literal["a", "b"]'
        ) from error


def named(inputs: Mapping[str, object] | None) -> dict[str, object]:
    if inputs is not None and not isinstance(inputs, Mapping):
        raise TypeError(
            f'inputs must be a dict of names and values, as in {{"text": ...}}, not a {type(inputs).__name__}'
        )
    return dict(inputs or {})
