"""`write=True`: the first call writes the function, and the new code serves it and all later ones."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .. import _jobs, _native, _scope
from .._errors import ConfigError, ConflictError, Error, RefusedError
from .._runner import INLINE, Runner

if TYPE_CHECKING:
    from .._function import Declared

_Stamp = tuple[int, int] | None

# For each file that we have edited, what each earlier state of it has become.
_edits: dict[tuple[str, _Stamp], _Stamp] = {}


class Writer:
    def __init__(self, declared: Declared) -> None:
        self.declared, self.path = declared, os.path.abspath(declared.source.__code__.co_filename)
        self.stamp = _stamp(self.path)
        self.has_tried = False
        self.code: Callable[..., Any] | None = None

    def call(self, by_model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._writing(INLINE, args, kwargs) as job:
            if job:
                value = self._take(job[1], *job[0].wait())
                return self.code(*args, **kwargs) if self.code else value
        return (self.code or by_model)(*args, **kwargs)

    async def call_async(self, by_model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._writing(Runner(_jobs.running_loop()), args, kwargs) as job:
            if job:
                value = self._take(job[1], *await _jobs.next_value(job[0]))
                return await self.code(*args, **kwargs) if self.code else value
        return await (self.code or by_model)(*args, **kwargs)

    @contextlib.contextmanager
    def _writing(
        self, runner: Runner, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[_native.Job, _native.SourceFile] | None]:
        """The job that writes it, unless that has been tried, is refused, or is being done by someone else."""
        with contextlib.ExitStack() as stack:
            job = None
            if not self.has_tried:
                inputs = self.declared.bind(*args, **kwargs)
                try:
                    file = stack.enter_context(contextlib.closing(self._open()))
                    job = (self._start(file, inputs, runner), file)
                except ConflictError:
                    pass
                except (Error, NameError) as refusal:
                    self._warn(refusal)
            yield job

    def _open(self) -> _native.SourceFile:
        if self.stamp is None:
            raise ConfigError("it has no source file")
        if "<locals>" in self.declared.source.__qualname__:
            raise ConfigError("it is defined inside another function")
        return _native.SourceFile(self.path)

    def _start(self, file: _native.SourceFile, inputs: dict[str, Any], runner: Runner) -> _native.Job:
        from .author import Author

        if self.has_tried:
            raise ConflictError("another thread has just tried")
        while (self.path, self.stamp) in _edits:
            self.stamp = _edits[self.path, self.stamp]
        if _stamp(self.path) != self.stamp:
            raise ConfigError("its file has changed since it was imported")
        author = Author(self.declared.source, file.read())
        return _native.start_write(self.declared.native, file, author, inputs, _scope.current(), runner)

    def _take(self, file: _native.SourceFile, value: Any, written: bytes | BaseException) -> Any:
        self.has_tried, name = True, self.declared.source.__qualname__
        try:
            if isinstance(written, BaseException):
                raise written
            file.replace(written)
        except RefusedError as reason:
            print(f"thinkfn: {name} stays a model call: {_native.printable(str(reason))}", file=sys.stderr)
        except Error as refusal:
            self._warn(refusal)
        else:
            _edits[self.path, self.stamp] = _stamp(self.path)
            self.code = self._load(written)
            remark = "; its `ensure` is no longer checked" if self.declared.ensure else ""
            print(f"thinkfn: wrote {name} in {self.path}{remark}", file=sys.stderr)
        return value

    def _load(self, content: bytes) -> Callable[..., Any]:
        """The new function, in its module as that is now. Nothing else in the file is run again."""
        from . import module

        source, tree = self.declared.source, ast.parse(content)
        _, function = module.find(tree, source.__qualname__)
        # These were evaluated when it was declared, perhaps in a class.
        function.decorator_list, function.returns = [], None
        function.args.defaults, function.args.kw_defaults = [], [None] * len(function.args.kwonlyargs)
        for node in ast.walk(function.args):
            if isinstance(node, ast.arg):
                node.annotation = None
        used, made = module.used_by(function), dict[str, Any]()
        imports = [
            node
            for node in tree.body
            if isinstance(node, (ast.Import, ast.ImportFrom)) and used & set(module.bound_by(node))
        ]
        exec(compile(ast.Module(list(imports), []), self.path, "exec"), source.__globals__)
        exec(compile(ast.Module([function], []), self.path, "exec"), source.__globals__, made)
        code: Callable[..., Any] = made[function.name]
        code.__defaults__, code.__kwdefaults__ = source.__defaults__, source.__kwdefaults__
        return code

    def _warn(self, refusal: Exception) -> None:
        self.has_tried = True
        message = f"thinkfn can't write {self.declared.source.__qualname__}, so it stays a model call: {refusal}"
        source = self.declared.source
        warnings.warn_explicit(message, RuntimeWarning, self.path, source.__code__.co_firstlineno, source.__module__)


def _stamp(path: str) -> _Stamp:
    try:
        about = os.stat(path)
    except OSError:
        return None
    return about.st_mtime_ns, about.st_size
