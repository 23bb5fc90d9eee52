"""Types that travel as strings: dates, decimals, identifiers, and the keys of a dict."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from ._constraints import Schema
from ._errors import UnsupportedTypeError

Build = Callable[[Any], object]

_FORMATS = {
    "datetime.date": "date",
    "datetime.datetime": "iso-date-time",
    "datetime.time": "iso-time",
    "decimal.Decimal": "decimal",
    "uuid.UUID": "uuid",
}
_NUMBER_KEYS: dict[str, tuple[str, Build]] = {
    "integer": ("^-?(0|[1-9][0-9]*)$", int),
    "number": ("^-?(0|[1-9][0-9]{0,99})([.][0-9]+)?$", float),
}


def from_string(kind: Any) -> tuple[Schema, Build] | None:
    """The schema of a class that is made from a string, and what makes it."""
    if issubclass(kind, os.PathLike) and kind.__module__.startswith("pathlib"):
        return {"type": "string", "format": "path", "minLength": 1}, kind
    name = _FORMATS.get(f"{kind.__module__}.{kind.__name__}")
    if name is None:
        return None
    build = functools.partial(_from_iso, kind) if name.startswith("iso-") else getattr(kind, "fromisoformat", kind)
    return {"type": "string", "format": name}, build


def _from_iso(kind: Any, text: str) -> object:
    # Python 3.10 reads neither "Z" nor a fraction that isn't three or six digits long.
    text = re.sub(r"\.\d+", lambda fraction: fraction[0].ljust(7, "0"), text).replace("Z", "+00:00")
    return kind.fromisoformat(text)


def as_key(schema: Schema, build: Build | None, hint: Any) -> tuple[Schema, Build | None]:
    """The schema that a key of this type has as a string, and what turns that string into the key."""
    if schema.get("type") in _NUMBER_KEYS and "allOf" not in schema:
        pattern, parse = _NUMBER_KEYS[schema["type"]]
        return {"pattern": pattern}, parse
    if schema.get("type") == "boolean":
        schema = {"enum": [True, False]}
    if "enum" in schema:
        spelled = {str(value).lower() if isinstance(value, bool) else str(value): value for value in schema["enum"]}
        return {**schema, "enum": list(spelled)}, lambda key: build(spelled[key]) if build else spelled[key]
    if schema.get("type") == "string" or not schema:
        return schema, build
    raise UnsupportedTypeError(f"{hint!r} can't be the key of a JSON object\nhint: use a list of records")


def with_keys(build_key: Build, mapping: dict[str, object]) -> dict[object, object]:
    built = {build_key(key): value for key, value in mapping.items()}
    if len(built) < len(mapping):
        raise ValueError("two of the keys are the same value, written in different ways")
    return built
