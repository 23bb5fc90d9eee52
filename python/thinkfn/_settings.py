"""Settings, for the process and for one function or call."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from . import _native

if TYPE_CHECKING:
    from datetime import timedelta

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Options(TypedDict, total=False):
    """What a function or a call can choose for itself. None leaves the choice to `configure`."""

    backend: str | None
    model: str | Sequence[str] | None
    system: str | None
    effort: Effort | None
    temperature: float | None
    max_tokens: int | None
    timeout: float | None
    retries: int | None
    transport_retries: int | None
    native_schema: bool | None
    cache: bool | None
    cache_ttl: float | timedelta | None


def check_options(caller: str, options: Mapping[str, object]) -> None:
    for name in options:
        if name not in Options.__optional_keys__:
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")


def configure(
    backend: str | None = None,
    *,
    api_key: str | None = None,
    base_url: str | None = None,
    model: str | Sequence[str] | None = None,
    system: str | None = None,
    effort: Effort | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    transport_retries: int | None = None,
    native_schema: bool | None = None,
    keep_warm: float | timedelta | None = None,
    trace: str | os.PathLike[str] | None = None,
    redact_trace: bool | None = None,
    cache: bool | None = None,
    cache_ttl: float | timedelta | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    agents_dir: str | os.PathLike[str] | None = None,
    recordings: str | os.PathLike[str] | None = None,
    record: bool | Literal["missing"] | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
) -> None:
    """Set the defaults for the whole process. They win over the environment; None leaves a setting as it is.

    Changing from one back end to another drops the key, address and model that were set for the first.
    """
    _native.configure(dict(locals()))
