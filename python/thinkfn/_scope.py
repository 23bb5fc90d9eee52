"""Blocks that apply to every call made within them: budgets and durable jobs."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

from ._native import Budget, Scope, hold_stores_closed
from ._records import Usage

P = ParamSpec("P")
T = TypeVar("T")

CURRENT: ContextVar[Scope] = ContextVar("thinkfn_scope")

# A thread that the program starts inherits no context. It gets the main thread's blocks, so that its calls aren't
# silently left out of the budget or the journal.
_of_main_thread = Scope()

if hasattr(os, "register_at_fork"):
    _release = functools.partial(hold_stores_closed, False)
    os.register_at_fork(
        before=functools.partial(hold_stores_closed, True), after_in_parent=_release, after_in_child=_release
    )


def current() -> Scope:
    return CURRENT.get(_of_main_thread)


@contextlib.contextmanager
def _entered(scope: Scope) -> Iterator[None]:
    global _of_main_thread
    token, outer, is_main = CURRENT.set(scope), _of_main_thread, _is_main_program()
    if is_main:
        _of_main_thread = scope
    try:
        yield
    finally:
        CURRENT.reset(token)
        if is_main:
            _of_main_thread = outer


def _is_main_program() -> bool:
    """Not a task or another thread, which may be one of many that each have blocks of their own."""
    threading, asyncio = sys.modules.get("threading"), sys.modules.get("asyncio")
    on_main_thread = threading is None or threading.current_thread() is threading.main_thread()
    return on_main_thread and (asyncio is None or asyncio._get_running_loop() is None)


class Block(Generic[T]):
    """For a `with` statement. Dropped unused, it warns, since the program goes on with no limit or no record."""

    def __init__(self, name: str, manager: contextlib.AbstractContextManager[T]) -> None:
        self._name, self._manager, self._was_entered = name, manager, False

    def __enter__(self) -> T:
        self._was_entered = True
        return self._manager.__enter__()

    def __exit__(self, *raised: Any) -> None:
        self._manager.__exit__(*raised)

    def __del__(self) -> None:
        if not self._was_entered:
            warnings.warn(f"this did nothing; write `with thinkfn.{self._name}(...):`", RuntimeWarning, stacklevel=2)


def _block(generator: Callable[P, Iterator[T]]) -> Callable[P, Block[T]]:
    manager = contextlib.contextmanager(generator)

    @functools.wraps(generator)
    def block(*args: P.args, **kwargs: P.kwargs) -> Block[T]:
        return Block(generator.__name__, manager(*args, **kwargs))

    return block


@_block
def durable(name: str, *, fresh: bool = False) -> Iterator[None]:
    """Record each answer in the store, so that when the block is run again it asks only for those it doesn't have.

    `fresh` first forgets what was recorded under this name.
    """
    with _entered(current().durable(name, fresh)):
        yield


class Spent:
    """What the calls in a `budget` block have used so far."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    @property
    def usage(self) -> Usage:
        return self._budget.spent()

    @property
    def usd(self) -> float | None:
        """None if any reply's price is unknown."""
        return self.usage.usd

    @property
    def tokens(self) -> int:
        usage = self.usage
        return usage.input_tokens + usage.output_tokens

    def __repr__(self) -> str:
        return f"Spent({self.usage!r})"


@_block
def budget(*, usd: float | None = None, tokens: int | None = None) -> Iterator[Spent]:
    """Count what the block's calls use, and raise BudgetError in place of any new request once a limit is reached."""
    if isinstance(usd, str) or isinstance(tokens, str):
        raise TypeError("a budget is a number, as in budget(usd=5)")
    if not all(limit is None or limit >= 0 for limit in (usd, tokens)):
        raise ValueError("a budget can't be negative")
    counter = Budget(usd, None if tokens is None else int(tokens))
    with _entered(current().with_budget(counter)):
        yield Spent(counter)
