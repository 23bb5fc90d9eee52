"""What an agent's run did, and the runs in the store."""

from __future__ import annotations

import json
import warnings
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, TypeVar

from . import _native
from ._records import Usage

__all__ = ["Command", "Denial", "PastRun", "Run", "Undone", "history", "prune", "resolve"]

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Command:
    """A command that ran. It ends in ` (in FOLDER)` if that wasn't the working folder."""

    command: str
    exit_code: int | None
    """None if it was stopped."""
    seconds: float


@dataclass(frozen=True)
class Denial:
    """An action that the rules or the sandbox refused. The reason says which rule would allow it."""

    tool: str
    target: str
    reason: str


@dataclass(frozen=True)
class Undone:
    """What an undo did."""

    restored: list[str]
    unsaved: list[str]
    """The files that are still as the run left them, because they were too large to save, or were moved there from
    a file that was ignored or too large."""


@dataclass(frozen=True)
class Run(Generic[T_co]):
    """A run's value, and what it did. In an AgentError, `value` is None and `error` says why."""

    task: str
    value: T_co
    steps: int
    """How many times the model replied."""
    seconds: float
    session: str
    """The path of its record, which has a line of JSON for each thing that happened."""
    files_changed: list[str] = field(default_factory=list)
    """What its tools and commands changed, relative to the working folder; not ignored files or caches."""
    commands: list[Command] = field(default_factory=list)
    denied: list[Denial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    followed: list[str] = field(default_factory=list)
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    id: str = ""
    """What `thinkfn diff` and `thinkfn undo` know it by."""
    _changes: str = field(default="", repr=False)

    @property
    def diff(self) -> str:
        """Its changes, as a unified diff."""
        return _native.diff(self._changes) if self._changes else ""

    def undo(self) -> Undone:
        """Put its files back as it found them, leaving `.git` alone.

        If any has been edited since, this changes nothing and raises ConflictError.
        """
        undone = Undone(*_native.undo(self._changes)) if self._changes else Undone([], [])
        if undone.unsaved:
            warnings.warn(
                f"left as they are, because what they were wasn't saved: {', '.join(undone.unsaved)}",
                RuntimeWarning,
                stacklevel=2,
            )
        return undone


@dataclass(frozen=True)
class PastRun:
    """A run, as the store knows it."""

    id: str
    job: str | None
    """Its durable job, or the name that it was given."""
    agent: str
    task: str
    state: Literal["running", "interrupted", "needs_attention", "completed", "failed", "aborted"]
    steps: int
    reason: str | None
    updated: datetime
    session: str


def history() -> list[PastRun]:
    """Every run in the store, oldest first."""
    runs = json.loads(_native.past_runs())
    return [
        PastRun(**{**run, "updated": datetime.fromisoformat(run["updated"].replace("Z", "+00:00"))}) for run in runs
    ]


def resolve(run: str, decision: Literal["complete", "retry", "abort"], *, output: str = "") -> None:
    """Say what became of the action that a crash left open in this run. It goes on when it is next started.

    With "complete", the model is told that the action was done, and given `output`.
    """
    _native.resolve(run, decision, output)


def prune(older_than: float | timedelta = 0) -> int:
    """Remove the runs that are over, with their records and what undo needs, and say how many there were."""
    return _native.prune(older_than if isinstance(older_than, timedelta) else timedelta(seconds=older_than))


def from_report(report: str, value: Any) -> Run[Any]:
    fields = json.loads(report)
    fields["commands"] = [Command(**command) for command in fields["commands"]]
    fields["denied"] = [Denial(**denial) for denial in fields["denied"]]
    return Run(**{**fields, "usage": Usage(**fields["usage"])}, value=value)
