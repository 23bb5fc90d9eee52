"""Runs that outlive their process. TEST_KILLS says how many seeded kills to make."""

import contextlib
import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
import thinkfn
from agents import call, contents, events, finish, reply, run, task_of
from conftest import ORIGINAL_ENVIRONMENT, output_of, wait_until

RULES = ["write", "shell"]
FILES = {"a.txt": "END\n", "b.txt": "old\n"}


def append(text):
    """An edit that would show if it were made twice."""
    return call("edit", path="a.txt", old="END", new=f"{text}\nEND")


MIXED = [
    reply(call("read", path="b.txt"), call("search", pattern="END"), call("list")),
    reply(append("one"), call("write", path="new/c.txt", content="c"), call("remember", note="A note.")),
    reply(run("echo ran >> log"), call("post", text="hello"), call("lookup")),
    reply(call("write", path="b.txt", content="new\n"), append("two")),
    reply(call("finish", value=1)),
    reply(call("finish", value=2)),
]


class Mixed:
    """A run that has every kind of effect."""

    def __init__(self, work):
        def post(text: str) -> str:
            """Send a message."""
            self.posted.append(text)
            return "sent"

        def lookup() -> str:
            """Look something up."""
            return "found"

        self.work, self.posted = work, []
        self.agent = work.agent(*RULES, tools=[post, thinkfn.tool(lookup, retry_safe=True)])

        @self.agent.task(ensure=lambda number: number > 1)
        def task() -> int:
            """Do it all."""

        self.task = task
        for folder in (work.path, ".thinkfn"):
            shutil.rmtree(folder, ignore_errors=True)
        work.has(FILES)
        work.model.play(turns=MIXED)
        with thinkfn.durable("job"):
            pass

    def go(self):
        with thinkfn.durable("job"):
            return self.agent.run(self.task)

    def state(self, done):
        return (
            done.value,
            done.steps,
            done.files_changed,
            done.notes,
            contents(self.work.path),
            self.agent.memory,
            self.posted,
        )


@contextlib.contextmanager
def failing_at(position, moment):
    """The store fails as this entry is written: just before, so that it is lost, or just after, so that it is kept."""
    with contextlib.closing(sqlite3.connect(".thinkfn/store.sqlite", isolation_level=None)) as store:
        count = position + (moment == "AFTER")
        store.execute(f"""CREATE TRIGGER crash {moment} INSERT ON run_entries
            WHEN (SELECT count(*) FROM run_entries) = {count} BEGIN SELECT RAISE(FAIL, 'disk is full'); END""")
        yield store
        store.execute("DROP TRIGGER crash")


def test_a_crash_before_or_after_any_effect_changes_nothing_in_the_end(work, model):
    whole = Mixed(work)
    with failing_at(1000, "BEFORE") as store:
        expected = whole.state(whole.go())
        entries = [
            next(iter(json.loads(text))) if text[0] == "{" else text
            for (text,) in store.execute("SELECT entry FROM run_entries")
        ]
    assert (entries.count("intent"), expected[4]["a.txt"]) == (8, b"one\ntwo\nEND\n")
    asked = set()
    for position, moment in ((position, moment) for position in range(len(entries)) for moment in ("BEFORE", "AFTER")):
        mixed = Mixed(work)
        with failing_at(position, moment), pytest.raises(thinkfn.StoreError, match="disk is full"):
            mixed.go()
        try:
            done = mixed.go()
        except thinkfn.UndecidedError as error:
            is_post = "post" in str(error)
            has_happened = bool(mixed.posted) if is_post else (work / "log").exists()
            asked.add((is_post, has_happened))
            thinkfn.resolve(error.run.id, "complete" if has_happened else "retry")
            done = mixed.go()
        assert mixed.state(done) == expected, (position, moment)
        # Only a reply that never reached the journal is asked for again.
        assert model.count <= len(MIXED) + (moment == "BEFORE" and entries[position] == "event")
        done.undo()
        assert contents(work.path) == {name: text.encode() for name, text in FILES.items()}
    assert len(asked) == 4


