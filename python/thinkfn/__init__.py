"""Call a language model like a typed function.

@thinkfn.function(ensure=lambda n: 1 <= n <= 5)
def urgency(ticket: str) -> int:
    "Score how soon this ticket needs an answer: 1 is next week, 5 is now."
"""

from ._backends import TextBackend, TypedBackend, register_backend, unregister_backend
from ._call import acall, call
from ._constraints import Field
from ._errors import (
    AuthError,
    BillingError,
    CancelledError,
    ConfigError,
    CutOffError,
    Error,
    InputError,
    InvalidReplyError,
    MapError,
    RefusedError,
    RequestError,
    ThuncDeprecationWarning,
    ThuncError,
    TransientError,
    UnsupportedTypeError,
)
from ._function import AsyncFunction, Function, function
from ._map import aimap, amap, imap, map
from ._native import VERSION as _VERSION
from ._records import Answer, Rejected, Usage
from ._settings import configure

__version__ = _VERSION

__all__ = [
    "Answer",
    "AsyncFunction",
    "AuthError",
    "BillingError",
    "CancelledError",
    "ConfigError",
    "CutOffError",
    "Error",
    "Field",
    "Function",
    "InputError",
    "InvalidReplyError",
    "MapError",
    "RefusedError",
    "Rejected",
    "RequestError",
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
    "call",
    "configure",
    "function",
    "imap",
    "map",
    "register_backend",
    "unregister_backend",
]
