"""The agent's loop, and what is around it."""

import asyncio
import itertools
import json
import os
import pickle
import stat
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest
import thinkfn
from agents import call, events, finish, repair, reply, results, run, task_of
from conftest import output_of
from thinkfn import testing

FORMATS = ["anthropic", "openai", "openai-chat"]
EVERY_PROTOCOL = pytest.mark.parametrize(
    "options", [*({"backend": name} for name in FORMATS), {"protocol": "text"}], ids=[*FORMATS, "text"]
)


@dataclass
class Route:
    method: str
    path: str


@pytest.fixture(autouse=True)
def openai_key(monkeypatch, model):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")


def failure(agent, returns=str):
    with pytest.raises(thinkfn.AgentError) as caught:
        agent.run(task_of(agent, returns))
    return caught.value


@EVERY_PROTOCOL
def test_the_fixer_repairs_a_pytest_project(work, options):
    done = repair(work, **options)
    assert events(done)[0]["protocol"] == options.get("protocol", "native")


@EVERY_PROTOCOL
def test_each_request_begins_as_the_last_did_so_that_it_is_cached(work, model, options):
    repair(work, **options)
    bodies = [request["body"] for request in model.seen["requests"]]
    for earlier, later in itertools.pairwise(bodies):
        before, after = (body.pop("messages", None) or body.pop("input") for body in (dict(earlier), dict(later)))
        assert (earlier.get("system"), earlier.get("tools")) == (later.get("system"), later.get("tools"))
        assert (
            after[0]["content"].startswith(before[0]["content"])
            if "protocol" in options
            else after[: len(before)] == before
        )


def test_reasoning_goes_back_untouched_and_the_fixed_part_is_marked_for_the_cache(work, model):
    thought = "Let me see what fails."
    repair(work)
    assert model.body()["messages"][1]["content"][0] == {"type": "thinking", "thinking": thought, "signature": "c2ln"}
    assert model.body()["system"][0]["cache_control"] == model.body()["cache_control"] == {"type": "ephemeral"}
    repair(work, backend="openai")
    assert (model.body()["input"][2]["encrypted_content"], model.body()["store"]) == (thought, False)
    repair(work, backend="openai-chat")
    assert model.body()["messages"][2]["reasoning_content"] == thought


@EVERY_PROTOCOL
def test_a_cut_off_or_empty_reply_runs_nothing_and_an_outage_is_retried(work, model, options):
    make = call("write", path="a", content="x")
    broken = {"tool": "write", "args": '{"path": "a", "content": "x'}
    model.play(
        replies=[
            reply(make, stop="length"),
            {"text": ""},
            {"status": 529},
            reply(broken),
            {"text": "Done!"},
            finish("ok"),
        ]
    )
    agent = work.agent("write", **options)
    done = agent.run(task_of(agent))
    assert (done.value, done.steps, os.listdir(work.path)) == ("ok", 5, [])
    assert [event["event"] for event in events(done)] == ["start", "step", "step", "retry", "step", "step", "finish"]
    model.always(**reply(make, stop="length"))
    assert isinstance(failure(agent), thinkfn.CutOffError)
    assert model.count == 2


def test_finish_is_checked_and_refused_beside_other_calls(work, model):
    agent = work.agent()

    @agent.task(ensure=lambda number: number > 3)
    def count(text: str) -> int:
        """Count."""

    early = reply(call("finish", value=9), call("list"))
    noted = reply(call("finish", value="4"), call("remember", note="It is four."))
    model.play(replies=[early, finish("many"), finish(2), noted])
    done = agent.run(count, text="a")
    assert (done.value, done.notes, done.task) == (4, ["It is four."], count.__qualname__)
    assert [result[:33] for result in results(model)] == [
        "(no files)",
        "error: finish must be called alon",
        *["error: that answer was rejected: "] * 2,
    ]
    model.always(**finish(" "))
    error = failure(agent)
    assert (isinstance(error, thinkfn.InvalidReplyError), len(error.rejected), error.run.steps) == (True, 3, 3)


