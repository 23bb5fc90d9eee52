"""Tasks in worktrees: their order, their failures, and what a person can do about those."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import wait_until
from crews import is_alive, row, shell, states, task

ONCE = '[ -e "$HOME/tried" ] && {{ {second}; exit; }}; touch "$HOME/tried"; {first}'
FINE = "touch fine; commit"


def test_a_task_starts_from_its_dependencies_merged_work_and_is_told_of_it(repo):
    append = "echo $THINKFN_CREW_TASK >> shared.txt; commit 'Add a line'"
    (repo.path / "shared.txt").write_text("the owner's edit")
    board = repo.run(task("a", append), task("b"), task("c", f"test -e b.txt && {append}", "a", "b"))
    assert (board["phase"], repo.git("show", "crew/job:shared.txt")) == ("green", "base\na\nc")
    assert "a (Do a): Add a line" in repo.note("prompt-c")
    merges = repo.git("log", "--first-parent", "--merges", "--format=%s", "main..crew/job").splitlines()
    assert sorted(merges) == ["Merge a: Do a", "Merge b: Do b", "Merge c: Do c"]
    assert repo.git("status", "--short", "--branch") == "## main\n M shared.txt"


def test_tasks_and_their_setups_run_at_once_up_to_the_cap_in_worktrees_that_are_used_again(repo):
    meet = 'touch "$HOME/in-$THINKFN_CREW_WORKTREE"; until [ -e ~/in-1 -a -e ~/in-2 -a -e ~/in-3 ]; do sleep 0.02; done'
    repo.configure(concurrency=3, setup=meet)
    assert repo.run(*(task(f"t{number}") for number in range(10)))["phase"] == "green"
    assert (len(repo.files()), sorted(path.name for path in repo.worktrees())) == (10, ["1", "2", "3"])


def test_a_failure_stops_only_its_dependents_and_a_retry_is_told_why(repo):
    repo.configure(concurrency=1)
    flawed = task("a", ONCE.format(first="touch draft; commit; echo out of ideas; exit 4", second=FINE))
    ran = repo.crew(repo.plan(flawed, task("b", None, "a"), task("c")), "--yes")
    assert (ran.code, "ALL GREEN" in ran.out, "exit code 4" in ran.out) == (1, False, True)
    assert states(repo.board("integrate")) == {"a": "failed", "b": "pending", "c": "merged"}
    assert (repo.board()["phase"], "c hasn't failed" in repo.crew("retry", "c").err) == ("failed", True)
    board = repo.board("retry")
    assert (board["phase"], repo.files()) == ("green", {"fine", "b.txt", "c.txt"})
    assert "exit code 4\nout of ideas" in repo.note("prompt-a")
    assert ("out of ideas" in repo.crew("logs", "a").out, repo.files(*row(board, "a")["saved"])) == (True, {"draft"})


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("true", "it changed nothing"),
        ("git commit -qm empty --allow-empty", "it changed nothing"),
        ("touch x; commit; rm x; commit", "it changed nothing"),
        ("touch x", "it changed files, but committed no change"),
        ("touch x; git add x; git commit -q --amend -m mine", "it rewrote the commits that it was to build on"),
        ("echo no key > CREW-BLOCKED.md; commit", "it is blocked: no key"),
        ("echo no key > THRAWN-BLOCKED.md; commit; exit 1", "it is blocked: no key"),
    ],
)
def test_work_that_is_no_real_change_is_a_failure(repo, script, problem):
    board = repo.run(task("a", script))
    assert (board["phase"], row(board, "a")["problem"]) == ("failed", problem)


def test_taking_in_a_siblings_work_is_no_change_of_ones_own(repo):
    copying = "touch ~/began; until git cat-file -e crew/job:a; do sleep 0.02; done; git merge -q crew/job"
    assert states(repo.run(task("a", "await began; touch a; commit"), task("b", copying))) == {
        "a": "merged",
        "b": "failed",
    }


def test_setup_can_fetch_a_submodule(repo):
    repo.git("config", "--global", "protocol.file.allow", "always")
    repo.git("submodule", "--quiet", "add", repo.remote, "inner")
    repo.configure(setup="git submodule update --init", checks=["test -e inner/shared.txt"])
    assert repo.run(task("a"), task("b", None, "a"))["phase"] == "green"


def test_a_tasks_own_checks_are_run_before_it_is_merged(repo):
    board = repo.run(task("a", checks=["test -e a.txt"]), task("b", checks=["echo lacking | tee report; false"]))
    assert (states(board), "lacking" in row(board, "b")["problem"]) == ({"a": "merged", "b": "failed"}, True)
    assert (repo.board("adopt")["phase"], repo.files()) == ("green", {"a.txt", "b.txt"})


def test_diff_shows_a_failed_tasks_work_and_adopt_takes_it(repo):
    repo.run(
        task("a", "echo stuck > CREW-BLOCKED.md; commit; echo edit >> shared.txt; touch new; exit 1"),
        task("b", "exit 1"),
    )
    shown = repo.crew("diff", "job", "a").out
    assert all(part in shown for part in ("-- blocked\nstuck", "-- commits\n", "+edit", "-- untracked\nnew"))
    assert "== b (failed)" in repo.crew("diff").out
    assert states(repo.board("adopt")) == {"a": "merged", "b": "failed"}
    assert (repo.files(), repo.git("show", "crew/job:shared.txt")) == ({"new"}, "base\nedit")


def test_retry_needs_force_for_uncommitted_work_and_saves_it(repo):
    repo.configure({"other": shell("touch other; git add .; git commit -qm other")})
    repo.run(task("a", "touch draft; exit 1"))
    assert ("has uncommitted work" in repo.crew("retry").err, repo.crew("retry", "--runner", "absent").code) == (
        True,
        1,
    )
    done = row(repo.board("retry", "job", "a", "--force", "--runner", "other"), "a")
    assert (done["runner"], repo.files(), repo.files(*done["saved"])) == ("other", {"other"}, {"draft"})
    assert "b/other" in repo.crew("diff").out


def test_what_a_finished_worker_forgot_to_commit_outlasts_the_run(repo):
    repo.configure(concurrency=1)
    board = repo.run(task("a", f"{FINE}; touch forgotten"), task("b"))
    shipped, (saved,) = repo.crew("ship", "job", "--code", repo.code()), row(board, "a")["saved"]
    assert (repo.files(), repo.files(saved), saved in shipped.err) == ({"fine", "b.txt"}, {"fine", "forgotten"}, True)


def test_a_repository_that_a_worker_leaves_inside_is_set_aside(repo):
    repo.configure(concurrency=1)
    assert repo.run(task("a", f"{FINE}; git init -q inner; touch inner/work"), task("b"))["phase"] == "green"
    repo.crew("abort")
    assert [(aside / "inner/work").exists() for aside in repo.worktrees()] == [True]


def test_failed_tasks_give_up_their_worktrees_but_not_their_work(repo):
    repo.configure(concurrency=1)
    repo.run(*(task(name, f"touch {name}; exit 1") for name in "abcde"))
    assert len(repo.worktrees()) == 2
    assert (repo.board("adopt")["phase"], repo.files()) == ("green", set("abcde"))


def test_ignored_files_are_copied_and_never_committed(repo):
    repo.configure(copy=["*.local"], checks=["grep -q secret keys/a.local"])
    (repo.path / "keys").mkdir()
    (repo.path / "keys/a.local").write_text("secret")
    board = repo.run(
        task("a", f"test -e keys/a.local && {FINE}"), task("b", "git add -f keys; commit; rm -r keys; touch b; commit")
    )
    assert (row(board, "a")["state"], "it committed keys/a.local" in row(board, "b")["problem"]) == ("merged", True)


def test_a_setup_that_fails_fails_the_task(repo):
    repo.configure(setup="echo no packages; false")
    assert row(repo.run(task("a")), "a")["problem"] == "`setup` failed\nno packages\nexit code 1"
    assert not (repo.home / "started").exists()


@pytest.mark.parametrize("kill", [lambda pid: os.killpg(os.getpgid(pid), 9), lambda pid: os.kill(os.getpgid(pid), 9)])
def test_a_worker_that_is_killed_is_started_afresh(repo, kill):
    watcher = repo.start(
        repo.plan(task("a", ONCE.format(first="touch half; echo $$ > ~/pid; sleep 600", second=FINE))), "-y"
    )
    kill(pid := int(repo.note("pid")))
    assert (watcher.wait(), repo.files(), is_alive(pid)) == (0, {"fine"}, False)


@pytest.mark.parametrize(("command", "files"), [("retry", {"fine"}), ("adopt", {"half"}), ("watch", {"fine"})])
def test_a_worker_that_died_unwatched_can_be_retried_or_adopted(repo, command, files):
    watcher = repo.start(
        repo.plan(task("a", ONCE.format(first="touch half; commit; echo $$ > ~/pid; sleep 600", second=FINE))), "-y"
    )
    pid = int(repo.note("pid"))
    watcher.kill()
    os.killpg(os.getpgid(pid), signal.SIGKILL)
    wait_until(lambda: row(repo.board(), "a")["activity"] == "its process was killed")
    assert (repo.board(command)["phase"], repo.files()) == ("green", files)


def test_silent_and_endless_workers_are_stopped(repo):
    repo.configure(idle_timeout=1, task_timeout=3)
    board = repo.run(task("a", "sleep 600"), task("b", "while echo busy; do sleep 0.1; done"))
    assert ("`idle_timeout`" in row(board, "a")["problem"], "`task_timeout`" in row(board, "b")["problem"]) == (
        True,
        True,
    )


def test_ctrl_c_leaves_the_workers_running_and_status_collects_them_without_starting_more(repo):
    watcher = repo.start(repo.plan(task("a", f"echo thinking; await go; {FINE}"), task("b", None, "a")), "--yes")
    repo.note("started")
    wait_until(lambda: row(repo.board(), "a")["activity"] == "thinking")
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 130
    follower = repo.start("logs", "a", "--follow")
    assert [follower.stdout.readline(), follower.stdout.readline()] == ["== a/001\n", "thinking\n"]
    repo.signal("go")
    assert (follower.wait(), states(repo.board())) == (0, {"a": "done", "b": "pending"})
    assert (repo.board(str(repo.home / "job.json"))["phase"], repo.note("started")) == ("green", "a\nb\n")


def test_a_task_can_be_retried_while_the_others_are_watched(repo):
    watcher = repo.start(
        repo.plan(
            task("a", ONCE.format(first="exit 1", second=f"{FINE}; touch ~/go")), task("b", "await go; touch b; commit")
        ),
        "-y",
    )
    repo.note("started")
    wait_until(lambda: states(repo.board())["a"] == "failed")
    assert (repo.board("retry")["phase"], watcher.wait()) == ("green", 0)


def test_abort_ends_a_stubborn_worker_and_its_watcher_and_saves_the_work(repo):
    stubborn = task(
        "b", "trap '' TERM; touch one; commit; touch two; echo $$ > ~/pid; while :; do sleep 0.1; done", "a"
    )
    watcher = repo.start(repo.plan(task("a"), stubborn), "--yes")
    pid = int(repo.note("pid"))
    aborted = repo.crew("abort")
    assert (aborted.code, watcher.wait(), is_alive(pid), repo.board()["phase"]) == (0, 1, False, "aborted")
    assert (repo.worktrees(), repo.git("branch", "--format=%(refname:short)")) == ([], "crew/job\nmain")
    assert (len(repo.git("worktree", "list").splitlines()), repo.files(aborted.err.split()[-1])) == (
        1,
        {"a.txt", "one", "two"},
    )
    assert [repo.crew(command).code for command in ("watch", "retry", "integrate")] == [1, 1, 1]
    board = repo.run(task("c"), branch="crew/job")
    assert (board["branch"], repo.files(board["branch"])) == ("crew/job-2", {"c.txt"})


def test_no_task_starts_once_the_budget_is_spent(repo):
    result = json.dumps({"type": "result", "total_cost_usd": 0.75})
    repo.configure(concurrency=1, budget_usd=1)
    board = repo.run(*(task(name, f"touch {name}; commit; echo '{result}'") for name in "abc"))
    assert (list(states(board).values()), board["usd"]) == (["merged", "merged", "pending"], 1.5)
    assert "budget of $1 is spent" in board["problem"]
    repo.configure(budget_usd=5)
    assert row(repo.board("retry"), "c")["usd"] == 0.75


def test_a_program_that_reports_a_rate_limit_pauses_its_runner(repo):
    result = json.dumps({"type": "result", "is_error": True, "api_error_status": 429})
    repo.configure(concurrency=1)
    board = repo.run(task("a", "exit 1"), task("b", f"echo '{result}'; exit 1"), task("c"))
    assert (states(board), "is paused" in board["problem"]) == ({"a": "failed", "b": "failed", "c": "pending"}, True)


def test_whatever_a_runner_prints_stays_text(repo):
    said = {
        "type": "assistant",
        "message": {"content": [{"type": "tool_use", "name": "Edit", "input": {"file_path": "x"}}]},
    }
    lines = [json.dumps(said), '{"type": "assistant", "message": 3}', "[1]", r"\377\033[2J", "ALL GREEN"]
    repo.run(task("a", "".join(f"printf '{line}\\n'; " for line in lines) + "exit 1", title="\x1b[31mRed"))
    for command in ("status", "logs"):
        assert "\x1b[2J" not in repo.on_terminal(command)[1]
    assert repo.crew("logs").out == "== a/001\nEdit x\n[1]\n\ufffd\x1b[2J\nALL GREEN\n"
    assert "\nALL GREEN" not in repo.crew("status").out


def test_a_linked_worktree_keeps_its_state_out_of_git(repo):
    repo.git("worktree", "add", "-q", repo.home / "linked")
    assert repo.crew(repo.plan(task("a")), "--yes", cwd=repo.home / "linked").code == 0
    assert repo.git("status", "--short", folder=repo.home / "linked") == ""


def test_worktrees_that_were_wiped_are_made_again(repo):
    repo.run(task("a", "touch a; commit; exit 1"), task("b", None, "a"))
    shutil.rmtree(repo.home / "worktrees")
    assert (repo.board("adopt")["phase"], repo.files()) == ("green", {"a", "b.txt"})


def test_gc_frees_only_what_is_finished(repo):
    repo.run(task("a"))
    held = Path(row(repo.board(repo.plan(task("a", "exit 1")), "--yes", "--new"), "a")["worktree"])
    assert ([run["freed"] > 0 for run in repo.board("gc", "--dry-run")], len(repo.worktrees())) == ([True, False], 2)
    assert (repo.crew("gc").code, repo.worktrees()) == (0, [held])
    assert repo.crew("ship", "job", "--code", repo.code()).code == 0
    repo.crew("gc", "--older-than", "0s")
    assert ([run["id"] for run in repo.board("runs")], repo.files()) == (["job-2"], {"a.txt"})


def test_herdr_gets_a_tab_panes_and_news_but_no_code(repo, monkeypatch):
    """Herdr can't be installed, so this is a fake that answers as its documentation says."""
    ids = {"tab": {"tab_id": "T"}, "root_pane": {"pane_id": "R"}, "pane": {"pane_id": "P", "workspace_id": "W"}}
    (repo.home / "herdr").write_text(f"#!/bin/sh\necho \"$*\" >> ~/calls\necho '{json.dumps({'result': ids})}'")
    (repo.home / "herdr").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.home}:{os.environ['PATH']}")
    monkeypatch.delenv("THINKFN_NO_HERDR")
    repo.run(task("a"), task("b", None, "a"))
    repo.crew("ship", "job", "--code", code := repo.code())
    calls = repo.note("calls")
    wanted = [
        "--workspace W",
        "tab get T",
        "pane split R",
        "crew logs job b --follow",
        "pane close P",
        "is green --sound done",
        "tab close T",
    ]
    assert ([call for call in wanted if call not in calls], calls.count("tab create"), code in calls) == ([], 1, False)
    (repo.home / "herdr").write_text('#!/bin/sh\n[ "$1" = status ]')
    refused = repo.crew(repo.plan(task("c")), "--yes")
    assert (refused.code, "Herdr opened no pane" in refused.err) == (0, True)


