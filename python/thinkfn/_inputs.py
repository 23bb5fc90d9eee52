"""Objects that aren't JSON, as the engine should send them."""

import enum
import os
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any


def reduce(value: Any) -> tuple[object, bool]:
    """One step towards built-in types, and whether the result is a dict whose order is part of its meaning."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, True
    if hasattr(kind, "model_dump"):
        return value.model_dump(by_alias=True), True
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}, True
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True)), True
    if isinstance(value, Mapping):
        return dict(value), isinstance(value, OrderedDict)
    return _reduce_unnamed(value), False


def _reduce_unnamed(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (bytes, bytearray, memoryview)):
        raise ValueError("bytes mean nothing to a model; decode them")
    if isinstance(value, Iterator):
        raise ValueError("an iterator or open file can be read only once; pass a list or its text")
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Set):
        return set(value)
    if isinstance(value, (Sequence, ValuesView)):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # Tables and arrays print only their corners.
    for method in ("to_dict", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    text = str(value)
    if " at 0x" in text and text == repr(value):
        raise ValueError(
            f"a {type(value).__name__} has no text but its address; make it a dataclass, or give it __str__"
        )
    return text