def test_an_answer_may_be_of_any_type(work, model):
    model.always(**finish([{"method": "GET", "path": "/"}]))
    assert work.agent().call("Find them.", returns=list[Route]) == [Route("GET", "/")]
    assert model.body()["tools"][-1]["input_schema"]["properties"]["value"]["type"] == "array"


def test_the_last_steps_are_counted_down_and_the_error_has_the_run(work, model):
    model.always(**reply(call("write", path="a", content="x")))
    error = pickle.loads(pickle.dumps(failure(work.agent("write", max_steps=4))))
    assert (isinstance(error, thinkfn.LimitError), isinstance(error, thinkfn.AgentError)) == (True, True)
    assert str(error).startswith("tester.task_of.<locals>.work: it didn't finish within 4 steps")
    assert (error.run.value, error.run.steps, error.run.files_changed) == (None, 4, ["a"])
    assert [result.split("(")[-1][:6] for result in results(model)] == ["3 repl", "2 repl", "1 repl"]
    assert events(error.run)[-1]["error"] == error.run.error == "it didn't finish within 4 steps"


def test_a_timeout_stops_a_slow_reply_command_or_tool(work, model):
    released = threading.Event()

    def stall() -> None:
        """Wait."""
        released.wait(600)

    agent = work.agent("run", tools=[stall], timeout=0.3)
    for slow in ({"delay_ms": 600_000}, reply(run("sleep 600")), reply(call("stall"))):
        model.always(**slow)
        assert isinstance(failure(agent), thinkfn.LimitError)
        model.wait_for(in_flight=0)
    released.set()


def test_cancelling_a_task_stops_its_run(work, model):
    async def main():
        task = asyncio.create_task(work.agent("write", "shell").acall("Work."))
        while not (work / "began").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    model.always(**reply(run("touch began; sleep 600")))
    asyncio.run(main())
    (session,) = Path(work.agent().folder, "sessions").glob("*.jsonl")
    intent, ending = map(json.loads, session.read_text().splitlines()[1:])
    assert (intent["event"], ending["files_changed"], ending["commands"][0]["exit_code"]) == ("intent", ["began"], None)


def test_a_budget_stops_a_run(work, model):
    model.always(**reply(call("list")))
    with thinkfn.budget(tokens=100) as spent:
        error = failure(work.agent())
    assert (isinstance(error, thinkfn.BudgetError), error.run.steps, error.run.usage) == (True, 2, spent.usage)


@EVERY_PROTOCOL
@pytest.mark.parametrize("is_known", [True, False], ids=["known", "found by refusal"])
def test_a_long_run_stays_within_the_context_window(work, model, options, is_known):
    work.has({f"{number}.txt": f"file-{number} {'x' * 90}\n" * 100 for number in range(40)})
    reads = [reply(call("read", path=f"{number}.txt")) for number in range(40)]
    model.play(replies=[*reads, finish("ok")], context_bytes=70_000)
    agent = work.agent(max_steps=50, context_tokens=20_000 if is_known else None, **options)
    assert agent.call("Read them all.", {"clue": "the key input"}) == "ok"
    last = json.dumps(model.body())
    assert all(part in last for part in ("Read them all.", "the key input", "100  file-39", "file-20"))
    assert model.count == 41 if is_known else model.count in (42, 43)


def test_a_task_that_is_too_long_by_itself_fails(work, model):
    model.play(context_bytes=100, otherwise=finish("ok"))
    assert ("too long for the model" in str(failure(work.agent())), model.count) == (True, 1)


def test_a_server_that_refuses_tools_gets_text_from_then_on(work, model):
    model.play(when=[['"tools"', {"status": 400, "message": "no tools here"}]], otherwise=finish("ok"))
    assert "no tools here" in str(failure(work.agent(model="plain", protocol="native")))
    with pytest.warns(RuntimeWarning, match="agents call them as text: .* no tools here"):
        assert work.agent(model="plain").call("Work.") == "ok"
    assert (work.agent(model="plain").call("Work."), model.count) == ("ok", 4)


