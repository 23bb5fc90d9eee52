"""What a worker can run."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from .. import _jobs, _native
from .._declaration import is_method
from .._function import Declared, declaration_of
from .._runner import Runner

if TYPE_CHECKING:
    from .._tasks import DeclaredTask


class Registry:
    """The functions and agents' tasks that a worker serves.

    The agents' journals and folders are kept in `state_dir`, or else in `.thinkfn`. It must outlive the worker.
    """

    def __init__(self, *, state_dir: str | os.PathLike[str] | None = None) -> None:
        self._native = _native.temporal.Registry(state_dir and os.path.abspath(os.path.expanduser(state_dir)))

    def function(self, name: str, function: Callable[..., Any], *, version: str, workspace_id: str) -> None:
        """Add a function. Its calls go to any worker that has it under this `workspace_id`."""
        self._add((name, version, workspace_id), declaration_of(function), None, "@thinkfn.function")

    def agent_task(
        self,
        name: str,
        task: Callable[..., Any],
        *,
        version: str,
        workspace_id: str,
        retry_safe_tools: Iterable[str] = (),
    ) -> None:
        """Add an agent's task. Only the workers of one host may have its `workspace_id`.

        After a crash, the tools named in `retry_safe_tools` are just called again.
        """
        declared: DeclaredTask | None = getattr(task, "__thinkfn_task__", None)
        agent = declared.agent._native.with_retry_safe(list(retry_safe_tools)) if declared else None
        self._add((name, version, workspace_id), declared, agent, "@agent.task")

    def _add(
        self, id: tuple[str, str, str], declared: Declared | None, agent: _native.Agent | None, decorator: str
    ) -> None:
        if declared is None:
            raise ValueError(f"{id[0]} must be declared with {decorator}")
        kinds = {parameter.kind for parameter in inspect.signature(declared.source).parameters.values()}
        if is_method(declared.source) or kinds - {
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            inspect.Parameter.KEYWORD_ONLY,
        }:
            raise ValueError(f"{id[0]} gets its inputs by name, so it can't be a method or take *args, **kwargs or /")

        def bind(inputs: str) -> tuple[_native.Function, dict[str, Any], Runner]:
            return declared.native, declared.bind(**json.loads(inputs)), Runner(_jobs.running_loop())

        self._native.add(id, agent, bind)
