"""Agents on the real `claude` and `codex`, against the stand-in."""

import json
import os
import sys

import pytest
import thinkfn
from agents import call, events, finish, repair, reply, run, task_of
from conftest import output_of, wait_until
from test_real_clis import BOTH, home, is_gone, program_of, starts, wrap  # noqa: F401

pytestmark = BOTH


@pytest.fixture(autouse=True)
def with_pytest(home, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")


def test_the_fixer_repairs_a_pytest_project_with_native_calls_in_one_process(work, tmp_path, backend):
    wrap(tmp_path, program_of(backend))
    done = repair(work, backend=backend)
    assert (events(done)[0]["protocol"], done.usage.usd > 0, work.model.count) == ("native", True, 4)
    assert "<result" not in json.dumps(work.model.body())
    (start,) = starts(tmp_path)
    wait_until(lambda: is_gone(start))


def test_the_fixer_works_in_text_too(work, backend):
    repair(work, backend=backend, protocol="text")


def test_the_engine_decides_as_it_does_on_an_api(work, model, backend):
    make = call("write", path="a", content="x")
    unsound = {"tool": "write", "args": '{"path": "a", "content": "x",}'}
    replies = [reply(call("list"), call("finish", value=1)), {"text": "Done!"}, reply(call("read", path=3, size=1))]
    replies += [reply(call("Bash", command="touch a")), reply(unsound), finish("many"), finish(4)]
    model.play(replies=replies)
    agent = work.agent("write", backend=backend)
    done = agent.run(task_of(agent, int))
    assert (done.value, done.steps, model.count, os.listdir(work.path)) == (4, 7, 7, [])
    sent = json.dumps(model.body())
    assert all(part in sent for part in ("must be called alone", "calls no tool", "arguments of read", "was rejected"))
    model.play(replies=[reply(make, stop="length"), finish(4)])
    thinkfn.configure(timeout=5)  # Codex says nothing of a reply that breaks off after a whole call.
    assert (agent.call("Work.", returns=int), os.listdir(work.path)) == (4, [])


def test_after_an_outage_a_new_conversation_has_the_work_so_far(work, model, backend):
    model.play(replies=[reply(run("echo ran once")), {"status": 529}, finish("ok")])
    agent = work.agent("run", backend=backend)
    done = agent.run(task_of(agent))
    assert (done.value, len(done.commands), "s)\\nran once" in json.dumps(model.body())) == ("ok", 1, True)


RESUMED = """
    import sys, thinkfn
    agent = thinkfn.Agent("a", workdir="work", permissions=["write", "shell"], backend=sys.argv[1])
    with thinkfn.durable("job"):
        print(agent.call("Work."))
"""


def test_a_run_that_is_killed_in_a_tool_call_resumes_in_the_programs_own_form(work, model, program, tmp_path, backend):
    wrap(tmp_path, program_of(backend))
    model.play(turns=[reply(run("echo first | tee -a log")), reply(run("echo second >> log; sleep 600")), finish("ok")])
    first = program(RESUMED, backend)
    wait_until(lambda: (work / "log").exists() and "second" in (work / "log").read_text())
    first.kill()
    wait_until(lambda: is_gone(starts(tmp_path)[0]))
    assert "thinkfn resolve" in program(RESUMED, backend).communicate()[1]
    thinkfn.resolve("job", "complete", output="its output")
    assert (output_of(program(RESUMED, backend)), (work / "log").read_text(), model.count) == (
        "ok",
        "first\nsecond\n",
        3,
    )
    sent = json.dumps(model.body())
    assert ("s)\\nfirst" in sent, "its output" in sent, "<result" in sent) == (True, True, False)


def test_a_call_that_had_finished_when_the_next_began_is_restated_and_not_repeated(work, model, program, backend):
    """The programs' own sessions can lose such a result, and their models then ask for the call again."""
    first, second = run("echo first | tee -a log"), run("touch began; sleep 600")
    model.play(turns=[reply(first), reply(second), finish("ok")])
    killed = program(RESUMED, backend)
    wait_until((work / "began").exists)
    killed.kill()
    killed.wait()
    program(RESUMED, backend).wait()
    thinkfn.resolve("job", "complete")
    model.play(turns=[reply(first), reply(second), finish("ok")])
    assert (output_of(program(RESUMED, backend)), (work / "log").read_text(), model.count) == ("ok", "first\n", 1)
    assert "s)\\nfirst" in json.dumps(model.body())


def test_a_long_run_stays_within_the_context_window(work, model, backend):
    work.has({f"{number}.txt": f"file-{number} {'x' * 90}\n" * 100 for number in range(15)})
    model.play(
        replies=[*(reply(call("read", path=f"{number}.txt")) for number in range(15)), finish("ok")],
        context_bytes=90_000,
    )
    assert work.agent(backend=backend, context_tokens=20_000).call("Read them all.") == "ok"
    assert (model.count, "100  file-14" in json.dumps(model.body())) == (16, True)


def test_a_conversation_stays_in_the_programs_own(work, model, backend):
    model.play(replies=[finish("one"), reply(call("list")), finish("two")])
    with work.agent(backend=backend).conversation() as talk:
        assert [talk.send(task).value for task in ("First task.", "Second task.")] == ["one", "two"]
    sent = json.dumps(model.body(1))
    assert ("First task." in sent, "Second task." in sent, "<result" in sent, model.count) == (True, True, False, 3)


def test_a_timeout_ends_the_programs_request(work, model, backend):
    model.always(delay_ms=600_000)
    with pytest.raises(thinkfn.LimitError):
        work.agent(backend=backend, timeout=2).call("Work.")
    model.wait_for(in_flight=0)
