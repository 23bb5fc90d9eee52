"""The event stream, the profile, and the dashboard's other modes."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import thinkfn
from agents import call, finish, reply, run
from conftest import KEY, wait_until
from crews import THINKFN, task

SCRIPT = '''
import sys, thinkfn as library

@library.function(cache=True)
def number(row: str) -> int:
    """Give the row's number."""

print(number("row-1"), number("row-1"), sys.argv[1:], __name__)
try:
    library.call("Fail.", returns=int, retries=1)
except Exception:
    sys.exit(7)
'''


@pytest.fixture
def events(tmp_path, monkeypatch):
    monkeypatch.setenv("THINKFN_EVENTS", str(path := tmp_path / "events.jsonl"))
    return lambda *kinds: [
        event for event in map(json.loads, path.read_text().splitlines()) if not kinds or event["event"] in kinds
    ]


def command(*arguments):
    done = subprocess.run([THINKFN, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.returncode, done.stdout, done.stderr


def test_a_call_tells_of_its_start_each_reply_and_its_end(model, events, tmp_path):
    model.say("many", "4")
    thinkfn.call("Count.", {"text": "é" * 500, "list": list(range(10**5))}, returns=int, name="count")
    start, rejected, accepted, end = events()
    assert {(event["v"], event["pid"], event["id"]) for event in events()} == {(1, os.getpid(), start["id"])}
    assert (start["function"], start["backend"], start["inputs"]["text"]) == ("count", "anthropic", "é" * 119 + "…")
    assert (rejected["ok"], rejected["reply"], bool(rejected["problem"]), accepted["n"]) == (False, "many", True, 2)
    assert (end["ok"], end["value"], end["attempts"], end["usd"] > 0, len(start["inputs"]["list"])) == (
        True,
        "4",
        2,
        True,
        120,
    )
    assert (KEY in str(events()), (tmp_path / "events.jsonl").stat().st_mode & 0o777) == (False, 0o600)


def test_capture_sends_all_of_an_input(model, events, monkeypatch):
    monkeypatch.setenv("THINKFN_EVENTS_CAPTURE", "1")
    model.say("ok")
    thinkfn.call("Read.", {"text": "x" * 500})
    assert events("call.start")[0]["inputs"] == {"text": "x" * 500}


def test_a_call_that_is_in_flight_shows_and_one_that_is_cancelled_ends(model, events, program):
    model.always(delay_ms=600_000)
    waiting = program("import thinkfn; thinkfn.call('Wait.')")
    model.wait_for(in_flight=1)
    wait_until(lambda: events("call.start"))
    waiting.send_signal(signal.SIGINT)
    waiting.wait()
    assert [event.get("error") or event["problem"] for event in events()[1:]] == ["the call was cancelled"] * 2


def test_a_file_that_cant_be_written_doesnt_fail_the_call(model, monkeypatch):
    monkeypatch.setenv("THINKFN_EVENTS", "/absent/events")
    model.say("ok")
    assert thinkfn.call("Say ok.") == "ok"


def test_a_map_and_a_run_tell_of_their_progress(model, events, work):
    model.echo()
    thinkfn.map(lambda row: thinkfn.call("Number.", {"row": row}, returns=int), ["row-1", "row-2"])
    assert (events("map.start")[0]["total"], events("map.end")[0]["done"]) == (2, 2)
    model.play(replies=[reply(run("sleep 0.05"), call("write", path="a", content="x")), finish("ok")])
    work.agent("run").call("Work.")
    steps = [(step["tool"], step["target"], step["seconds"] >= 0.05, step["denied"]) for step in events("agent.step")]
    assert steps[:2] == [("run", "sleep 0.05", True, False), ("write", "a", False, steps[1][3])]
    assert (len(events("agent.reply")), events("agent.end")[0]["steps"], len(events("call.end"))) == (2, 2, 2)


def test_a_crew_tells_of_its_tasks(repo):
    seen = subprocess.run(
        [THINKFN, "watch", "--", THINKFN, "crew", repo.plan(task("a")), "-y"],
        cwd=repo.path,
        capture_output=True,
        text=True,
    )
    assert all(line in seen.stderr for line in ("crew job a: running", "crew job a: merged", "crew job: green"))


@pytest.mark.parametrize("target", [["script.py"], ["-m", "script"], ["--", sys.executable, "script.py"]])
def test_the_profile_follows_the_program_and_its_exit_code_is_passed_on(model, target):
    Path("script.py").write_text(SCRIPT)
    model.play(when=[["row-1", {"value": 1}]], otherwise={"text": "no"})
    code, out, report = command("run", "--profile", *target, "--profile", "-m")
    rows = {line.split()[0]: line.split()[1:] for line in report.splitlines() if line}
    assert (code, out) == (7, "1 1 ['--profile', '-m'] __main__\n")
    assert (rows["number"][:4], rows["(thinkfn.call)"][:4]) == (["2", "1", "0", "0"], ["1", "0", "1", "1"])
    assert (rows["number"][-1][:3], rows["anthropic/claude-opus-5-5"][0]) == ("$0.", "3")
    assert command("run", *target)[::2] == (7, "")


def test_thuncs_own_events_can_be_read(monkeypatch, program):
    monkeypatch.setenv("THUNC_EVENTS", "theirs.jsonl")
    source = """
        import thunc, thunc.testing
        with thunc.testing.fake_model(["x", 3, thunc.testing.act("list"), thunc.testing.finish("ok")]):
            thunc.call("Count.", {"a": [1]}, returns=int, name="count")
            thunc.Agent("helper", workdir=".").call("Look.")
    """
    assert program(source).wait() == 0
    lines = command("watch", "--replay", "theirs.jsonl")[1]
    assert all(
        part in lines for part in ("count reply 1 rejected", "count done", "helper.call step 1 list", "AGENT TOOLS")
    )
    assert "Skipped" not in lines


def test_agents_of_other_processes_show_and_one_that_is_killed_shows_as_interrupted(model, program, work):
    model.play(replies=[reply(call("write", path="a.txt", content="new\n")), {"delay_ms": 600_000}])
    agent = program("import thinkfn; thinkfn.Agent('far', workdir='work', permissions=['write']).call('Work.')")
    with subprocess.Popen([THINKFN, "watch", "--agents"], stdout=subprocess.PIPE, text=True) as watching:
        assert "far.call step 1 write a.txt" in watching.stdout.readline()
        agent.kill()
        assert "far.call failed: it was interrupted" in watching.stdout.readline()
        watching.send_signal(signal.SIGINT)
        assert ("AGENT RUNS" in watching.stdout.read(), watching.wait()) == (True, 130)
    (record,) = Path(".thinkfn/agents/far/sessions").glob("*.jsonl")
    assert "+new" in command("watch", "--replay", record, "--dump-screens", "80x24")[1]


def test_a_run_that_is_resumed_or_replayed_is_charged_for_once(model, events, work):
    agent = thinkfn.Agent("worker", workdir=work.path)

    def job():
        with thinkfn.durable("job"):
            agent.call("Work.")

    model.play(replies=[reply(call("list")), {"status": 401}, finish("done")])
    with pytest.raises(thinkfn.AuthError):
        job()
    job()
    job()
    assert [event["output_tokens"] for event in events() if event["event"] == "agent.end"] == [5, 5, 0]
    (record,) = Path(agent.folder).glob("sessions/*.jsonl")
    report = command("watch", "--replay", record)[1]
    assert re.search(r"worker\.\S+ +1 +2 +0 .* 110 ", report), report
    assert "\n110 tokens" in report


def test_dumping_screens_passes_on_the_exit_code_and_a_pipe_isnt_replayed():
    assert command("watch", "--dump-screens", "80x24", "--", "sh", "-c", "exit 7")[0] == 7
    os.mkfifo("pipe")
    assert "isn't a plain file" in command("watch", "--replay", "pipe")[2]
