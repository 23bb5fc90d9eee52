"""`thinkfn write FILE.py::FUNCTION`."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import sys
from pathlib import Path
from typing import Any

from .. import _native, _scope
from .._errors import ConfigError, Error
from .._function import Declared
from .._runner import INLINE
from . import module
from .author import Author

_SETTING_UP = ("configure", "register_backend")


def main(path: str, name: str, is_dry: str, backend: str, model: str) -> None:
    sys.argv = [path]
    try:
        with contextlib.closing(_native.SourceFile(path)) as file:
            declared = _declared(file.read(), Path(path).resolve(), name.replace("::", "."))
            if backend:
                # A model that was named for another back end means nothing to this one.
                declared.options["backend"], declared.options["model"] = backend, None
            if model:
                declared.options["model"] = model
            author = Author(declared.source, file.read())
            _, written = _native.start_write(declared.compile(), file, author, None, _scope.current(), INLINE).wait()
            if isinstance(written, BaseException):
                raise written
            if is_dry:
                print(file.diff(path, written), end="")
            else:
                file.replace(written)
                print(f"wrote {name} in {path}", file=sys.stderr)
    except Exception as error:
        reason = str(error) if isinstance(error, Error) else repr(error)
        sys.exit(f"error: {name} wasn't written: {_native.printable(reason)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _declared(content: bytes, path: Path, name: str) -> Declared:
    """Runs only the function's declaration, what that needs, and any lines that set thinkfn up."""
    tree = ast.parse(content, path)
    packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents))
    sys.path.insert(0, str((packages[-1] if packages else path).parent))
    calls = [node for node in tree.body if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)]
    setting_up = [node for node in calls if ast.unparse(node).split("(")[0].split(".")[-1] in _SETTING_UP]
    package = ".".join(folder.name for folder in reversed(packages))
    loaded: Any = module.execute(
        module.needed_for(tree, [module.find(tree, name)[0], *setting_up]), str(path), "_draft", package
    )
    function = functools.reduce(inspect.getattr_static, name.split("."), loaded)
    declared = getattr(inspect.unwrap(function, stop=lambda inner: hasattr(inner, "__thinkfn__")), "__thinkfn__", None)
    if not isinstance(declared, Declared):
        raise ConfigError(f"{name} isn't under @thinkfn.function")
    if declared.has_own_instructions:
        raise ConfigError("its instructions= would be lost; make them its docstring")
    return declared
