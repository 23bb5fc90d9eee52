"""Call a language model like a typed function.

@thinkfn.function(ensure=lambda n: 1 <= n <= 5)
def urgency(ticket: str) -> int:
    "Score how soon this ticket needs an answer: 1 is next week, 5 is now."
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._backends import TextBackend, TypedBackend, register_backend, unregister_backend
from ._cache import CacheGroup, cache_info, clear_cache
from ._call import acall, call
from ._constraints import Field
from ._errors import (
    AuthError,
    BillingError,
    BudgetError,
    CancelledError,
    ConfigError,
    CutOffError,
    Error,
    InputError,
    InvalidReplyError,
    MapError,
    NotRecordedError,
    RefusedError,
    RequestError,
    StoreError,
    ThuncDeprecationWarning,
    ThuncError,
    TransientError,
    UnsupportedTypeError,
)
from ._function import AsyncFunction, Function, function
from ._inputs import Document, Image
from ._map import aimap, amap, imap, map
from ._native import VERSION as _VERSION
from ._records import Answer, Partial, Rejected, Usage
from ._scope import Spent, budget, durable
from ._settings import configure

__version__ = _VERSION

__all__ = [
    "Answer",
    "AsyncFunction",
    "AuthError",
    "BillingError",
    "BudgetError",
    "CacheGroup",
    "CancelledError",
    "ConfigError",
    "CutOffError",
    "Document",
    "Error",
    "Field",
    "Function",
    "Image",
    "InputError",
    "InvalidReplyError",
    "MapError",
    "NotRecordedError",
    "Partial",
    "RefusedError",
    "Rejected",
    "RequestError",
    "Spent",
    "StoreError",
    "TextBackend",
    "ThuncDeprecationWarning",
    "ThuncError",
    "TransientError",
    "TypedBackend",
    "UnsupportedTypeError",
    "Usage",
    "__version__",
    "acall",
    "aimap",
    "amap",
    "budget",
    "cache_info",
    "call",
    "clear_cache",
    "configure",
    "durable",
    "function",
    "imap",
    "map",
    "register_backend",
    "unregister_backend",
]

if _TYPE_CHECKING:
    from . import testing as testing
else:

    def __getattr__(name: str) -> object:
        """Lets `thinkfn.testing` be used without importing it, while sparing other programs the time that takes."""
        if name == "testing":
            return __import__(f"{__name__}.testing", fromlist=["testing"])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
