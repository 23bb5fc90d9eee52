"""A function's parameters, as a type that test calls can be asked for in."""

from __future__ import annotations

import inspect
from types import FunctionType
from typing import Any

from .._declaration import is_method
from .._errors import ConfigError
from .._fields import RecordField
from .._hints import Names, compile_calls
from .._native import ReturnType


def parameters_of(function: FunctionType) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())[is_method(function) :]


def calls_of(function: FunctionType) -> ReturnType:
    """A list of dicts of arguments. A default may be a secret, so the type doesn't give it."""
    names, fields = Names(function.__globals__, {}), []
    for parameter in parameters_of(function):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise ConfigError(f"test calls can't be made for {parameter}")
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        fields.append(RecordField(parameter.name, hint, names, parameter.default is parameter.empty))
    return compile_calls(function, fields)


def with_defaults(function: FunctionType, arguments: dict[str, Any]) -> dict[str, Any]:
    return {parameter.name: arguments.get(parameter.name, parameter.default) for parameter in parameters_of(function)}


def as_written(function: FunctionType, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments as a person would pass them: by position where that is plain, and none that is its default."""
    positional, named = [], {}
    for parameter in parameters_of(function):
        value = arguments.get(parameter.name, parameter.default)
        is_plain = parameter.kind == parameter.POSITIONAL_OR_KEYWORD and parameter.default is parameter.empty
        if is_plain or parameter.kind == parameter.POSITIONAL_ONLY:
            positional.append(value)
        elif type(value) is not type(parameter.default) or value != parameter.default:
            named[parameter.name] = value
    return positional, named
