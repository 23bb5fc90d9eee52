"""Help for testing programs that use thinkfn."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from . import _native

__all__ = ["isolated"]

_PREFIXES = ("THINKFN_", "THUNC_")


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Afterwards, undo whatever the block did to the settings, the back ends and thinkfn's environment variables."""
    client = _native.SavedClient()
    variables = {name: value for name, value in os.environ.items() if name.startswith(_PREFIXES)}
    try:
        yield
    finally:
        client.restore()
        for name in [name for name in os.environ if name.startswith(_PREFIXES)]:
            del os.environ[name]
        os.environ.update(variables)