def test_what_setup_makes_is_there_for_a_tasks_checks_and_is_no_work_of_its(repo):
    repo.configure(setup="touch made.lock")
    checked = task("a", "touch a; git add a; git commit -qm a", checks=["test -e made.lock"])
    board = repo.run(checked, task("b", "exit 1"))
    assert (states(board), repo.git("for-each-ref", "refs/thinkfn")) == ({"a": "merged", "b": "failed"}, "")
    assert "uncommitted" not in repo.crew("retry").err


def test_integrate_leaves_a_killed_worker_to_be_started_again(repo):
    watcher = repo.start(repo.plan(task("a", ONCE.format(first="echo $$ > ~/pid; sleep 600", second=FINE))), "-y")
    pid = int(repo.note("pid"))
    watcher.kill()
    os.killpg(os.getpgid(pid), signal.SIGKILL)
    wait_until(lambda: row(repo.board(), "a")["activity"] == "its process was killed")
    assert repo.board("integrate")["phase"] == "green"


def test_a_programs_json_lines_can_be_made_readable(repo):
    said = '{"type": "system"}\n{"type": "assistant", "message": {"content": [{"text": "Hello."}]}}\nplain\n'
    assert repo.start("_fmt", stdin=subprocess.PIPE).communicate(said)[0] == "Hello.\nplain\n"
    repo.started.clear()
