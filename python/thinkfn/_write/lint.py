"""What a draft may not do. The sandbox holds it only during its trial, and afterwards it is the user's own code."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from .module import bound_by

_MODULES = """
    asyncio builtins concurrent ctypes dbm ftplib http imaplib importlib logging marshal mmap multiprocessing pickle
    poplib pty runpy shelve shutil signal smtplib socket socketserver sqlite3 ssl subprocess sys telnetlib tempfile
    threading urllib webbrowser xmlrpc
"""
_ALLOWED_WITHIN = ("urllib.parse",)
_FUNCTIONS = "__builtins__ __import__ breakpoint compile eval exec exit globals input open print quit"
_OF_OS = ("path", "sep", "linesep", "extsep", "fspath")


def flaws(imports: list[ast.stmt], body: list[ast.stmt], file: ast.Module, instance: str | None) -> Iterator[str]:
    """`instance` is the name of a method's first parameter."""
    yield from (flaw for statement in imports for flaw in _of_import(statement, file))
    nodes = [node for statement in body for node in ast.walk(statement)]
    own = {name for statement in body for name in bound_by(statement)}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield "it imports inside the body; list imports apart"
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            yield "it uses `global` or `nonlocal`"
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS.split():
            yield f"it calls `{node.func.id}`, and must only compute its result"
        elif isinstance(node, ast.Name) and node.id == instance:
            yield f"it uses `{instance}`, which is no input"
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id not in own:
            name = f"{node.value.id}.{node.attr}"
            if _is_forbidden(name) and node.value.id in {
                bound for line in file.body + imports for bound in bound_by(line)
            }:
                yield f"it uses `{name}`, and must only compute its result"


def _of_import(statement: ast.stmt, file: ast.Module) -> Iterator[str]:
    if not isinstance(statement, (ast.Import, ast.ImportFrom)) or getattr(statement, "level", False):
        yield f"`{ast.unparse(statement)}` isn't an absolute import"
        return
    present = [node for node in file.body if isinstance(node, (ast.Import, ast.ImportFrom))]
    packages = {meaning.split(".")[0] for node in present for _, meaning in meanings(node)}
    taken = {name for node in file.body for name in bound_by(node)}
    known = {(name, _bound_to(name, meaning, node)) for node in present for name, meaning in meanings(node)}
    for name, meaning in meanings(statement):
        package = meaning.split(".")[0]
        if _is_forbidden(meaning) or name == "*" or package == "__future__":
            yield f"it imports `{meaning}`, and must only compute its result"
        elif package not in sys.stdlib_module_names and package not in packages:
            yield f"it imports `{package}`, which is neither in the standard library nor used by the file"
        elif name in taken and (name, _bound_to(name, meaning, statement)) not in known:
            yield f"the file has another use for the name `{name}`; import it under another"


def meanings(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted name of what is imported."""
    start = f"{'.' * statement.level}{statement.module or ''}." if isinstance(statement, ast.ImportFrom) else ""
    return ((next(bound_by(alias)), start + alias.name) for alias in statement.names)


def _bound_to(name: str, meaning: str, statement: ast.stmt) -> str:
    """`import a.b` binds `a` to the package."""
    return name if isinstance(statement, ast.Import) and meaning.split(".")[0] == name else meaning


def _is_forbidden(dotted: str) -> bool:
    first, *rest = dotted.split(".")
    if first == "os":
        return bool(rest) and rest[0] not in _OF_OS
    return first in _MODULES.split() and not dotted.startswith(_ALLOWED_WITHIN)
