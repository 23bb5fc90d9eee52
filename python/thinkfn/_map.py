"""Many calls at once, with their results in order."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable
from typing import Any, TypeVar, overload

from . import _jobs, _native, _scope
from ._declaration import is_method
from ._function import declaration_of
from ._runner import THREADED, Runner

A = TypeVar("A")
T = TypeVar("T")


@overload
def map(
    func: Callable[[A], Awaitable[T]], items: Iterable[A], *, workers: int | None = None, progress: bool = True
) -> list[T]: ...
@overload
def map(
    func: Callable[[A], T], items: Iterable[A], *, workers: int | None = None, progress: bool = True
) -> list[T]: ...
def map(func: Callable[[Any], Any], items: Iterable[Any], *, workers: int | None = None, progress: bool = True) -> Any:
    """Apply `func` to every item, many at once, and return the results in order.

    A failed item doesn't stop the others: MapError is raised at the end, with every result and every error. An error
    that dooms them all, such as a bad key, raises it at once. With `workers`, that many items are in progress and never
    more; without, the map speeds up to what the provider allows. A progress bar is shown on a terminal.
    """
    return _start(func, list(items), workers, progress, THREADED, lazy=False).wait()


@overload
def amap(
    func: Callable[[A], Awaitable[T]], items: Iterable[A], *, workers: int | None = None, progress: bool = True
) -> Coroutine[Any, Any, list[T]]: ...
@overload
def amap(
    func: Callable[[A], T], items: Iterable[A], *, workers: int | None = None, progress: bool = True
) -> Coroutine[Any, Any, list[T]]: ...
async def amap(
    func: Callable[[Any], Any], items: Iterable[Any], *, workers: int | None = None, progress: bool = True
) -> Any:
    """`map`, to be awaited."""
    return await _jobs.next_value(
        _start(func, list(items), workers, progress, Runner(_jobs.running_loop()), lazy=False)
    )


@overload
def imap(
    func: Callable[[A], Awaitable[T]], items: Iterable[A], *, workers: int | None = None, progress: bool = False
) -> Generator[T | Exception, None, None]: ...
@overload
def imap(
    func: Callable[[A], T], items: Iterable[A], *, workers: int | None = None, progress: bool = False
) -> Generator[T | Exception, None, None]: ...
def imap(
    func: Callable[[Any], Any], items: Iterable[Any], *, workers: int | None = None, progress: bool = False
) -> Any:
    """A lazy `map`: it takes items as it needs them, and yields each result in order, or a failed item's exception.

    An error that dooms every item is raised, after the results of those already started.
    """
    return _jobs.values(_start(func, items, workers, progress, THREADED, lazy=True))


@overload
def aimap(
    func: Callable[[A], Awaitable[T]], items: Iterable[A], *, workers: int | None = None, progress: bool = False
) -> AsyncGenerator[T | Exception, None]: ...
@overload
def aimap(
    func: Callable[[A], T], items: Iterable[A], *, workers: int | None = None, progress: bool = False
) -> AsyncGenerator[T | Exception, None]: ...
def aimap(
    func: Callable[[Any], Any], items: Iterable[Any], *, workers: int | None = None, progress: bool = False
) -> Any:
    """`imap`, for `async for`."""
    return _jobs.async_values(_start(func, items, workers, progress, Runner(_jobs.running_loop()), lazy=True))


def _start(
    func: Callable[[Any], Any], items: Iterable[Any], workers: int | None, progress: bool, runner: Runner, *, lazy: bool
) -> _native.Job:
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be 1 or more, not {workers}")
    if not callable(func):
        raise TypeError(f"the first argument must be the function, not a {type(func).__name__}")
    declared = declaration_of(func)
    # The engine calls a declared function itself, with no thread or task for each item.
    if declared is not None and not declared.writes_itself and is_method(declared.source) == hasattr(func, "__self__"):
        native, func = declared.native, declared.bind_without_self
    else:
        native = None
    return _native.start_map(native, func, iter(items), (workers, lazy, progress), _scope.current(), runner)
