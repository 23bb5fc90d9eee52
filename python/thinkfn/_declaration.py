"""What a `def` declares: its instructions, its parameters, and that it has no body of its own.

This reads code objects, so it works where there is no source, as in a REPL, and without importing `inspect`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

_CO_VARARGS, _CO_VARKEYWORDS = 0x04, 0x08
_CO_GENERATORS = 0x20 | 0x200

Binder = Callable[..., dict[str, Any]]


def unwrap(function: Any) -> FunctionType:
    """The `def` under any other decorators."""
    if isinstance(function, (staticmethod, classmethod)):
        raise TypeError(f"put @{type(function).__name__} above @thinkfn.function, not below it")
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    if not isinstance(function, FunctionType):
        raise TypeError(f"@thinkfn.function goes on a def, not on {function!r}; pass options by name")
    return function


def instructions_of(function: FunctionType, given: str | None) -> str:
    code, name = function.__code__, function.__qualname__
    if code.co_flags & _CO_GENERATORS:
        raise TypeError(f"{name} is a generator, but a model gives one answer; return a list")
    is_empty = (
        set(code.co_code[::2]) <= _empty_opcodes()
        and set(code.co_names) <= {"NotImplementedError"}
        and all(
            constant is None or (at == 0 and isinstance(constant, str)) for at, constant in enumerate(code.co_consts)
        )
    )
    if not is_empty:
        raise TypeError(f"{name} has a body, which would never run; leave only its docstring and `...`")
    instructions = _dedent(function.__doc__ or "") if given is None else given
    if not instructions.strip():
        raise TypeError(f"{name} doesn't say what to do; give it a docstring, or instructions=")
    return instructions


@functools.cache
def _empty_opcodes() -> frozenset[int]:
    """The instructions that this version of Python compiles the allowed bodies to."""
    bodies = ("'text'\n ...\n pass", "raise NotImplementedError", "raise NotImplementedError()")
    module = compile("\n".join(f"{kind} f():\n {body}" for kind in ("def", "async def") for body in bodies), "", "exec")
    return frozenset(opcode for code in module.co_consts for opcode in getattr(code, "co_code", b"")[::2])


def _dedent(docstring: str) -> str:
    first, *rest = docstring.expandtabs().split("\n")
    margin = min((len(line) - len(line.lstrip()) for line in rest if line.strip()), default=0)
    return "\n".join([first, *(line[margin:] for line in rest)]).strip()


def is_method(function: FunctionType) -> bool:
    return function.__code__.co_argcount > 0 and function.__code__.co_varnames[0] in ("self", "cls")


def binder(function: FunctionType, *, takes_self: bool) -> Binder:
    """A function with the same parameters, which returns them by name.

    It is compiled, as a dataclass's `__init__` is, so that Python itself binds the arguments and words the errors.
    """
    code = function.__code__
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keyword_only = [next(names) for _ in range(code.co_kwonlyargcount)]
    more = [next(names)] if code.co_flags & _CO_VARARGS else []
    more_keywords = [next(names)] if code.co_flags & _CO_VARKEYWORDS else []
    inputs = [*positional[is_method(function) :], *more, *keyword_only, *more_keywords]

    skipped = int(is_method(function) and not takes_self)
    only_positional, either = (
        positional[skipped : code.co_posonlyargcount],
        positional[max(skipped, code.co_posonlyargcount) :],
    )
    parameters = [
        *only_positional,
        *(["/"] if only_positional else []),
        *either,
        *(["*" + "".join(more)] if more or keyword_only else []),
        *keyword_only,
        *(f"**{name}" for name in more_keywords),
    ]
    bind: FunctionType = eval(
        f"lambda {', '.join(parameters)}: {{{', '.join(f'{name!r}: {name}' for name in inputs)}}}", {}
    )
    bind.__defaults__, bind.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    bind.__qualname__ = function.__qualname__
    return bind
