"""Objects that aren't JSON, as the engine should send them."""

import contextlib
import enum
import os
from collections import OrderedDict, UserString
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from types import FunctionType
from typing import Any, get_args

from ._errors import InputError
from ._hints import Names
from ._native import Attachment


class Document(Attachment):
    """A PDF, as an input: `Document("scan.pdf")`, or `Document(content, name="scan.pdf")`. It may be an image too."""


class Image(Attachment):
    """A PNG, JPEG, GIF or WebP image, as an input: `Image("photo.jpg")`, or `Image(content)`."""


def refusing_paths(
    bind: Callable[..., dict[str, Any]], function: FunctionType, names: Names, *, opens_files: bool
) -> Callable[..., dict[str, Any]]:
    """`bind`, refusing a path where a Document, an Image or text is declared: the model would see only a name."""
    hints = function.__annotations__.items()
    wanted = {name: kind for name, hint in hints if name != "return" and (kind := _only_attachment(hint, names))}
    texts = [] if opens_files else [name for name, hint in hints if name != "return" and (hint is str or hint == "str")]

    def checked(*args: Any, **kwargs: Any) -> dict[str, Any]:
        inputs = bind(*args, **kwargs)
        for name, kind in wanted.items():
            given = inputs[name] if isinstance(inputs[name], (list, tuple)) else [inputs[name]]
            if any(isinstance(item, (str, os.PathLike)) for item in given):
                raise InputError(f"the input `{name}` is a file's name, not the file\nhint: pass thinkfn.{kind}(path)")
        for name in texts:
            if type(inputs[name]) is not str and isinstance(inputs[name], os.PathLike):
                raise InputError(
                    f"the input `{name}` is a path, not the file's text\n"
                    "hint: pass path.read_text(), or str(path) if the model should see only the name"
                )
        return inputs

    return checked if wanted or texts else bind


def _only_attachment(hint: Any, names: Names) -> str | None:
    """The name of the class, if `hint` holds a Document or an Image and nothing else."""
    # A name may be imported only for type checkers.
    with contextlib.suppress(Exception):
        hint = names.resolve(hint)
    if isinstance(hint, type) and not get_args(hint):
        return hint.__name__ if hint in (Document, Image) else None
    kinds = [_only_attachment(part, names) for part in get_args(hint) if part not in (type(None), ...)]
    return kinds[0] if kinds and all(kinds) else None


def reduce(value: Any) -> tuple[object, bool]:
    """One step towards built-in types, and whether the result is a dict whose order is part of its meaning."""
    kind = type(value)
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, True
    if hasattr(kind, "model_dump"):
        dumped = value.model_dump(by_alias=True)
        return dumped, type(dumped) is dict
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
        raise ValueError(
            "bytes mean nothing to a model; decode them, or wrap them in thinkfn.Image or thinkfn.Document"
        )
    if isinstance(value, Iterator):
        raise ValueError("an iterator or open file can be read only once; pass a list or its text")
    if isinstance(value, (str, UserString)):
        return str.__str__(value) if isinstance(value, str) else str(value)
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


def as_recorded(value: Any) -> object:
    """An input as it counts in a recording's name. The rules are part of thunc's file format, and can't change."""
    import dataclasses
    import json

    if isinstance(value, enum.Enum):
        return as_recorded(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return {str(key): as_recorded(item) for key, item in value.items()}
    if hasattr(type(value), "__dataclass_fields__"):
        return as_recorded({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if not isinstance(value, (list, tuple, set, frozenset)):
        return str(value)
    items = [as_recorded(item) for item in value]
    return items if isinstance(value, (list, tuple)) else sorted(items, key=json.JSONEncoder(sort_keys=True).encode)
