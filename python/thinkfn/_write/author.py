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
        self.examples = len(doctest.DocTestParser().get_examples(function.__doc__ or ""))
        self.draft: tuple[list[str], str] = ([], "")

    def note(self, text: str) -> None:
        print(f"thinkfn: {text}", file=sys.stderr)

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return signature.with_defaults(self.function, arguments)

    def stage(self, imports: list[str], body: str, cases: list[tuple[str, str]], folder: Path) -> list[str] | str:
        """The command that tries the draft."""
        tree, body = self.splicer.tree, textwrap.dedent(body.replace("\r\n", "\n")).strip("\n").rstrip()
        try:
            statements = [statement for line in imports for statement in ast.parse(line.strip()).body]
            instance = self.function.__code__.co_varnames[0] if is_method(self.function) else None
            if flaws := list(lint.flaws(statements, ast.parse(body).body, tree, instance)):
                return "\n".join(flaws)
            self.draft = (_lacking(statements, tree), body)
            text = self.splicer.spliced(*self.draft, [])
            compile(text.encode(self.encoding), "the draft", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return f"it can't be compiled: {error}"
        names = self.function.__globals__
        order = {"text": text, "name": self.function.__qualname__, "file": names["__file__"], "cases": cases}
        order |= {"package": names.get("__package__"), "path": [os.path.abspath(path) for path in sys.path]}
        (folder / "doctests.json").unlink(missing_ok=True)
        (folder / "order.json").unlink(missing_ok=True)
        (folder / "order.json").write_text(json.dumps(order))
        return [sys.executable, "-B", "-I", "-c", _START]

    def finish(self, folder: Path) -> bytes | str:
        """The file, with the draft that has just passed."""
        if not (folder / "doctests.json").is_file():
            return "it ended the process"
        text = self.splicer.spliced(*self.draft, json.loads((folder / "doctests.json").read_text()))
        return text.encode(self.encoding, "backslashreplace")

    def _declaration(self) -> str:
        """The signature, and the imports and types that it leads to. Constants may be secrets, so none is followed."""
        function, body = copy.copy(self.splicer.function), self.splicer.tree.body
        function.body, function.decorator_list = [ast.Expr(ast.Constant(...))], []
        waiting, needed = list(module.hinted_by(function)), set()
        for name in waiting:
            for statement in (node for node in body if node not in needed and name in module.bound_by(node)):
                if isinstance(statement, ast.ClassDef) and statement is not self.splicer.holder:
                    headers = [*statement.bases, *statement.decorator_list]
                    waiting += [
                        *module.hinted_by(statement),
                        *(name for part in headers for name in module.names_in(part)),
                    ]
                elif isinstance(getattr(statement, "value", None), (ast.Subscript, ast.BinOp, ast.Name)):
                    waiting += module.names_in(statement)
                elif not isinstance(statement, (ast.Import, ast.ImportFrom)):
                    continue
                needed.add(statement)
        return "\n\n".join(map(ast.unparse, [*(statement for statement in body if statement in needed), function]))


def _lacking(imports: list[ast.stmt], tree: ast.Module) -> list[str]:
    """The imports that bring something new to the file."""

    def brought(statement: ast.stmt) -> set[tuple[str, str]]:
        return set(lint.meanings(statement)) if isinstance(statement, (ast.Import, ast.ImportFrom)) else set()

    present = set().union(*map(brought, tree.body))
    return list(dict.fromkeys(ast.unparse(statement) for statement in imports if not brought(statement) <= present))
