"""A type hint as JSON Schema, with the callables that turn its checked JSON into objects.

Nothing here imports `dataclasses`, `datetime` and the like: a program that uses such a type has imported it already.
"""

from __future__ import annotations

import collections.abc as abc
import enum
import functools
import sys
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from . import _fields, _scalars
from ._constraints import Schema, constrain, refuse_as_default
from ._errors import UnsupportedTypeError
from ._native import ReturnType

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_SETS: dict[type, type] = {set: set, abc.Set: set, abc.MutableSet: set, frozenset: frozenset}
_MAPS = (dict, abc.Mapping, abc.MutableMapping)
_QUALIFIERS = ("Final", "Required", "NotRequired", "ReadOnly")
_MAX_REMEMBERED = 1024

_compiled: dict[object, ReturnType] = {}


class Names(NamedTuple):
    """What the names in a hint that is written as a string, and its type variables, refer to."""

    module: dict[str, Any]
    local: Mapping[str, Any]
    bound: Mapping[object, tuple[Any, Names]] = {}

    def resolve(self, hint: Any) -> Any:
        while isinstance(hint, (str, typing.ForwardRef)):
            hint = eval(hint if isinstance(hint, str) else hint.__forward_arg__, self.module, self.local)
        return type(None) if hint is None else hint


def compile_hint(hint: Any, names: Callable[[], Names]) -> ReturnType:
    """Raises NameError if the hint names something that isn't defined yet."""
    if isinstance(hint, str):
        hint = names().resolve(hint)
    try:
        key = _key(hint)
        compiled = _compiled.get(key)
    except TypeError:
        return _compile(hint, names())
    if compiled is None:
        if len(_compiled) >= _MAX_REMEMBERED:
            _compiled.clear()
        compiled = _compiled[key] = _compile(hint, names())
    return compiled


def _key(hint: Any) -> object:
    """Tells apart hints that are equal but for their order, in which a model is told them. Raises TypeError for a hint
    with a name in quotes, which may mean something else to the next caller.
    """
    if isinstance(hint, (str, typing.ForwardRef)):
        raise TypeError(hint)
    parts = () if type(hint) is type else getattr(hint, "__args__", ())
    return (hint, *map(repr if parts and getattr(hint, "__origin__", None) is Literal else _key, parts))


def compile_parameters(function: Any, parameters: list[_fields.RecordField]) -> ReturnType:
    """A tool's parameters, as a type whose values are dicts of keyword arguments."""
    return _compiling(
        function, lambda compiler: {**compiler.fields(function.__name__, parameters), "additionalProperties": False}
    )


def compile_calls(function: Any, parameters: list[_fields.RecordField]) -> ReturnType:
    """The same, for a list of calls."""
    return _compiling(
        function, lambda compiler: {"type": "array", "items": compiler.fields(function.__name__, parameters)}
    )


def _compile(hint: Any, names: Names) -> ReturnType:
    return _compiling(hint, lambda compiler: compiler.schema(hint, names))


def _compiling(hint: Any, write: Callable[[_Compiler], Schema]) -> ReturnType:
    compiler = _Compiler()
    try:
        schema = write(compiler)
    except RecursionError:
        raise UnsupportedTypeError(f"{hint!r} is nested without end") from None
    except UnsupportedTypeError as error:
        problem, newline, hint_line = str(error).partition("\n")
        place = f" (in {' -> '.join(compiler.path)})" if compiler.path else ""
        raise UnsupportedTypeError(f"{problem}{place}{newline}{hint_line}") from None
    return ReturnType(hint, {**schema, "$defs": compiler.definitions}, compiler.builders)


