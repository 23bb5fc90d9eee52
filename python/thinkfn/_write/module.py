"""A source file as a tree: finding a function in it, and the little of the rest that the function needs."""

from __future__ import annotations

import ast
import contextlib
import copy
import io
import symtable
import sys
import tokenize
import types
from collections.abc import Iterable, Iterator

from .._errors import ConfigError

Def = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAKE_VALUES = """
    Decimal Enum Fraction NewType TypeVar TypedDict compile date dict frozenset getLogger list maketrans namedtuple
    range set split timedelta tuple
"""


def decode(content: bytes) -> tuple[str, str]:
    """The text, with its line ends as they are, and its encoding."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    return content.decode(encoding), encoding


def find(tree: ast.Module, name: str) -> tuple[ast.stmt, Def]:
    """The function of this dotted name, and the statement at the top level that holds it."""
    chain: list[ast.stmt] = []
    body = tree.body
    for part in name.split("."):
        found = [node for node in body if isinstance(node, _DEFINITIONS) and node.name == part]
        if not found or (chain and not isinstance(chain[-1], ast.ClassDef)):
            raise ConfigError(f"{name} isn't defined at the top level of its file, or of a class there")
        chain.append(found[-1])
        body = found[-1].body
    if not isinstance(chain[-1], Def):
        raise ConfigError(f"{name} is a class")
    return chain[0], chain[-1]


def bound_by(statement: ast.AST) -> Iterator[str]:
    """The names that a statement gives a meaning in its own scope."""
    if isinstance(statement, _DEFINITIONS):
        yield statement.name
    elif isinstance(statement, ast.alias):
        yield statement.asname or statement.name.split(".")[0]
    elif isinstance(statement, ast.Name) and isinstance(statement.ctx, ast.Store):
        yield statement.id
    elif not isinstance(statement, (ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(statement):
            yield from bound_by(child)


def used_by(statement: ast.AST) -> set[str]:
    """The names of the module that a statement refers to, even in a hint that is in quotes."""

    def within(scope: symtable.SymbolTable) -> Iterator[str]:
        is_function = isinstance(scope, symtable.Function)
        symbols = (symbol for symbol in scope.get_symbols() if symbol.is_referenced())
        yield from (symbol.get_name() for symbol in symbols if not is_function or symbol.is_global())
        for inner in scope.get_children():
            yield from within(inner)

    return {*within(symtable.symtable(ast.unparse(statement), "", "exec")), *hinted_by(statement)}


def hinted_by(statement: ast.AST) -> Iterator[str]:
    """The names in a statement's type hints."""
    for node in ast.walk(statement):
        for hint in filter(None, [getattr(node, "annotation", None), getattr(node, "returns", None)]):
            yield from names_in(hint)


def names_in(hint: ast.AST) -> Iterator[str]:
    kind = ast.unparse(hint.value).split(".")[-1] if isinstance(hint, ast.Subscript) else ""
    if isinstance(hint, ast.Name):
        yield hint.id
    elif isinstance(hint, ast.Constant) and isinstance(hint.value, str):
        with contextlib.suppress(SyntaxError, ValueError):
            yield from names_in(ast.parse(hint.value, mode="eval"))
    elif isinstance(hint, ast.Subscript) and kind in ("Literal", "Annotated"):
        # Their strings aren't names.
        parts = list(getattr(hint.slice, "elts", [hint.slice]))
        typed = parts[:1] if kind == "Annotated" else [part for part in parts if isinstance(part, ast.Attribute)]
        yield from (name for part in [hint.value, *typed] for name in names_in(part))
    else:
        yield from (name for child in ast.iter_child_nodes(hint) for name in names_in(child))


def without_bodies(statement: ast.stmt) -> ast.stmt:
    """A copy that has only what is evaluated as it is defined."""
    bare = copy.deepcopy(statement)
    for node in ast.walk(bare):
        if isinstance(node, Def):
            node.body = [ast.Expr(ast.Constant(...))]
        elif isinstance(node, ast.Lambda):
            node.body = ast.Constant(...)
    return bare


def is_definition(statement: ast.stmt, *, may_call: bool) -> bool:
    """Whether it only gives a name a meaning. Unless it `may_call`, it must do so with no call that might do work."""
    if isinstance(statement, (ast.If, ast.Try)):
        handlers = [line for handler in getattr(statement, "handlers", []) for line in handler.body]
        is_main = isinstance(statement, ast.If) and "__name__" in used_by(statement.test)
        inner = [*statement.body, *statement.orelse, *handlers, *getattr(statement, "finalbody", [])]
        return not is_main and all(is_definition(line, may_call=may_call) for line in inner)
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        called = (ast.unparse(node.func).split(".")[-1] for node in ast.walk(statement) if isinstance(node, ast.Call))
        return may_call or set(called) <= set(_MAKE_VALUES.split())
    return isinstance(
        statement, (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Pass, getattr(ast, "TypeAlias", ast.Pass))
    )


def needed_for(tree: ast.Module, wanted: Iterable[ast.stmt], names: Iterable[str] = ()) -> list[ast.stmt]:
    """Those statements, and the definitions of what they use. A script's own work is left out, and so isn't done."""
    definers: dict[str, list[ast.stmt]] = {}
    for statement in tree.body:
        for name in bound_by(statement):
            definers.setdefault(name, []).append(statement)

    def defining(names: Iterable[str], *, may_call: bool) -> list[ast.stmt]:
        return [node for name in names for node in definers.get(name, []) if is_definition(node, may_call=may_call)]

    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    waiting, kept = [*wanted, *futures, *defining(["*", *names], may_call=False)], set()
    while waiting:
        if (statement := waiting.pop()) not in kept:
            kept.add(statement)
            if not isinstance(statement, (ast.Import, ast.ImportFrom)):
                waiting += defining(used_by(without_bodies(statement)), may_call=True)
                waiting += defining(used_by(statement), may_call=False)
    return [statement for statement in tree.body if statement in kept]


def execute(statements: list[ast.stmt], path: str, name: str, package: str | None) -> types.ModuleType:
    """A module of only these statements."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__, module.__package__ = path, package
    exec(compile(ast.Module(statements, []), path, "exec", dont_inherit=True), vars(module))
    return module
