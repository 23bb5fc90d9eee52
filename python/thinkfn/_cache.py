"""Looking at the cache, and clearing it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native

if TYPE_CHECKING:
    from datetime import datetime, timedelta


class CacheGroup(NamedTuple):
    """The answers that are kept for one function; `function` is None for calls with no name."""

    function: str | None
    module: str | None
    entries: int
    size: int
    newest: datetime
    readable: bool = True


def cache_info() -> list[CacheGroup]:
    """What the cache holds: named functions in order, then calls with no name."""
    from datetime import datetime

    groups = _native.cache_groups(None, 0, False)
    return [CacheGroup(*group[:-1], datetime.fromtimestamp(group[-1]).astimezone()) for group in groups]


def clear_cache(
    function: Callable[..., Any] | str | None = None, *, older_than: float | timedelta | None = None
) -> int:
    """Remove cached answers, and return how many: all, or those of a function, or those of at least this age."""
    if function is not None and not isinstance(function, str):
        declared = getattr(function, "__thinkfn__", None)
        if declared is None:
            raise TypeError(f"{function!r} is not a @thinkfn.function; pass one, or a name")
        function = f"{declared.source.__module__}.{declared.source.__qualname__}"
    seconds = older_than if isinstance(older_than, (int, float)) else older_than.total_seconds() if older_than else 0
    if function == "" or not seconds >= 0:
        raise ValueError("the function's name can't be empty, nor the age negative")
    return sum(entries for _, _, entries, _, _ in _native.cache_groups(function, seconds, True))
