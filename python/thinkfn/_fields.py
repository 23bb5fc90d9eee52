"""The fields of dataclasses, TypedDicts and NamedTuples."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args, get_origin

if TYPE_CHECKING:
    from ._hints import Names

_NO_DEFAULT = object()


class RecordField(NamedTuple):
    name: str
    hint: Any
    names: Names
    required: bool
    default: object = _NO_DEFAULT
    metadata: tuple[object, ...] = ()


def is_record(kind: type) -> bool:
    return any(hasattr(kind, sign) for sign in ("__dataclass_fields__", "__required_keys__", "_field_defaults"))


def fields_of(kind: Any, names: Names) -> Iterator[RecordField]:
    if hasattr(kind, "__dataclass_fields__"):
        yield from _dataclass_fields(kind, names)
    elif hasattr(kind, "__required_keys__"):
        yield from _typed_dict_fields(kind, names)
    else:
        for name in kind._fields:
            owner, inside = _declarer(kind, name, names)
            hint = getattr(owner, "__annotations__", {}).get(name, Any)
            yield RecordField(name, hint, inside, name not in kind._field_defaults, kind._field_defaults.get(name))


def _dataclass_fields(kind: Any, names: Names) -> Iterator[RecordField]:
    import dataclasses

    stored = {field.name for field in dataclasses.fields(kind)}
    for name, field in kind.__dataclass_fields__.items():
        if not field.init or (name not in stored and "InitVar" not in str(field.type)):
            continue
        _, inside = _declarer(kind, name, names)
        hint = inside.resolve(field.type)
        required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        hint = hint.type if isinstance(hint, dataclasses.InitVar) else hint
        yield RecordField(name, hint, inside, required, field.default, (field.metadata,))


def _typed_dict_fields(kind: Any, names: Names) -> Iterator[RecordField]:
    for name, written in kind.__annotations__.items():
        inside = _in_module(getattr(written, "__forward_module__", None), names)
        part = hint = inside.resolve(written)
        # A hint that is written as a string hides these from the class itself.
        qualifiers = set()
        while (qualifier := getattr(get_origin(part), "_name", None)) or get_origin(part) is Annotated:
            qualifiers.add(qualifier)
            part = get_args(part)[0]
        required = "Required" in qualifiers or (name in kind.__required_keys__ and "NotRequired" not in qualifiers)
        yield RecordField(name, hint, inside, required)


def _declarer(kind: Any, name: str, names: Names) -> tuple[Any, Names]:
    """The class that declares the field, and the names as that class sees them."""
    owner = next((base for base in kind.__mro__ if name in getattr(base, "__annotations__", ())), kind)
    bound = _as_seen_by(owner, kind, names).bound
    nested = {name: value for name, value in vars(owner).items() if isinstance(value, type) and name[:1].isupper()}
    local = {**names.local, **nested} if nested else names.local
    return owner, _in_module(owner.__module__, names)._replace(local=local, bound=bound)


def _as_seen_by(owner: Any, kind: Any, names: Names) -> Names:
    """Follows the bases from `kind` to `owner`, binding each one's type variables, as `class Page(Box[int])` does."""
    for base in () if kind is owner else vars(kind).get("__orig_bases__", kind.__bases__):
        parent = get_origin(base) or base
        if owner in getattr(parent, "__mro__", ()):
            given = zip(getattr(parent, "__parameters__", ()), get_args(base), strict=False)
            return _as_seen_by(
                owner, parent, names._replace(bound={variable: (hint, names) for variable, hint in given})
            )
    return names


def _in_module(module: str | None, names: Names) -> Names:
    return names._replace(module=vars(sys.modules[module])) if module in sys.modules and module else names
