"""Running the program's own code for the engine: its back ends, and the functions that it gives to `map`."""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from . import _scope
from ._errors import CancelledError
from ._native import Promise

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import ThreadPoolExecutor

_CO_COROUTINE = 0x80
_UNLIMITED_THREADS = 1 << 20


class Runner:
    """Where a job's Python work goes: blocking code to a thread, unless `inline`, and coroutines to `loop`."""

    __slots__ = ("inline", "loop")

    def __init__(self, loop: AbstractEventLoop | None = None, *, inline: bool = False) -> None:
        self.loop = loop
        self.inline = inline

    def start(self, work: Callable[..., Any], arguments: tuple[Any, ...], promise: Promise) -> None:
        context = contextvars.copy_context()
        if self.inline or is_async(work):
            context.run(self._run, work, arguments, promise)
        else:
            _threads().submit(context.run, self._run, work, arguments, promise)

    def _run(self, work: Callable[..., Any], arguments: tuple[Any, ...], promise: Promise) -> None:
        _scope.CURRENT.set(promise.scope)
        try:
            result = work(*arguments)
            if hasattr(result, "__await__"):
                import asyncio

                task = asyncio.run_coroutine_threadsafe(_settle(result, promise), self.loop or _background_loop())
                promise.on_abandon(task.cancel)
            else:
                promise.resolve(result)
        except BaseException as error:
            promise.fail(error)


INLINE = Runner(inline=True)
THREADED = Runner()


def is_async(function: object) -> bool:
    """Like `inspect.iscoroutinefunction`, whose import takes longer than all of thinkfn's."""
    function = getattr(function, "func", function)
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & _CO_COROUTINE)


async def _settle(work: Awaitable[Any], promise: Promise) -> None:
    import asyncio

    try:
        promise.resolve(await work)
    except asyncio.CancelledError:
        promise.fail(CancelledError("the task was cancelled"))
        raise
    except BaseException as error:
        promise.fail(error)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    # The map decides how many run at once, and a thread is only made when none is idle.
    return ThreadPoolExecutor(_UNLIMITED_THREADS, thread_name_prefix="thinkfn")


@functools.cache
def _background_loop() -> AbstractEventLoop:
    import asyncio
    import threading

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="thinkfn-loop", daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.cache_clear)
    os.register_at_fork(after_in_child=_background_loop.cache_clear)