class _Compiler:
    def __init__(self) -> None:
        self.builders: list[tuple[Callable[..., object], str]] = []
        self.definitions: dict[str, Schema] = {}
        self.defined: list[tuple[object, str]] = []
        # The fields that lead to the hint being compiled; left as it is by an error.
        self.path: list[str] = []

    def schema(self, hint: Any, names: Names) -> Schema:
        hint = names.resolve(hint)
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if hint is Any or hint is object:
            return {}
        if isinstance(hint, TypeVar):
            return self.schema(*names.bound.get(hint, (hint.__bound__ or Any, names)))
        if _is_for_pydantic(origin, arguments):
            return self._pydantic(hint)
        if origin is Annotated:
            return constrain(self.schema(arguments[0], names), arguments[1:])
        if origin is typing.Union or origin is types.UnionType:
            return {"anyOf": [self.schema(arm, names) for arm in arguments]}
        if origin is Literal:
            return self._choice(arguments)
        if getattr(origin, "_name", None) in _QUALIFIERS and arguments:
            return self.schema(arguments[0], names)
        if hasattr(hint, "__supertype__"):
            return self.schema(hint.__supertype__, names)
        if type(origin).__name__ == "TypeAliasType":
            return self._defined(origin, arguments, names, lambda inside: self.schema(origin.__value__, inside))
        if isinstance(origin, type):
            return self._class(origin, hint, names)
        raise _unsupported(hint)

    def _class(self, kind: type, hint: Any, names: Names) -> Schema:
        arguments = get_args(hint)
        if kind in _PLAIN:
            return {"type": _PLAIN[kind]}
        if issubclass(kind, enum.Enum) and not issubclass(kind, enum.Flag):
            return {**self._choice(tuple(kind)), **_description(kind)}
        if scalar := _scalars.from_string(kind):
            return self._built(*scalar)
        if _fields.is_record(kind):
            return self._defined(kind, arguments, names, lambda inside: self._record(kind, inside))
        if kind is tuple and hasattr(hint, "__args__") and ... not in arguments:
            positions = [self.schema(item, names) for item in arguments if item != ()]
            return self._built({"type": "array", "prefixItems": positions}, tuple)
        first = arguments[0] if arguments else Any
        if kind in _MAPS and not arguments:
            return {"type": "object"}
        if kind in _MAPS:
            return self._map(names.resolve(first), self.schema(arguments[1], names), names)
        if kind not in (*_LISTS, *_SETS, tuple):
            raise _unsupported(hint)
        items: Schema = {"type": "array", "items": self.schema(first, names)} if arguments else {"type": "array"}
        if kind in _SETS:
            if getattr(get_origin(item := names.resolve(first)) or item, "__hash__", True) is None:
                raise UnsupportedTypeError(f"{item!r} isn't hashable, so it can't be in a set\nhint: use a list")
            return self._built({**items, "uniqueItems": True}, _SETS[kind])
        return self._built(items, tuple) if kind is tuple else items

    def _built(self, schema: Schema, builder: Callable[..., object] | None, style: str = "value") -> Schema:
        if builder is None:
            return schema
        self.builders.append((builder, style))
        return {**schema, "x-mark": len(self.builders) - 1}

    def _choice(self, options: tuple[Any, ...]) -> Schema:
        values = [option.value if isinstance(option, enum.Enum) else option for option in options]
        if not values or any(type(value) not in _PLAIN for value in values):
            raise UnsupportedTypeError(f"a choice must be among strings, numbers, booleans and None, not {values!r}")
        if not any(isinstance(option, enum.Enum) for option in options):
            return {"enum": values}
        # True == 1, so a value's type is part of its key.
        by_value = {(type(value), value): option for value, option in zip(values, options, strict=True)}
        schema = {"enum": values, "x-names": [getattr(option, "name", None) for option in options]}
        return self._built(schema, lambda value: by_value[type(value), value])

    def _map(self, key: Any, value: Schema, names: Names) -> Schema:
        keys = self.schema(key, names)
        mark = keys.pop("x-mark", None)
        schema, build_key = _scalars.as_key(keys, None if mark is None else self.builders[mark][0], key)
        mapping = {"type": "object", "propertyNames": schema, "additionalProperties": value}
        return self._built(mapping, build_key and functools.partial(_scalars.with_keys, build_key))

    def _record(self, kind: type, names: Names) -> Schema:
        fields = self.fields(kind.__name__, _fields.fields_of(kind, names))
        schema = {"type": "object", "title": kind.__name__, **_description(kind), **fields}
        return self._built(schema, None if issubclass(kind, dict) else kind, "fields")

    def fields(self, owner: str, fields: Iterable[_fields.RecordField]) -> Schema:
        properties, required = {}, []
        for field in fields:
            self.path.append(f"{owner}.{field.name}")
            properties[field.name] = constrain(self.schema(field.hint, field.names), field.metadata)
            refuse_as_default(field.default)
            self.path.pop()
            default = field.default.value if isinstance(field.default, enum.Enum) else field.default
            if field.required:
                required.append(field.name)
            elif type(default) in _PLAIN and default == default not in (float("inf"), float("-inf")):
                properties[field.name]["default"] = default
        return {"type": "object", "properties": properties, "required": required}

    def _defined(
        self, kind: Any, arguments: tuple[Any, ...], names: Names, define: Callable[[Names], Schema]
    ) -> Schema:
        """A reference to a class or an alias, which may refer to itself."""
        given = [
            names.bound.get(argument, (argument, names)) if isinstance(argument, TypeVar) else (argument, names)
            for argument in arguments
        ]
        identity = (kind, [hint for hint, _ in given])
        name = next((name for known, name in self.defined if known == identity), None)
        if name is None:
            name = str(len(self.defined))
            self.defined.append((identity, name))
            bound = dict(zip(getattr(kind, "__parameters__", ()), given, strict=False))
            module = getattr(sys.modules.get(kind.__module__), "__dict__", names.module)
            own = {
                kind.__name__: kind,
                **{variable.__name__: variable for variable in getattr(kind, "__type_params__", ())},
            }
            self.definitions[name] = define(Names(module, {**names.local, **own}, bound))
        return {"$ref": f"#/$defs/{name}"}

    def _pydantic(self, hint: Any) -> Schema:
        from ._pydantic import adapt

        schema, definitions, validate = adapt(hint, prefix=f"{len(self.builders)}-")
        self.definitions.update(definitions)
        return self._built(schema, validate, "json")


def _is_for_pydantic(origin: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether the hint has rules that only Pydantic can apply."""
    if "pydantic" not in sys.modules:
        return False
    parts = arguments[1:] if origin is Annotated else (origin,)
    return any(
        hasattr(part, "__pydantic_validator__")
        or hasattr(part, "__get_pydantic_core_schema__")
        or type(part).__module__.startswith("pydantic.")
        for part in parts
    )


def _description(kind: type) -> Schema:
    written = vars(kind).get("__doc__") or ""
    # Dataclasses, named tuples and old enums make up a docstring when they have none.
    is_made_up = written.startswith(f"{kind.__name__}(") or written == "An enumeration."
    return {"description": " ".join(written.split())} if written and not is_made_up else {}


def _unsupported(hint: Any) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"a model can't be asked for {hint!r}\n"
        "hint: use scalars, Literal, Enum (not Flag), list, set, tuple, dict, dataclasses, TypedDict, NamedTuple "
        "or Pydantic models"
    )
