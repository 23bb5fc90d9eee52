"""Which scope the running code is in."""

from contextvars import ContextVar

from ._native import Scope

CURRENT: ContextVar[Scope] = ContextVar("thinkfn_scope")
_OUTERMOST = Scope()


def current() -> Scope:
    return CURRENT.get(_OUTERMOST)
