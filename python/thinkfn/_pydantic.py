"""Pydantic's models and annotations, which Pydantic itself describes and builds. Imported only when one is met."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from ._constraints import Schema, constrain, refuse_as_default
from ._errors import UnsupportedTypeError
from ._scalars import as_key


class _Generator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Schema:
        # As a JSON number it would pass through a float.
        return constrain({"type": "string", "format": "decimal"}, [schema])

    def datetime_schema(self, schema: Any) -> Schema:
        # Providers enforce "date-time" as needing an offset, which would make the model invent one.
        formats = {"aware": "date-time", "naive": "partial-date-time"}
        return {"type": "string", "format": formats.get(schema.get("tz_constraint"), "iso-date-time")}

    def time_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "iso-time"}

    def enum_schema(self, schema: Any) -> Schema:
        return {**super().enum_schema(schema), "x-names": [member.name for member in schema["members"]]}

    def default_schema(self, schema: Any) -> Schema:
        refuse_as_default(schema.get("default"))
        return super().default_schema(schema)

    def model_field_schema(self, schema: Any) -> Schema:
        alias = schema.get("validation_alias")
        if isinstance(alias, list) and not any(isinstance(path, list) and len(path) == 1 for path in alias):
            raise UnsupportedTypeError(
                f"a model can't be asked for a field at the alias path {alias}\nhint: use a plain alias"
            )
        return super().model_field_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        described, keys = super().dict_schema(schema), schema.get("keys_schema", {})
        choices = self.resolve_ref_schema(self.generate_inner(keys)).get("enum", ()) if keys else ()
        if not all(isinstance(choice, str) for choice in choices):
            raise UnsupportedTypeError(f"Pydantic can't read {choices} as the keys of a JSON object\nhint: use strings")
        # Or else "1" and "01" would be two keys here, and one there.
        return (
            {**described, "propertyNames": as_key({"type": "integer"}, None, int)[0]}
            if keys.get("type") == "int"
            else described
        )

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value


def adapt(hint: Any, prefix: str) -> tuple[Schema, dict[str, Schema], Callable[[str], object]]:
    """The schema, its definitions with `prefix` before their names, and what validates its JSON."""
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(ref_template=f"#/$defs/{prefix}{{model}}", schema_generator=_Generator)
    except pydantic.PydanticUserError as error:
        if error.code == "class-not-fully-defined":
            raise NameError(error.message) from error
        raise UnsupportedTypeError(f"Pydantic can't describe {hint!r}: {error.message}") from error
    definitions = {f"{prefix}{name}": definition for name, definition in schema.pop("$defs", {}).items()}

    def validate(text: str) -> object:
        try:
            return adapter.validate_json(text, strict=True)
        except pydantic.ValidationError as error:
            raise ValueError("; ".join(map(_problem, error.errors()))) from error

    return schema, definitions, validate


def _problem(error: Any) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"]).lstrip(".")
    return f"{path}: {error['msg']}" if path else str(error["msg"])
