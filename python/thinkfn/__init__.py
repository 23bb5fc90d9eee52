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
    AgentError,
    AuthError,
    BillingError,
    BudgetError,
    CancelledError,
    ConfigError,
    ConflictError,
    CutOffError,
    Error,
    InputError,
    InvalidReplyError,
    LimitError,
    MapError,
    NotRecordedError,
    RefusedError,
    RequestError,
    StoreError,
    ThuncDeprecationWarning,
    ThuncError,
    TransientError,
    UndecidedError,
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
    "Agent",
    "AgentConversation",
    "AgentError",
    "Answer",
    "Approval",
    "AsyncFunction",
    "AuthError",
    "BillingError",
    "BudgetError",
    "CacheGroup",
    "CancelledError",
    "ConfigError",
    "ConflictError",
    "CutOffError",
    "Document",
    "Error",
    "Field",
    "Function",
    "Image",
    "InputError",
    "InvalidReplyError",
    "LimitError",
    "MCPServer",
    "MapError",
    "NotRecordedError",
    "Partial",
    "RefusedError",
    "Rejected",
    "RequestError",
    "Run",
    "Spent",
    "StoreError",
    "TextBackend",
    "ThuncDeprecationWarning",
    "ThuncError",
    "TransientError",
    "TypedBackend",
    "UndecidedError",
    "UnsupportedTypeError",
    "Usage",
    "__version__",
    "acall",
    "agent",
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
    "prompts",
    "register_backend",
    "resolve",
    "tool",
    "unregister_backend",
]

# These take longer to import than all the rest, so they wait until they are used.
_LAZY = {
    "_agent": ("Agent", "agent"),
    "_conversation": ("AgentConversation",),
    "_tools": ("Approval", "MCPServer", "tool"),
    "runs": ("runs", "Run", "resolve"),
    "otel": ("otel",),
    "prompts": ("prompts",),
    "temporal": ("temporal",),
    "testing": ("testing",),
}

if _TYPE_CHECKING:
    from . import otel as otel
    from . import prompts
    from . import runs as runs
    from . import temporal as temporal
    from . import testing as testing
    from ._agent import Agent, agent
    from ._conversation import AgentConversation
    from ._tools import Approval, MCPServer, tool
    from .runs import Run, resolve
else:

    def __getattr__(name: str) -> object:
        for home, names in _LAZY.items():
            if name in names:
                module = __import__(f"{__name__}.{home}", fromlist=[home])
                return module if name == home else getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
