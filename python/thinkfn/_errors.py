"""Exceptions. Their details are plain attributes, so that they survive pickling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._records import Rejected, Usage

if TYPE_CHECKING:
    from .runs import Run


class Error(RuntimeError):
    """The base of thinkfn's exceptions."""

    hint: str | None = None
    """What to do next; the message ends with it too."""
    status: int | None = None
    """The HTTP status, when a provider sent one."""
    rejected: tuple[Rejected, ...] = ()
    """Each reply that didn't become a value, oldest first."""
    usage: Usage = Usage()
    """What was spent before the failure."""


class ConfigError(Error, ValueError):
    """A setting is missing or wrong."""


class UnsupportedTypeError(Error):
    """The return type can't be asked for or checked."""


class InputError(Error):
    """An input can't be sent."""


class AuthError(Error):
    """The provider doesn't accept the key or login."""


class BillingError(Error):
    """The account has no credit left, or has reached a limit that waiting briefly won't lift."""


class RequestError(Error):
    """The provider refused this request, and would refuse it again."""


class TransientError(Error):
    """The provider was overloaded, unreachable or silent. Raised by a back end of your own, it is retried."""


class RefusedError(Error):
    """The model declined to answer."""


class CutOffError(Error):
    """The reply stopped at the token limit."""


class InvalidReplyError(Error):
    """No reply fitted the type and its checks."""


class BudgetError(Error):
    """A budget has been spent, or can't be kept because a price is unknown."""


class StoreError(Error):
    """The store can't be used, so a durable job's answers would be lost."""


class NotRecordedError(Error):
    """Recordings are being replayed, and have no valid answer for this call."""


class CancelledError(Error):
    """The call was stopped, or never started, because the map that it belongs to had stopped."""


class UndecidedError(Error):
    """An action may or may not have happened before a crash, and a person must say which, with `thinkfn.resolve`."""


class LimitError(Error):
    """An agent used up its steps or its time."""


class ConflictError(Error):
    """A file isn't as a run left it, so changing it would lose someone's work."""


class AgentError(Error):
    """A run started, and ended with no value. It is also an instance of the error that says why, such as LimitError."""

    run: Run[None]
    """What the run had done."""

    def __init__(self, message: str, run: Run[None] | None = None) -> None:
        super().__init__(message)
        if run is not None:
            self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return agent_error, (type(self).__bases__[-1], *self.args), vars(self)


def agent_error(cause: type[Error], *arguments: Any) -> AgentError:
    if cause is not Error and cause not in _agent_errors:
        _agent_errors[cause] = type("AgentError", (AgentError, cause), {"__module__": "thinkfn"})
    return _agent_errors.get(cause, AgentError)(*arguments)


_agent_errors: dict[type[Error], type[AgentError]] = {}


class MapError(Error):
    """Some of a map's items failed."""

    results: list[Any]
    """Each item's value, by position; None for an item that failed."""
    errors: dict[int, Exception]
    """The exception of each item that failed, by position."""


class ThuncDeprecationWarning(DeprecationWarning):
    """Never raised; programs written for thunc name it in their warning filters."""


ThuncError = Error

# Tracebacks and pickles name them as programs do.
for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = "thinkfn"
