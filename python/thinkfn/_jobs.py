"""Driving the engine's jobs from blocking code and from an event loop."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ._native import Job, Mailbox

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

PENDING = object()
ENDED = object()


class _Switchboard:
    """Resumes the tasks of one event loop as their jobs make progress, with no thread for any of them."""

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.mailbox = Mailbox()
        self.waiting: dict[int, Future[None]] = {}
        loop.add_reader(self.mailbox.fileno(), self._resume)

    def _resume(self) -> None:
        for ticket in self.mailbox.collect():
            waiter = self.waiting.get(ticket)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)


_switchboards: WeakKeyDictionary[AbstractEventLoop, _Switchboard] = WeakKeyDictionary()


def running_loop() -> AbstractEventLoop:
    import asyncio  # Slow to import, and already imported by any program that gets here.

    return asyncio.get_running_loop()


async def next_value(job: Job) -> Any:
    """The job's next value, or ENDED. Cancelling the task stops the job's requests."""
    loop, ticket = running_loop(), id(job)
    board = _switchboards.get(loop) or _switchboards.setdefault(loop, _Switchboard(loop))
    try:
        while (value := job.poll(board.mailbox, ticket)) is PENDING:
            board.waiting[ticket] = waiter = loop.create_future()
            await waiter
    except BaseException:
        job.close()
        raise
    finally:
        board.waiting.pop(ticket, None)
    return value


def values(job: Job) -> Generator[Any, None, None]:
    try:
        while (value := job.wait()) is not ENDED:
            yield value
    finally:
        job.close()


async def async_values(job: Job) -> AsyncGenerator[Any, None]:
    try:
        while (value := await next_value(job)) is not ENDED:
            yield value
    finally:
        job.close()
