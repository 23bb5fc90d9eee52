"""Descriptions and bounds from `Annotated` and from dataclass fields, as JSON Schema keywords."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._errors import UnsupportedTypeError

if TYPE_CHECKING:
    from decimal import Decimal

Schema = dict[str, Any]

_ON_NUMBERS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
_KEYWORDS = {
    "integer": _ON_NUMBERS,
    "number": _ON_NUMBERS,
    "decimal": _ON_NUMBERS,
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}
_NAMES = ("description", *_ON_NUMBERS, "min_length", "max_length", "pattern")


class Field:
    """A description and bounds, for `Annotated[int, Field("Stars given.", ge=1, le=5)]`.

    The model is told all of them, and the bounds are checked.
    """

    def __init__(
        self,
        description: str | None = None,
        *,
        ge: float | Decimal | None = None,
        gt: float | Decimal | None = None,
        le: float | Decimal | None = None,
        lt: float | Decimal | None = None,
        multiple_of: float | Decimal | None = None,
        min_length: int | None = None,
        max_length: int | None = None,
        pattern: str | None = None,
    ) -> None:
        given = locals()
        vars(self).update((name, given[name]) for name in _NAMES if given[name] is not None)

    def __get_pydantic_json_schema__(self, core_schema: object, handler: Any) -> Schema:
        return constrain(handler(core_schema), [self])

    def __repr__(self) -> str:
        return f"Field({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def refuse_as_default(default: object) -> None:
    """Nothing would check it there, and it would come back as the field's value."""
    if isinstance(default, Field) or type(default).__name__ == "FieldInfo":
        raise UnsupportedTypeError("a Field can't be a default here\nhint: write `name: Annotated[type, Field(...)]`")


def constrain(schema: Schema, metadata: Iterable[object]) -> Schema:
    """The schema with everything that the metadata asks for."""
    for item in metadata:
        for name, value in _constraints(item):
            if name == "description":
                schema = {**schema, name: " ".join(filter(None, [value, schema.get(name)]))}
            else:
                schema = _bounded(schema, name, value)
    return schema


def _constraints(item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(item, str):
        yield "description", item
    elif isinstance(item, re.Pattern):
        flags = "".join(
            letter for letter, flag in zip("imsx", (re.I, re.M, re.S, re.X), strict=True) if item.flags & flag
        )
        yield "pattern", f"(?{flags}){item.pattern}" if flags else item.pattern
    elif isinstance(item, Mapping):
        yield from ((name, item[name]) for name in _NAMES if name in item)
    elif isinstance(getattr(item, "documentation", None), str):
        yield "description", item.documentation
    else:
        # Our own Field, annotated_types and msgspec all use these names.
        found = [(name, getattr(item, name)) for name in _NAMES if getattr(item, name, None) is not None]
        if not found and type(item).__module__ == "annotated_types" and type(item).__name__ != "Unit":
            raise UnsupportedTypeError(f"{item!r} can't be checked\nhint: check it with ensure=")
        yield from found


def _bounded(schema: Schema, name: str, value: Any) -> Schema:
    if "anyOf" in schema:
        return {
            **schema,
            "anyOf": [arm if arm.get("type") == "null" else _bounded(arm, name, value) for arm in schema["anyOf"]],
        }
    keyword = _KEYWORDS.get(str(schema.get("format", schema.get("type"))), {}).get(name)
    if keyword is None:
        raise UnsupportedTypeError(f"{name}={value!r} can't be checked on this type\nhint: check it with ensure=")
    if name != "pattern":
        value = exact_number(value)
    # A second bound of the same kind must not replace the first.
    return {**schema, "allOf": [*schema.get("allOf", ()), {keyword: value}]}


def exact_number(bound: Any) -> int | float:
    """A Decimal bound as a JSON number, whose text is what the engine compares."""
    number = int(bound) if bound == int(bound) else float(bound)
    if not isinstance(bound, (int, float)) and type(bound)(repr(number)) != bound:
        raise UnsupportedTypeError(f"the bound {bound} has too many digits\nhint: check it with ensure=")
    return number