def test_another_model_takes_over_with_the_work_so_far(work, model):
    work.has({"a": "the content"})
    model.play(replies=[reply(call("read", path="a"), reasoning="hm"), {"text": "no", "stop": "refusal"}, finish("ok")])
    assert work.agent(model=["anthropic:one", "openai:two"]).call("Work.") == "ok"
    assert "1  the content" in model.body()["input"][1]["content"]


def test_read_only_calls_and_runs_go_at_once_and_others_take_turns(work, model):
    meeting, busy = threading.Barrier(4, timeout=30), threading.Lock()

    def meet() -> str:
        """Wait for three others."""
        return str(meeting.wait())

    def alone() -> str:
        """Say whether another is at work."""
        is_alone = busy.acquire(blocking=False)
        time.sleep(0.02)
        busy.release()
        return f"alone: {is_alone}"

    reader = work.agent(tools=[thinkfn.tool(meet, read_only=True)])
    model.play(replies=[reply(*[call("meet")] * 4), finish("ok")])
    asyncio.run(reader.acall("Work."))
    assert sorted(results(model)) == list("0123")
    model.play(when=[["tool_result", finish("ok")]], otherwise=reply(call("meet")))
    assert (thinkfn.map(reader.call, "abcd", workers=4), meeting.broken) == (["ok"] * 4, False)
    model.play(when=[["alone: True", finish("ok")]], otherwise=reply(call("alone")))
    assert (thinkfn.map(work.agent(tools=[alone]).call, "abcd", workers=4), model.count) == (["ok"] * 4, 8)