def test_a_finished_run_gives_its_answer_again_and_does_nothing(work, model):
    mixed = Mixed(work)
    first = mixed.go()
    recorded, again = events(first), mixed.go()
    assert (mixed.state(again), again.id, again.usage, again.commands) == (
        mixed.state(first),
        first.id,
        first.usage,
        first.commands,
    )
    assert (model.count, events(again)) == (len(MIXED), recorded)
    model.always(**finish(3))
    with thinkfn.durable("job"):
        assert [mixed.task(), mixed.task()] == [2, 3]
    with thinkfn.durable("job", fresh=True):
        assert mixed.task() == 3
    assert [(past.job, past.state) for past in thinkfn.runs.history()] == [(None, "completed")] * 2 + [
        ("job", "completed")
    ]


def test_a_file_that_someone_changed_meanwhile_is_a_conflict(work):
    mixed = Mixed(work)
    with failing_at(6, "AFTER"), pytest.raises(thinkfn.StoreError):
        mixed.go()
    work.has({"a.txt": "mine\nEND\n"})
    with pytest.raises(thinkfn.UndecidedError, match=r'edit "a\.txt" was interrupted, and someone has changed'):
        mixed.go()
    (past,) = thinkfn.runs.history()
    assert (past.state, past.steps, (work / "a.txt").read_text()) == ("needs_attention", 2, "mine\nEND\n")
    thinkfn.resolve("job", "abort")
    with pytest.raises(thinkfn.CancelledError, match="was aborted"):
        mixed.go()


def test_an_outage_or_a_limit_can_be_resumed_from_and_the_notes_stay_as_they_were(work, model):
    def go(**options):
        with thinkfn.durable("job"):
            return work.agent(*RULES, **options).call("Work.")

    work.has(FILES)
    model.play(replies=[reply(append("one"), call("remember", note="New."), reasoning="hm"), {"status": 401}])
    with pytest.raises(thinkfn.AuthError):
        go(max_steps=2)
    model.play(replies=[reply(append("two"))])
    with pytest.raises(thinkfn.LimitError):
        go(max_steps=2)
    assert ("New." in json.dumps(model.body()["system"]), model.body()["messages"][1]["content"][0]["thinking"]) == (
        False,
        "hm",
    )
    model.play(replies=[finish("ok")])
    assert (go(max_steps=9), (work / "a.txt").read_text()) == ("ok", "one\ntwo\nEND\n")
    # The earlier messages now differ, so reasoning that is tied to them can't go back.
    assert len(model.body()["messages"]) == 1


def other() -> None:
    """Another tool."""


@pytest.mark.parametrize(
    ("what", "options", "returns", "instructions"),
    [
        ("instructions", {}, str, "Do other work."),
        ("return type", {}, int, "Work."),
        ("tools", {"tools": [other]}, str, "Work."),
        ("system prompt", {"system": "Be quick."}, str, "Work."),
    ],
)
def test_a_changed_task_is_refused(work, model, what, options, returns, instructions):
    def go(options, returns, instructions):
        def task(): ...

        task.__annotations__["return"] = returns
        with thinkfn.durable("job"):
            return work.agent(**options).task(instructions=instructions)(task)()

    model.always(**finish("ok"))
    go({}, str, "Work.")
    with pytest.raises(thinkfn.ConfigError, match=f"was started with other {what}, so it can't be resumed"):
        go(options, returns, instructions)
    assert model.count == 1


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "thinkfn", *arguments], capture_output=True, text=True, **{"input": "", **options}
    )


def start(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "thinkfn", "agent", "Work.", *arguments], text=True, **pipes)
    process.stdin.write("piped text")
    process.stdin.close()
    return process


