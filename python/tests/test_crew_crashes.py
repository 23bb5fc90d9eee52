"""Killing the orchestrator, and running two."""

import itertools
import os
import shutil
import signal

import pytest
from crews import shell, task

# Each step of a run ends in a git command, a runner or a check. This git kills the orchestrator at its Nth command.
KILLING_GIT = """#!/bin/sh
[ -n "$THINKFN_CREW_MEMBER" ] && exec {git} "$@"
set -C; number=0; until true 2>/dev/null >"$STEPS/$number"; do number=$((number + 1)); done
[ $number = "$KILL_AT" ] || exec {git} "$@"
case $KILL_WHEN in
    before) kill -9 $PPID;;
    during) kill -9 $PPID; sleep 0.05; exec {git} "$@";;
esac
"""


# Each step is killed in one of the two ways, and with TEST_KILLS set, in both.
@pytest.mark.parametrize("parity", [0, 1] if os.environ.get("TEST_KILLS") else [0])
def test_a_run_that_is_killed_at_any_step_ends_green_with_no_task_done_twice(repo, parity):
    tasks = [
        task("a", "await b-began; echo a > shared.txt; commit; touch forgotten"),
        task("b", "touch ~/b-began; await a-merged; echo b > shared.txt; commit"),
        task("c", "touch ~/a-merged broken; commit", "a", checks=["true"]),
    ]
    fixer = shell(
        'echo "fixer $THINKFN_CREW_TASK" >> ~/started; echo both > shared.txt; git add .; '
        "case $THINKFN_CREW_TASK in fix*) rm broken;; esac"
    )
    repo.configure({"fixer": fixer}, integrator="fixer", auto_fix=True, setup="true")
    (repo.home / "git").write_text(KILLING_GIT.format(git=shutil.which("git")))
    (repo.home / "git").chmod(0o755)
    plan, pristine = repo.plan(*tasks), shutil.copytree(repo.path, repo.home / "pristine")
    for step in itertools.count():
        steps = repo.home / f"steps-{step}"
        steps.mkdir()
        killing = {
            "PATH": f"{repo.home}:{os.environ['PATH']}",
            "STEPS": str(steps),
            "KILL_AT": str(step),
            "KILL_WHEN": ["before", "during"][(step + parity) % 2],
        }
        if repo.start(plan, "--yes", env=os.environ | killing, stdout=None, stderr=None).wait() != -signal.SIGKILL:
            break
        ended = repo.crew(plan, "--yes")
        started = sorted(repo.note("started").splitlines())
        assert (repo.board()["phase"], started) == ("green", ["a", "b", "c", "fixer b", "fixer fix-checks-1"]), (
            step,
            ended,
        )
        assert (repo.git("show", "crew/job:shared.txt"), repo.files()) == ("both", set())
        assert len(repo.git("rev-list", "--first-parent", "main..crew/job").split()) == 4
        assert "forgotten" in repo.git("log", "--glob=refs/thinkfn/*", "--name-only")
        shutil.rmtree(repo.path)
        shutil.copytree(pristine, repo.path)
        for name in ("started", "a-merged", "b-began"):
            (repo.home / name).unlink()
    assert step > 60


def test_locks_that_a_killed_git_left_are_no_obstacle(repo):
    repo.run(
        task(
            "a",
            '[ -e ~/tried ] || { touch ~/tried "$(git rev-parse --git-dir)/index.lock" x; exit 1; }; touch a; commit',
        )
    )
    for branch in ("crew/job", "crew-tasks/job/a"):
        (repo.path / f".git/refs/heads/{branch}.lock").touch()
    assert repo.board("retry", "--force")["phase"] == "green"


def test_a_torn_last_line_is_dropped_and_a_ruined_journal_is_reported(repo):
    repo.crew("plan", repo.plan(task("a")), "--yes")
    journal = repo.path / ".thinkfn/crew/runs/job/journal.jsonl"
    journal.write_text(journal.read_text() + '{"event":"sta')
    assert repo.board("watch")["phase"] == "green"
    for text, problem in [
        (journal.read_text().replace('"format":1', '"format":2'), "a newer thinkfn"),
        ("", "is empty"),
    ]:
        journal.write_text(text)
        assert (problem in repo.crew("status").err, "the run job is unreadable" in repo.crew("runs").err) == (
            True,
            True,
        )


def test_two_watchers_at_once_are_safe_and_one_takes_over_from_the_other(repo):
    names = [f"t{number}" for number in range(8)]
    repo.crew("plan", repo.plan(*(task(name, f"await go; touch {name}; commit") for name in names)), "--yes")
    watchers = [repo.start("watch") for _ in range(4)]
    repo.note("started")
    for watcher in watchers[:2]:
        watcher.kill()
    repo.signal("go")
    assert ([watcher.wait() for watcher in watchers[2:]], sorted(repo.note("started").split())) == ([0, 0], names)
    assert (repo.files(), repo.git("branch", "--list", "crew/*").split()) == (set(names), ["crew/job"])