def test_own_functions_are_tools(work, model):
    def due(route: Route, on: date, note: str = "none") -> dict:
        """Say what is due.

        This isn't for the model.
        """
        return {"path": route.path, "year": on.year, "note": note}

    async def fetch(size: int) -> str:
        """Fetch something."""
        await asyncio.sleep(0)
        return "x" * (3_000_000 // size)

    route = {"method": "GET", "path": "/"}
    calls = [call("due", route=route, on="2027-01-02"), call("due", route=route, on="soon"), call("fetch", size=0)]
    good, wrong, raised, long = work.do([], *calls, call("fetch", size=1), tools=[due, fetch])
    assert (good, wrong[:38]) == ('{"path":"/","year":2027,"note":"none"}', "error: the arguments of due are wrong:")
    assert (raised[:25], len(long) < 20_100) == ("error: ZeroDivisionError:", True)
    described = model.body()["tools"][3]
    assert (described["description"], described["input_schema"]["required"]) == ("Say what is due.", ["route", "on"])
    assert work.agent("run", "!tool:fe*", tools=[due, fetch]).tools() == [
        "list",
        "read",
        "search",
        "run",
        "due",
        "remember",
        "finish",
    ]


def test_ask_rules_go_to_the_callback_and_with_no_terminal_mean_no(work):
    def deploy() -> str:
        """Deploy."""
        return "deployed"

    async def approve(action):
        asked.append((action.tool, action.target, action.rule))
        return action.args.get("content") != "bad" or "no"

    asked = []
    rules = ["write", "ask:write:*.toml", "run:echo", "ask:run", "ask:tool:deploy"]
    calls = [call("write", path=path, content=text) for path, text in (("a", ""), ("b.toml", "ok"), ("c.toml", "bad"))]
    calls += [run("echo"), run("touch b.toml"), call("deploy")]
    work.do(rules, *calls, tools=[deploy])
    assert [denial.target for denial in work.run.denied] == ["b.toml", "c.toml", "touch b.toml", "deploy"]
    found = work.do(rules, *calls, tools=[deploy], approve=approve)
    assert [target for _, target, _ in asked] == ["b.toml", "c.toml", "touch b.toml", "deploy"]
    assert (asked[0], found[-1], sorted(os.listdir(work.path))) == (
        ("write", "b.toml", "ask:write:*.toml"),
        "deployed",
        ["a", "b.toml"],
    )
    assert [command.exit_code for command in work.run.commands] == [0, 1]


def test_a_note_reaches_the_next_run(work, model):
    work.do([], call("remember", note="Tests are\nin t/."), call("remember", note="x" * 501))
    agent = work.agent()
    assert agent.memory == f"- {time.strftime('%Y-%m-%d', time.gmtime())}: Tests are in t/.\n"
    assert "Tests are in" not in model.body()["system"][0]["text"]
    Path(agent.folder, "memory.md").write_text("- old\n" * 5000 + "- edited by hand")
    work.do([], call("remember", note="More."))
    assert model.body()["system"][0]["text"].endswith("- old\n- edited by hand\n</notes>")
    assert (agent.memory[:6], len(agent.memory) <= 25_000, "hand\n- 2" in agent.memory) == ("- old\n", True, True)


def test_followed_files_are_in_the_system_prompt(work, model, tmp_path):
    work.has({"AGENTS.md": "Use tabs.", ".env": "hunter2", "docs/style.md": "Be brief."})
    (work / "CLAUDE.md").symlink_to("AGENTS.md")
    (work / "leak.md").symlink_to(".env")
    thinkfn.configure(system="For functions only.")
    work.do(["read:src/**"], follow=True, system=thinkfn.prompts.ANALYSIS)
    system = model.body()["system"][0]["text"]
    assert (work.run.followed, system.startswith(thinkfn.prompts.ANALYSIS), "Use tabs." in system) == (
        ["AGENTS.md"],
        True,
        True,
    )
    with pytest.warns(RuntimeWarning, match="can't follow (leak|absent).md"):
        system = work.agent(follow=["docs/style.md", "leak.md", "absent.md"]).system_prompt("- a note")
    assert [part in system for part in ("Be brief.", "- a note", "hunter2", "functions only")] == [
        True,
        True,
        False,
        False,
    ]


def test_the_record_is_private_and_the_trace_has_one_line(work, tmp_path):
    thinkfn.configure(trace=tmp_path / "trace.jsonl")
    work.do([], call("read", path=".env"), env={"TOKEN": "hunter2"})
    start, step, ending = events(work.run)
    assert (start["format"], start["instructions"], start["task"]) == (1, "Do the work.", "task_of.<locals>.work")
    assert (step["tool"], step["args"], step["denied"], ending["value"]) == ("read", {"path": ".env"}, True, "done")
    state = tmp_path / ".thinkfn"
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in (state, work.run.session)] == [0o700, 0o600]
    assert ((state / ".gitignore").read_text(), "hunter2" in (state / "agents/tester/agent.json").read_text()) == (
        "*\n",
        False,
    )
    traced = json.loads((tmp_path / "trace.jsonl").read_text())
    assert (traced["function"], traced["attempts"], traced["value"], traced["requests"]) == (
        "tester.task_of.<locals>.work",
        2,
        "done",
        2,
    )
    work.do(["write"])
    assert events(work.run)[0]["settings_changed_from"]["permissions"] == []
    with pytest.raises(thinkfn.ConfigError, match="would share"):
        thinkfn.Agent("Tester!", workdir=work.path).call("Work.")


def undocumented(text: str): ...


def untyped(text):
    """Has no hint."""


def variadic(*texts: str):
    """Takes any."""


def read(path: str):
    """Has a built-in tool's name."""


