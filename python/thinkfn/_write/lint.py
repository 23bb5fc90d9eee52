"""What a draft may not do. The sandbox holds it only during its trial, and afterwards it is the user's own code."""

from __future__ import annotations

import ast
import builtins
import copy
import sys
from collections.abc import Iterator

from .module import Def, bound_by, is_definition, used_by

_FORBIDDEN = """
    asyncio builtins codecs.open concurrent ctypes dbm fileinput ftplib glob http imaplib importlib io.FileIO io.open
    logging marshal mmap multiprocessing os pickle poplib pty runpy shelve shutil signal smtplib socket socketserver
    sqlite3 ssl subprocess sys telnetlib tempfile threading urllib webbrowser xmlrpc
"""
_ALLOWED_WITHIN = "os.extsep os.fspath os.linesep os.path os.sep sys.float_info sys.maxsize urllib.parse"
_BUILT_INS = "__builtins__ __import__ breakpoint compile eval exec exit globals input open print quit"
_OF_PATHS = """
    chmod hardlink_to iterdir mkdir open read_bytes read_text rename rglob rmdir symlink_to touch unlink write_bytes
    write_text
"""


def flaws(
    imports: list[ast.stmt], body: list[ast.stmt], file: ast.Module, function: Def, instance: str | None
) -> Iterator[str]:
    """`instance` is the name of a method's first parameter."""
    yield from (flaw for statement in imports for flaw in _of_import(statement, file))
    drafted = copy.copy(function)
    drafted.body, drafted.decorator_list = body or [ast.Pass()], []
    used, imported = used_by(drafted), {name: meaning for name, _, meaning in _imported([*file.body, *imports])}
    yield from _of_names(used - used_by(function), file, {name for line in imports for name in bound_by(line)})
    for node in (node for statement in body for node in ast.walk(statement)):
        first, dot, rest = (
            ast.unparse(node).partition(".") if isinstance(node, (ast.Name, ast.Attribute)) else ("",) * 3
        )
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield "it imports inside the body; list imports apart"
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            yield "it uses `global` or `nonlocal`"
        elif isinstance(node, ast.Name) and node.id == instance:
            yield f"it uses `{instance}`, which is no input"
        elif isinstance(node, ast.Call) and (method := getattr(node.func, "attr", "")) in _OF_PATHS.split():
            yield f"it uses `{method}`, and must only compute its result"
        elif first in used and (
            _is_forbidden(imported[first] + dot + rest) if first in imported else first in _BUILT_INS.split()
        ):
            yield f"it uses `{first}{dot}{rest}`, and must only compute its result"


def lacking(imports: list[ast.stmt], above: list[ast.stmt]) -> list[str]:
    """The imports that bring something new to the statements that come before the function."""
    present = set(_imported([line for line in above if isinstance(line, (ast.Import, ast.ImportFrom))]))
    return list(dict.fromkeys(ast.unparse(line) for line in imports if not set(_imported([line])) <= present))


def _of_names(names: set[str], file: ast.Module, own_imports: set[str]) -> Iterator[str]:
    """The trial runs only some branches of the draft, and none of a script's own work."""
    for name in sorted(names - own_imports - {"__file__", "__name__"}):
        definers = [statement for statement in file.body if name in bound_by(statement)]
        if not all(is_definition(statement, may_call=False) for statement in definers):
            yield f"the file gives `{name}` a value of its own as it runs, so it can't be used"
        elif not definers and not hasattr(builtins, name):
            yield f"`{name}` isn't defined; list its import"


def _of_import(statement: ast.stmt, file: ast.Module) -> Iterator[str]:
    if not isinstance(statement, (ast.Import, ast.ImportFrom)) or getattr(statement, "level", False):
        yield f"`{ast.unparse(statement)}` isn't an absolute import"
        return
    present = list(_imported(file.body))
    taken = {name for node in file.body for name in bound_by(node)}
    for name, source, meaning in _imported([statement]):
        package = source.split(".")[0]
        if _is_forbidden(source) or name == "*" or package == "__future__":
            yield f"it imports `{source}`, and must only compute its result"
        elif package not in sys.stdlib_module_names and all(package != other.split(".")[0] for _, other, _ in present):
            yield f"it imports `{package}`, which is neither in the standard library nor used by the file"
        elif name in taken and (name, meaning) not in {(own, own_meaning) for own, _, own_meaning in present}:
            yield f"the file has another use for the name `{name}`; import it under another"


def _imported(statements: list[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    """Each name that is imported, what is loaded for it, and what it stands for: `import a.b` is `a`, `a.b` and `a`."""
    for node in statements:
        if isinstance(node, (ast.If, ast.Try)):
            yield from _imported(node.body)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            start = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                name = next(bound_by(alias))
                yield name, start + alias.name, start + alias.name if start or alias.asname else name


def _is_forbidden(dotted: str) -> bool:
    def is_within(listed: str) -> bool:
        return any(f"{dotted}.".startswith(f"{name}.") for name in listed.split())

    leads_to_what_is_allowed = any(name.startswith(f"{dotted}.") for name in _ALLOWED_WITHIN.split())
    return is_within(_FORBIDDEN) and not is_within(_ALLOWED_WITHIN) and not leads_to_what_is_allowed