def test_the_command_line_resumes_and_asks_about_an_interrupted_command(work, model, monkeypatch):
    model.play(turns=[reply(run("echo $TOKEN >> log; test -e go || sleep 600")), finish("done")])
    with start("-C", "work", "-a", "write", "-a", "shell", "--id", "nightly", "--env", "TOKEN=hunter2") as first:
        wait_until(lambda: (work / "log").exists())
        assert json.loads(command("runs", "--json").stdout)[0]["state"] == "running"
        assert "is going on elsewhere" in command("resolve", "nightly", "retry").stderr
        first.kill()
    assert command("runs").stdout.split()[8:12] == ["nightly", "agent", "interrupted", "1"]
    assert "TOKEN is not set" in command("resume", "nightly").stderr
    monkeypatch.setenv("TOKEN", "again")
    stopped = command("resume", "nightly")
    assert (stopped.returncode, "may or may not have taken effect" in stopped.stderr) == (3, True)
    printed = stopped.stderr.split("`thinkfn ")[-1].split("`")[0]
    work.has({"go": ""})
    assert command(*printed.replace("complete|retry|abort", "retry").split()).returncode == 0
    assert (command("resume", "nightly").stdout, (work / "log").read_text()) == ("done\n", "hunter2\nagain\n")
    assert ("piped text" in json.dumps(model.body()), model.count) == (True, 2)
    assert "nothing to resolve" in command("resolve", "nightly", "complete").stderr
    assert "can't be resumed" in command("agent", "Other.", "-C", "work", "--id", "nightly").stderr


def test_one_process_owns_a_run(work, model):
    model.always(delay_ms=600_000)
    with start("--id", "shared") as first:
        model.wait_for(count=1)
        second = command("agent", "Work.", "--id", "shared", input="piped text")
        first.kill()
    assert (second.returncode, "is going on elsewhere" in second.stderr, model.count) == (1, True, 1)


def test_pruning_removes_only_the_runs_that_are_over(work, model):
    work.do(RULES, run("touch a"))
    model.always(status=401)
    with thinkfn.durable("job"), pytest.raises(thinkfn.AuthError):
        task_of(work.agent())()
    assert (thinkfn.runs.prune(older_than=3600), command("runs", "--prune").stderr) == (0, "removed 1 run\n")
    (left,) = thinkfn.runs.history()
    assert (left.state, list(Path(left.session).parent.iterdir())) == ("interrupted", [Path(left.session)])


EDITOR = """
    import thinkfn
    agent = thinkfn.Agent("editor", workdir="work", permissions=["write"], max_steps=1000, context_tokens=10**9)
    print("ready", flush=True)
    with thinkfn.durable("job"):
        print(agent.call("Work.", returns=int))
"""


def test_kills_at_seeded_moments_lose_and_repeat_no_edit(work, model, program, tmp_path):
    dice, kills, steps = random.Random(6), 0, 40
    turns = [
        reply(append(str(n)), call("write", path=f"{n}.txt", content="x"), call("remember", note=f"Step {n}."))
        for n in range(steps)
    ]
    expected = {"a.txt": "".join(f"{n}\n" for n in range(steps)).encode() + b"END\n"} | {
        f"{n}.txt": b"x" for n in range(steps)
    }
    while kills < int(ORIGINAL_ENVIRONMENT.get("TEST_KILLS", 20)):
        for folder in (work.path, tmp_path / ".thinkfn"):
            shutil.rmtree(folder, ignore_errors=True)
        work.has({"a.txt": "END\n"})
        model.play(turns=[*turns, finish(7)], forget=True)
        while True:
            process, asked = program(EDITOR), model.count
            process.stdout.readline()
            wait_until(lambda: model.count > asked or process.poll() is not None)  # noqa: B023
            time.sleep(dice.uniform(0, 0.03))
            process.kill()
            if process.wait() != -signal.SIGKILL:
                break
            kills += thinkfn.runs.history()[0].state != "completed"
            if thinkfn.runs.history()[0].state == "completed":
                break
        assert output_of(program(EDITOR)).split() == ["ready", "7"]
        assert contents(work.path) == expected
        notes = (tmp_path / ".thinkfn/agents/editor/memory.md").read_text().splitlines()
        assert [note.split(": ")[1] for note in notes] == [f"Step {n}." for n in range(steps)]
