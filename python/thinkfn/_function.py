"""The `function` decorator."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from . import _declaration, _jobs, _native, _scope
from ._errors import UnsupportedTypeError
from ._hints import Names, compile_hint
from ._inputs import refusing_paths
from ._records import Answer, Partial
from ._runner import INLINE, Runner, is_async
from ._settings import Options, check_options

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
Q = ParamSpec("Q")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Function(Protocol[P, T_co]):
    """A function whose work a model does."""

    __name__: str
    __qualname__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T_co: ...

    def answer(self, *args: P.args, **kwargs: P.kwargs) -> Answer[T_co]:
        """Make the call, and return the value with what it cost."""

    def stream(self, *args: P.args, **kwargs: P.kwargs) -> Generator[Partial | Answer[T_co], None, None]:
        """Make the call, yielding unchecked partial values as the reply arrives, and last the checked answer."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self: Function[Concatenate[Any, Q], T], instance: object, owner: type, /) -> Function[Q, T]: ...


class AsyncFunction(Protocol[P, T_co]):
    """An `async def` whose work a model does."""

    __name__: str
    __qualname__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T_co]: ...

    async def answer(self, *args: P.args, **kwargs: P.kwargs) -> Answer[T_co]:
        """Make the call, and return the value with what it cost."""

    def stream(self, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[Partial | Answer[T_co], None]:
        """Make the call, yielding unchecked partial values as the reply arrives, and last the checked answer."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: AsyncFunction[Concatenate[Any, Q], T], instance: object, owner: type, /
    ) -> AsyncFunction[Q, T]: ...


class _Decorator(Protocol):
    @overload
    def __call__(self, func: Callable[P, Coroutine[Any, Any, T]], /) -> AsyncFunction[P, T]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, func: Callable[P, T], /) -> Function[P, T]: ...


@overload
def function(func: Callable[P, Coroutine[Any, Any, T]], /) -> AsyncFunction[P, T]: ...  # type: ignore[overload-overlap]
@overload
def function(func: Callable[P, T], /) -> Function[P, T]: ...
@overload
def function(
    *,
    instructions: str | None = None,
    ensure: Callable[[Any], object] | None = None,
    write: bool = False,
    **options: Unpack[Options],
) -> _Decorator: ...
def function(
    func: Any = None,
    /,
    *,
    instructions: str | None = None,
    ensure: Callable[[Any], object] | None = None,
    write: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Have a model do this function's work.

    The docstring is the instructions, the arguments are the inputs, and the result fits the return annotation. A value
    for which `ensure` is false, or raises, goes back to the model as one of the wrong type does. With `write`, its
    first call has the model write its body, in its file, if code can do the work.
    """
    check_options("function", options)
    if write and instructions is not None:
        raise TypeError("write=True takes the instructions from the docstring, where they can stay")

    def decorate(func: Any, frame: FrameType | None = None) -> Any:
        declared = Declared(_declaration.unwrap(func), frame or sys._getframe(1), instructions, ensure, options)
        return declared.writing_itself() if write else declared.wrapper

    return decorate if func is None else decorate(func, sys._getframe(1))


class Declared:
    """What stands behind a decorated function."""

    opens_files = False

    def __init__(
        self,
        source: FunctionType,
        frame: FrameType,
        instructions: str | None,
        ensure: Callable[[Any], object] | None,
        options: Options,
    ) -> None:
        self.source, self.ensure, self.options = source, ensure, options
        self.instructions = _declaration.instructions_of(source, instructions)
        self.has_own_instructions, self.writes_itself = instructions is not None, False
        # A class body's or a function's own names, for hints that are written as strings.
        local = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        self.names = Names(source.__globals__, local)
        # A type that is defined further down, or is the class that this is a method of, waits for the first call.
        with contextlib.suppress(NameError):
            self.native = self.compile()
            # These may be large, or hold the program's data.
            local.clear()
        self.wrapper = self._wrap()

    def compile(self) -> _native.Function:
        source = self.source
        returns = compile_hint(source.__annotations__.get("return", str), lambda: self.names)
        name, module = source.__qualname__, source.__module__
        return _native.Function(name, module, self.instructions, returns, self.ensure, self.options)

    @functools.cached_property
    def native(self) -> _native.Function:
        try:
            return self.compile()
        except NameError as error:
            raise UnsupportedTypeError(
                f"the return type of {self.source.__qualname__} isn't defined: {error}\n"
                "hint: define it before the function, or at the top level of its module"
            ) from error

    @functools.cached_property
    def bind(self) -> _declaration.Binder:
        return self._binder(takes_self=True)

    @functools.cached_property
    def bind_without_self(self) -> _declaration.Binder:
        """For `object.method.answer(...)` and `map(object.method, ...)`, which aren't given the object."""
        return self._binder(takes_self=False)

    def _binder(self, *, takes_self: bool) -> _declaration.Binder:
        bind = _declaration.binder(self.source, takes_self=takes_self)
        return refusing_paths(bind, self.source, self.names, opens_files=self.opens_files)

    def _wrap(self) -> Any:
        wrapper: Any
        if is_async(self.source):

            async def call_async(*args: Any, **kwargs: Any) -> Any:
                return await await_job(self.native.value, self.bind(*args, **kwargs))

            wrapper = functools.update_wrapper(call_async, self.source)
            wrapper.answer, wrapper.stream = self._answer_async, self._stream_async
        else:

            def call(*args: Any, **kwargs: Any) -> Any:
                return self.native.value(self.bind(*args, **kwargs), _scope.current(), INLINE).wait()

            wrapper = functools.update_wrapper(call, self.source)
            wrapper.answer, wrapper.stream = self._answer, self._stream
        wrapper.__thinkfn__ = self
        wrapper.__thunc_instructions__, wrapper.__thunc_function__ = self.instructions, self.source.__qualname__
        return wrapper

    def writing_itself(self) -> Any:
        from ._write.writer import Writer

        writer, by_model = Writer(self), self.wrapper

        def call(*args: Any, **kwargs: Any) -> Any:
            return writer.code(*args, **kwargs) if writer.code else writer.call(by_model, *args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await writer.call_async(by_model, *args, **kwargs)

        self.wrapper = functools.update_wrapper(call_async if is_async(self.source) else call, by_model)
        self.wrapper.__wrapped__, self.writes_itself = self.source, True
        return self.wrapper

    def _answer(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.native.answer(self.bind_without_self(*args, **kwargs), _scope.current(), INLINE).wait()

    async def _answer_async(self, /, *args: Any, **kwargs: Any) -> Any:
        return await await_job(self.native.answer, self.bind_without_self(*args, **kwargs))

    def _stream(self, /, *args: Any, **kwargs: Any) -> Any:
        return _jobs.values(self.native.stream(self.bind_without_self(*args, **kwargs), _scope.current(), INLINE))

    def _stream_async(self, /, *args: Any, **kwargs: Any) -> Any:
        runner = Runner(_jobs.running_loop())
        return _jobs.async_values(self.native.stream(self.bind_without_self(*args, **kwargs), _scope.current(), runner))


def declaration_of(func: object) -> Declared | None:
    """What stands behind `func`, unless it is anything more than a decorated function or its bound method."""
    declared: Declared | None = getattr(func, "__thinkfn__", None)
    # `functools.wraps` copies the attribute onto other decorators' wrappers.
    return declared if declared is not None and declared.wrapper is getattr(func, "__func__", func) else None


def await_job(
    start: Callable[[dict[str, Any], _native.Scope, Runner], _native.Job], inputs: dict[str, Any]
) -> Coroutine[Any, Any, Any]:
    return _jobs.next_value(start(inputs, _scope.current(), Runner(_jobs.running_loop())))
