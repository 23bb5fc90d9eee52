"""What the engine asks of Python as it writes a function. A method that returns a string says what is wrong."""

from __future__ import annotations

import ast
import copy
import doctest
import json
import os
import sys
import textwrap
from pathlib import Path
from types import FunctionType
from typing import Any

from .._declaration import is_method
from .._errors import ConfigError
from . import lint, module, signature
from .splice import Splicer

_START = (
    "import json, sys; order = json.load(open('order.json')); sys.path[:] = order['path']; "
    "from thinkfn._write.trial import main; main(order)"
)


class Author:
    rules = (
        f"The language is Python {sys.version_info.major}.{sys.version_info.minor}. Use only the standard library, and "
        "what the declaration has. For an input that has no answer, raise ValueError."
    )

    def __init__(self, function: FunctionType, content: bytes) -> None:
        self.function = function
        text, self.encoding = module.decode(content)
        self.splicer = Splicer(text, function.__qualname__)
        self.calls = signature.calls_of(function)
        self.declaration = self._declaration()
        try:
            examples = doctest.DocTestParser().get_examples(function.__doc__ or "")
        except ValueError as error:
            raise ConfigError(f"an example in its docstring can't be read: {error}") from None
        calls = (example for example in examples if f"{function.__name__}(" in example.source)
        self.examples = sum(not example.options.get(doctest.SKIP) for example in calls)
        self.draft: tuple[list[str], str] = ([], "")

    def note(self, text: str) -> None:
        print(f"thinkfn: {text}", file=sys.stderr)

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return signature.with_defaults(self.function, arguments)

    def rehearse(self, folder: Path) -> list[str]:
        """The command that only loads the function, to see that a trial could."""
        return self._command(self.splicer.spliced([], "pass", []), None, folder)

    def stage(self, imports: list[str], body: str, cases: list[tuple[str, str]], folder: Path) -> list[str] | str:
        """The command that tries the draft."""
        tree, body = self.splicer.tree, textwrap.dedent(body.replace("\r\n", "\n")).strip("\n").rstrip()
        try:
            statements = [statement for line in imports for statement in ast.parse(line.strip()).body]
            instance = self.function.__code__.co_varnames[0] if is_method(self.function) else None
            if flaws := dict.fromkeys(
                lint.flaws(statements, ast.parse(body).body, tree, self.splicer.function, instance)
            ):
                return "\n".join(flaws)
            self.draft = (lint.lacking(statements, tree.body[: tree.body.index(self.splicer.holder)]), body)
            text = self.splicer.spliced(*self.draft, [])
            compile(text.encode(self.encoding), "the draft", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return f"it can't be compiled: {error}"
        return self._command(text, cases, folder)

    def finish(self, folder: Path) -> bytes | str:
        """The file, with the draft that has just passed."""
        if not (folder / "doctests.json").is_file():
            return "it ended the process"
        text = self.splicer.spliced(*self.draft, json.loads((folder / "doctests.json").read_text()))
        return text.encode(self.encoding, "backslashreplace")

    def _command(self, text: str, cases: list[tuple[str, str]] | None, folder: Path) -> list[str]:
        names = self.function.__globals__
        order = {"text": text, "name": self.function.__qualname__, "file": names["__file__"], "cases": cases}
        order |= {"package": names.get("__package__"), "path": [os.path.abspath(path) for path in sys.path]}
        order |= {"imports": self.draft[0]}
        (folder / "doctests.json").unlink(missing_ok=True)
        (folder / "order.json").unlink(missing_ok=True)
        (folder / "order.json").write_text(json.dumps(order))
        return [sys.executable, "-B", "-I", "-c", _START]

    def _declaration(self) -> str:
        """The signature, and the imports and types that it leads to. Constants may be secrets, so none is followed."""
        function, shown = copy.copy(self.splicer.function), dict[ast.stmt, ast.stmt]()
        function.body, function.decorator_list = [ast.Expr(ast.Constant(...))], []
        waiting = list(module.hinted_by(function))
        for name in waiting:
            for statement in self.splicer.tree.body:
                if statement in shown or statement is self.splicer.holder or name not in module.bound_by(statement):
                    continue
                if isinstance(statement, ast.ClassDef):
                    shown[statement] = outline = _outline(statement)
                    waiting += module.hinted_by(outline)
                    waiting += (
                        name for part in [*outline.bases, *outline.decorator_list] for name in module.names_in(part)
                    )
                elif isinstance(statement, (ast.Import, ast.ImportFrom)):
                    shown[statement] = statement
                elif isinstance(alias := getattr(statement, "value", None), (ast.Subscript, ast.BinOp, ast.Name)):
                    shown[statement] = statement
                    waiting += module.names_in(alias)
        return "\n\n".join(
            map(ast.unparse, [*(shown[line] for line in self.splicer.tree.body if line in shown), function])
        )


def _outline(definition: ast.ClassDef) -> ast.ClassDef:
    """A class's docstring, fields and members, without its methods and constants."""
    is_enum, outline = "Enum" in " ".join(map(ast.unparse, definition.bases)), copy.copy(definition)
    fields = [
        line for line in definition.body if isinstance(line, (ast.Expr, ast.Assign if is_enum else ast.AnnAssign))
    ]
    outline.body = [line for line in fields if "ClassVar" not in module.hinted_by(line)] or [ast.Pass()]
    return outline
