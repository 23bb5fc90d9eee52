"""Trying a draft. This runs in the sandbox, in a process of its own; it exits with a message if the draft is wrong."""

from __future__ import annotations

import ast
import asyncio
import copy
import doctest
import functools
import inspect
import json
import os
import re
import sys
from types import FrameType, FunctionType
from typing import Any

from .._declaration import is_method
from .._hints import Names, compile_hint
from . import module, signature, values

_MAX_CALL_CHARACTERS = 120
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_EFFECTS = ("os.", "shutil.", "socket.", "subprocess.", "ctypes.", "sqlite3.", "webbrowser.")
_HARMLESS = ("os.listdir", "os.scandir", "socket.__new__")


def main(order: dict[str, Any]) -> None:
    try:
        _try(order)
    except Exception as error:
        # A traceback would quote lines of the file, and this goes to the model.
        sys.exit(f"{type(error).__name__}: {error}")


def _try(order: dict[str, Any]) -> None:
    tree = ast.parse(order["text"])
    holder, definition = module.find(tree, order["name"])
    examples = doctest.DocTestParser().get_examples(ast.get_docstring(definition) or "")
    in_examples = module.used_by(ast.parse("".join(example.source for example in examples)))
    loaded: Any = module.execute(
        module.needed_for(tree, [holder], in_examples), order["file"], "_draft", order["package"]
    )
    function = inspect.unwrap(functools.reduce(inspect.getattr_static, order["name"].split("."), loaded))
    # An import that the body doesn't use will be in the file all the same.
    exec("\n".join(order["imports"]), {})
    names, calls = vars(loaded), signature.calls_of(function)
    returns = compile_hint(function.__annotations__.get("return", str), lambda: Names(names, {}))
    if order["cases"] is None:
        return

    effects = _note_effects()
    settled, failures = _run_examples(function, examples, names)
    doctests: dict[str, str] = {}
    for written, answer in order["cases"]:
        arguments = signature.with_defaults(function, calls.load(f"[{written}]")[0])
        positional, named = signature.as_written(function, arguments)
        call, expected = f"{function.__name__}({values.arguments_of(positional, named, names)})", returns.load(answer)
        try:
            result = _call(function, *copy.deepcopy((positional, named)))
        except Exception as error:
            failures.append(f"{call} raised {type(error).__name__}: {error}")
            continue
        # Where the author has given an example, the model's answer doesn't count.
        if any(values.is_same(arguments, given) for given in settled):
            continue
        if not values.is_same(result, expected):
            failures.append(f"{call} gave {result!r}, and should give {expected!r}")
        elif (
            not is_method(function) and not inspect.iscoroutinefunction(function) and len(call) <= _MAX_CALL_CHARACTERS
        ):
            doctests |= _doctest(call, result, names)
    if problems := [f"it must only compute its result, but did {effect}" for effect in effects[:1]] + failures:
        sys.exit("\n".join(problems))
    with open("doctests.json", "w") as file:
        json.dump([line for source, output in doctests.items() for line in (f">>> {source}", output)], file)


def _note_effects() -> list[str]:
    """The sandbox stops these. This is for a draft that would carry on as if it hadn't, and so pass."""
    effects: list[str] = []

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if (event == "open" and arguments[2] & _WRITING) or (event.startswith(_EFFECTS) and event not in _HARMLESS):
            effects.append(f"{event} {arguments[:1]}")

    sys.addaudithook(audit)
    return effects


def _run_examples(
    function: FunctionType, examples: list[doctest.Example], names: dict[str, Any]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The arguments that the docstring's examples called it with, and what is wrong with its results."""
    settled, report = [], list[str]()

    def note_call(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code is function.__code__:
            settled.append(copy.deepcopy(signature.with_defaults(function, frame.f_locals)))

    sys.setprofile(note_call)
    doctest.DocTestRunner().run(
        doctest.DocTest(examples, names, function.__name__, None, None, None), out=report.append
    )
    sys.setprofile(None)
    said = (re.sub(r"(?s).*?Failed example|Traceback.*\n(?=    \w)", "", failure) for failure in report)
    return settled, [f"an example in the docstring fails: {' '.join(failure.split()[1:])}" for failure in said]


def _call(function: FunctionType, positional: list[Any], named: dict[str, Any]) -> Any:
    result = function(*[None] * is_method(function), *positional, **named)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _doctest(call: str, result: Any, names: dict[str, Any]) -> dict[str, str]:
    """One that passes in this module, or else none."""
    source, output = call, repr(result)
    if not values.prints_steadily(result) or not output.isprintable():
        source, output = f"{call} {'is' if result is None else '=='} {values.source_of(result, names)}", "True"
    try:
        return {source: output} if repr(eval(source, names)) == output else {}
    except Exception:
        return {}
