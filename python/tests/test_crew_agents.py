"""The crew with agents of our own, on the stand-in."""

import json
import os
import signal
import subprocess

import pytest
from agents import call, finish, reply, run
from conftest import wait_until
from crews import THINKFN, row, states, task

DONE = finish({"done": True, "summary": "Wrote the file."})


def own(name, *deps, **fields):
    return {"id": name, "prompt": f"Write {name}.", "deps": list(deps), **fields}


def write(path, content="x\n"):
    return reply(call("write", path=path, content=content))


def test_with_no_settings_a_brief_goes_from_plan_to_ship(repo, model):
    repo.git("rm", "-q", "thinkfn.toml")
    repo.has({"Makefile": "check:\n\ttest -e a -a -e b\n", "CREW.md": "# Two files\nMake a and b."})
    tasks = [own("a"), own("b", "a", runner="cheap")]
    planning = [finish("A tiny project."), finish({"tasks": [own("a", "a")]}), finish({"tasks": tasks})]
    model.play(replies=[*planning, write("a"), DONE, reply(run("cp a b")), DONE])
    board = repo.board("--yes")
    assert (board["phase"], repo.files(board["branch"]) >= {"a", "b"}, row(board, "b")["usd"] > 0) == (
        "green",
        True,
        True,
    )
    assert "has a cycle" in json.dumps(model.body(2))
    assert [model.body(request)["model"] for request in (3, 5)] == ["claude-opus-5-5", "claude-haiku-5-5"]
    assert all(part in json.dumps(model.body(5)) for part in ("Write b.", "A tiny project.", "Wrote the file."))
    assert "write a" in repo.crew("logs", "a").out
    assert repo.board("ship", "two-files", "--code", repo.code("two-files"))["phase"] == "shipped"


def test_an_agent_is_confined_and_says_when_it_is_blocked(repo, model):
    repo.configure(default_runner="strong")
    escapes = [
        run(f"touch {repo.path}/x"),
        run("git commit -qm x --allow-empty"),
        run(f"cat {repo.path}/.thinkfn/crew/runs/job/plan.json"),
    ]
    model.play(replies=[reply(*escapes), finish({"done": False, "summary": "I need the network."})])
    assert row(repo.run(own("a")), "a")["problem"] == "it is blocked: I need the network."
    assert (json.dumps(model.body()).count("exit code 0"), (repo.path / "x").exists()) == (0, False)


def test_what_setup_leaves_behind_is_not_an_agents_work(repo, model):
    repo.configure(default_runner="strong", setup="touch made.lock", concurrency=1)
    model.play(replies=[DONE, reply(run("touch $THINKFN_CREW_TASK")), DONE])
    assert (states(repo.run(own("a"), own("b"))), repo.files()) == ({"a": "failed", "b": "merged"}, {"b"})


def test_an_agent_resolves_a_conflict_and_fixes_a_check(repo, model):
    repo.configure(auto_fix=True)
    tasks = [own("a", prompt="DO await began; echo a > shared.txt; touch broken; commit")]
    after_a = "touch ~/began; until git cat-file -e crew/job:broken; do sleep 0.02; done"
    tasks += [own("b", prompt=f"DO {after_a}; echo b > shared.txt; commit")]
    model.play(replies=[reply(run("echo both > shared.txt")), DONE, reply(run("rm broken")), DONE])
    assert states(repo.run(*tasks)) == {"a": "merged", "b": "merged", "fix-checks-1": "merged"}
    assert (repo.board()["phase"], repo.git("show", "crew/job:shared.txt")) == ("green", "both")


def test_an_agent_that_is_killed_goes_on_from_its_journal(repo, model):
    repo.configure(default_runner="strong")
    model.play(turns=[write("a"), reply(run("touch began; sleep 600")), DONE])
    watcher = repo.start(repo.plan(own("a")), "--yes")
    wait_until(lambda: any((worktree / "began").exists() for worktree in repo.worktrees()))
    watcher.kill()
    os.killpg(int((repo.path / ".thinkfn/crew/runs/job/logs/a/001/status").read_text()), signal.SIGKILL)
    assert (repo.board("watch")["phase"], repo.files(), model.count) == ("green", {"a", "began"}, 3)


def test_agents_keep_to_the_budget_between_them(repo, model):
    repo.configure(default_runner="strong", budget_usd=0.1)
    model.always(**reply(call("list")))
    board = repo.run(own("a"), own("b"), own("c"))
    assert ("budget of $0.1 is spent" in board["problem"], 0.1 <= board["usd"] < 0.2) == (True, True), board


def test_with_no_back_end_the_error_says_what_to_set(repo, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    (repo.path / "CREW.md").write_text("Work.")
    assert "set ANTHROPIC_API_KEY" in repo.crew("--yes").err


def test_an_agent_that_the_budget_stopped_goes_on_when_it_is_raised(repo, model):
    repo.configure(default_runner="strong", budget_usd=0.0001)
    model.play(turns=[write("a"), write("b"), write("c"), DONE])
    assert states(repo.run(own("a"))) == {"a": "failed"}
    asked = model.count
    assert (repo.crew("retry").code, model.count) == (1, asked)
    repo.configure(default_runner="strong", budget_usd=5)
    assert (repo.board("retry", "--yes")["phase"], repo.files(), model.count) == ("green", {"a", "b", "c"}, 4)


@pytest.mark.parametrize(
    "refusal", [{"status": 429, "headers": {"retry-after": "3600"}}, {"status": 402, "code": "billing_error"}]
)
def test_a_runner_that_reaches_its_providers_limit_is_paused_until_retry(repo, model, refusal):
    repo.configure(concurrency=1)
    model.always(**refusal)
    board = repo.run(own("a", runner="strong"), own("b", runner="strong"), task("c"))
    assert (states(board), model.count) == ({"a": "failed", "b": "pending", "c": "merged"}, 1)
    assert 'the runner "strong" is paused' in board["problem"]
    model.play(replies=[write("a"), DONE, write("b"), DONE])
    assert repo.board("retry")["phase"] == "green"


def test_an_agents_relative_paths_are_the_persons_and_a_bare_undo_leaves_its_work(repo, model, monkeypatch):
    monkeypatch.setenv("THINKFN_TRACE", "trace.local")
    repo.configure(default_runner="strong")
    model.play(turns=[write("a"), DONE])
    assert (repo.run(own("a"))["phase"], (repo.path / "trace.local").exists()) == ("green", True)
    undone = subprocess.run([THINKFN, "undo"], cwd=repo.path, capture_output=True, text=True)
    assert "no run here has changed anything" in undone.stderr