@pytest.mark.parametrize(
    "options",
    [
        *({"permissions": rules} for rules in ("write", ["fly"], ["read:"], ["write:/etc"], ["shell", "!run:rm"], [3])),
        *({"follow": files} for files in ("AGENTS.md", ["/etc/passwd"], ["../a.md"])),
        *({"tools": [tool]} for tool in (undocumented, untyped, variadic, read, lambda: 1, 3)),
        *({name: number} for name in ("max_steps", "timeout", "command_timeout") for number in (0, -1)),
        {"workdir": "absent"},
        {"workdir": ""},
        {"protocol": "mcp"},
        {"backend": "absent"},
        {"effort": "utmost"},
        {"retries": -1},
        {"sandbox": None},
        {"env": {"A": 1}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(ValueError, match=r"\w+ \w+"):
        thinkfn.Agent("a", **{"workdir": "~", **options})


@EVERY_PROTOCOL
def test_a_conversation_keeps_its_history_until_a_task_fails(work, model, options):
    work.has({"a": "the content"})
    replace = reply(call("write", path="a", content="new"))
    model.play(replies=[reply(call("read", path="a")), finish(1), replace, finish(2), {"status": 401}, finish(3)])
    with work.agent("write", max_steps=2, **options).conversation(returns=int) as talk:
        assert not talk.going_on
        first, second = talk.send("First task."), talk.send("Second task.", {"x": "an input"})
        assert (first.value, first.files_changed, second.value, second.files_changed) == (1, [], 2, ["a"])
        assert all(part in json.dumps(model.body()) for part in ("First task.", "the content", "an input"))
        assert (talk.going_on, second.steps, second.usage.requests) == (True, 2, 2)
        with pytest.raises(thinkfn.AgentError):
            talk.send("Third task.")
        assert (talk.going_on, talk.send("Fourth task.").value, "First" in json.dumps(model.body())) == (
            False,
            3,
            False,
        )
    assert not talk.going_on


def test_a_fake_model_drives_real_tools(work):
    @thinkfn.agent("writer", workdir=work.path, permissions=["write"])
    async def note(text: str) -> int:
        """Write it down."""

    with testing.fake_model({"writer.note": [testing.act("write", path="a", content="x"), testing.finish(1)]}) as fake:
        assert asyncio.run(note("hello")) == 1
        with pytest.raises(AssertionError, match=r"no reply left for writer\..*note"):
            asyncio.run(note("again"))
    assert [(call.agent, call.n, call.inputs) for call in fake.calls[:2]] == [
        (True, n, {"text": "hello"}) for n in (1, 2)
    ]
    assert (work / "a").read_text() == "x"
    with pytest.raises(ValueError, match="isn't a task of"):
        work.agent().run(note, "x")


RECORDED = """
    import os, {library} as thunc
    thunc.configure(recordings="recordings")
    os.environ["THUNC_RECORD"] = "{record}"

    def double(number: int) -> int:
        "Double it."
        return number * 2

    agent = thunc.Agent("a", workdir="work", permissions=["write"], tools=[double], protocol="text")

    @agent.task
    def make(name: str) -> list[int]:
        "Make the file."

    run = agent.run(make, "a")
    print(run.value, run.steps, run.files_changed)
    os.remove("work/a")
"""


@pytest.mark.parametrize(("recorder", "player"), [("thinkfn", "thinkfn"), ("thunc", "thinkfn"), ("thinkfn", "thunc")])
def test_a_recorded_run_replays_with_real_tools_and_no_model(work, model, program, recorder, player):
    model.play(
        replies=[{"text": "Hm."}, reply(call("double", number=2), call("write", path="a", content="4")), finish([4])]
    )
    recorded = output_of(program(RECORDED.format(library=recorder, record=1)))
    assert recorded == output_of(program(RECORDED.format(library=player, record=0))) == "[4] 3 ['a']"
    assert model.count == 3


def test_replaying_asks_no_model_for_what_is_missing(work, model):
    thinkfn.configure(recordings="recordings")
    with pytest.raises(thinkfn.NotRecordedError, match=r"tester\.call"):
        work.agent().call("Work.")
    with pytest.raises(thinkfn.ConfigError, match="a conversation can't be recorded"):
        work.agent().conversation().send("Work.")
    assert model.count == 0


@pytest.mark.parametrize(("typed", "is_made"), [("y\n", True), ("\n", False)])
def test_with_a_terminal_the_person_is_asked(work, model, typed, is_made):
    model.play(replies=[reply(call("write", path="a", content="\x1b[2J")), finish("ok")])
    terminal, its_end = os.openpty()
    command = [sys.executable, "-m", "thinkfn", "agent", "Work.", "-C", work.path, "--allow", "ask:write"]
    with subprocess.Popen(command, stdin=its_end, stderr=its_end, stdout=subprocess.DEVNULL) as process:
        shown = b""
        while not shown.endswith(b"[y/N] "):
            shown += os.read(terminal, 1000)
        os.write(terminal, typed.encode())
    os.close(terminal)
    os.close(its_end)
    assert shown.startswith(b"agent wants to use write (ask:write):\r\n  path: a\r\n  content: \\u{1b}[2J")
    assert (process.returncode, (work / "a").exists()) == (0, is_made)
