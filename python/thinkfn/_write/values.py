"""Comparing values, and writing them as doctests."""

from __future__ import annotations

import dataclasses
import enum
import math
import os
from typing import Any


def is_same(result: Any, expected: Any) -> bool:
    """Equal, and of the same types throughout, but for rounding and for an integer that stands for a float."""
    if type(expected) is float and type(result) in (int, float):
        return math.isclose(result, expected, rel_tol=1e-9, abs_tol=1e-9)
    if isinstance(expected, dict) and isinstance(result, dict):
        return result.keys() == expected.keys() and all(is_same(result[key], expected[key]) for key in expected)
    if type(result) is not type(expected):
        return False
    if isinstance(expected, (list, tuple)):
        return len(result) == len(expected) and all(map(is_same, result, expected))
    fields = _fields_of(expected)
    return bool(result == expected) if fields is None else is_same(_fields_of(result), fields)


def source_of(value: Any, names: dict[str, Any]) -> str:
    """An expression for the value, in a module that has these names. Only evaluating it tells whether it works."""
    kind = type(value)

    def each(items: Any) -> str:
        return ", ".join(source_of(item, names) for item in items)

    if isinstance(value, enum.Enum):
        return f"{kind.__qualname__}.{value.name}"
    if (fields := _fields_of(value)) is not None:
        return f"{kind.__qualname__}({arguments_of([], fields, names)})"
    if kind is dict:
        return (
            "{" + ", ".join(f"{source_of(key, names)}: {source_of(item, names)}" for key, item in value.items()) + "}"
        )
    if kind in (list, tuple):
        return f"[{each(value)}]" if kind is list else f"({each(value)}{',' * (len(value) == 1)})"
    if kind is set and value:
        return "{" + each(sorted(value, key=repr)) + "}"
    if isinstance(value, os.PathLike):
        return f"Path({os.fspath(value)!r})"
    return repr(value).removeprefix(f"{kind.__module__}." if names.get(kind.__name__) is kind else "")


def arguments_of(positional: list[Any], named: dict[str, Any], names: dict[str, Any]) -> str:
    keywords = (f"{name}={source_of(value, names)}" for name, value in named.items())
    return ", ".join([*(source_of(value, names) for value in positional), *keywords])


def prints_steadily(value: Any) -> bool:
    """Whether its repr is the same in every process. A set's order isn't."""
    if isinstance(value, (set, frozenset)):
        return False
    inner = value if isinstance(value, dict) else _fields_of(value)
    parts = inner.values() if inner is not None else value if isinstance(value, (list, tuple)) else ()
    return (
        value is not None
        and " at 0x" not in repr(value)
        and all(part is None or prints_steadily(part) for part in parts)
    )


def _fields_of(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    names = getattr(type(value), "model_fields", None) or getattr(value, "_fields", None)
    return None if names is None else {name: getattr(value, name) for name in names}
