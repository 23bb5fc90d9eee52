"""Small thunc programs, which must do the same under the real thunc and under thinkfn."""

import asyncio
import enum
import importlib
import inspect
import json
import re
import subprocess
import sys
import textwrap
from dataclasses import InitVar, dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import pytest
from agents import events, task_of, write


@pytest.fixture(params=["thunc", "thinkfn"])
def thunc(request, model, monkeypatch):
    # The real thunc needs an SDK to reach the stand-in, so neither library is given a key.
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    library = importlib.import_module(request.param)
    with importlib.import_module(f"{request.param}.testing").isolated():
        yield library
    library.unregister_backend("own")


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Parcel:
    grams: int
    size: Size
    labels: list[str] = field(default_factory=list)
    checked: bool = field(default=False, init=False)
    tare: InitVar[int] = 0

    def __post_init__(self, tare):
        self.grams -= tare
        if self.grams <= 0:
            raise ValueError("it weighs nothing")


def weigh(item: str, unit: str = "g") -> int:
    """Estimate the weight."""


def serve(thunc, *replies):
    """Makes a back end of these replies the default, and returns the list of what it is sent."""
    sent, left = [], list(replies)

    def backend(text, *, system, model, api_key, timeout):
        sent.append({"text": text, "system": system, "model": model, "api_key": api_key, "timeout": timeout})
        reply = left.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply

    thunc.register_backend("own", backend, replace=True)
    thunc.configure("own")
    return sent


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def pick(record, names):
    return [record[name] for name in names.split()]


def perform(thunc, calls, **options):
    """Has an agent make each call in a reply of its own. Returns the run and the calls' results."""
    agent = thunc.Agent("clerk", workdir="work", **options)
    replies = [thunc.testing.act(tool, **args) for tool, args in calls]
    with thunc.testing.fake_model([*replies, thunc.testing.finish("done")]):
        run = agent.run(task_of(agent))
    return run, [event["result"] for event in events(run) if event["event"] == "step"]


def command(thunc, *arguments):
    return subprocess.run([sys.executable, "-B", "-m", thunc.__name__, *arguments], capture_output=True, text=True)


def script(thunc, source):
    Path("app.py").write_text(f"import {thunc.__name__} as thunc\n{textwrap.dedent(source)}")


def test_the_public_names_are_there(thunc):
    names = """function call acall map amap configure Agent agent Run AgentError ThuncError TransientError clear_cache
        ThuncDeprecationWarning cache_info CacheGroup register_backend unregister_backend TextBackend TypedBackend"""
    assert set(names.split()) <= set(thunc.__all__)
    assert thunc.__version__ in command(thunc, "--version").stdout
    assert list(thunc.prompts.PRESETS) == ["CODING", "CODE_REVIEW", "ANALYSIS"]
    assert all(issubclass(error, thunc.ThuncError) for error in (thunc.TransientError, thunc.AgentError))
    assert issubclass(thunc.ThuncError, RuntimeError)
    assert issubclass(thunc.ThuncDeprecationWarning, DeprecationWarning)


def test_a_function_keeps_its_signature_and_sends_its_bound_arguments(thunc):
    class Scale:
        @thunc.function(instructions="Describe it.")
        async def describe(self, things: list[str]): ...

    typed = thunc.function(weigh)
    assert (typed.__name__, typed.__doc__, typed.__thunc_instructions__) == ("weigh", weigh.__doc__, weigh.__doc__)
    assert inspect.signature(typed) == inspect.signature(weigh)
    assert inspect.iscoroutinefunction(Scale().describe)
    with thunc.testing.fake_model({"weigh": 90, "Scale.describe": " Round. \n"}) as fake:
        assert (typed("a plum"), asyncio.run(Scale().describe(["plum"]))) == (90, "Round.")
    assert [(call.instructions, call.inputs, call.returns, call.agent) for call in fake.calls] == [
        ("Estimate the weight.", {"item": "a plum", "unit": "g"}, int, False),
        ("Describe it.", {"things": ["plum"]}, str, False),
    ]


def test_what_cannot_be_a_typed_function_is_refused_when_it_is_decorated(thunc):
    def has_code():
        """Count."""
        return 1

    def has_no_instructions(): ...

    def has_an_odd_type() -> complex:
        """Count."""

    for function in (has_code, has_no_instructions):
        with pytest.raises(TypeError):
            thunc.function(function)
    with pytest.raises(thunc.ThuncError):
        thunc.function(has_an_odd_type)


READ = [
    (str, " ```\nkept\n``` ", "```\nkept\n```"),
    (int, "\ufeff3.0\u200b", 3),
    (int, "<think>Is it 8?</think>\n7", 7),
    (int, '{"answer": 7}', 7),
    (float, "2", 2.0),
    (bool, "YES.", True),
    (type(None), "null", None),
    (Any, '{"answer": 7}', {"answer": 7}),
    (Literal["post", "van"], "'van'", "van"),
    (Size, "l", Size.LARGE),
    (int | None, "null", None),
    (list[int], "Here they are:\n```js\n[1, 2]\n```", [1, 2]),
    (dict[str, Size], '{"a": "s"}', {"a": Size.SMALL}),
    (list[Parcel], '[{"grams": 30, "size": "s", "tare": 5}]', [Parcel(25, Size.SMALL)]),
    (Parcel, '{"grams": 3, "size": "l", "labels": ["x"], "tare": 0, "why": 1}', Parcel(3, Size.LARGE, ["x"])),
]
SENT_BACK = [
    *[(int, reply) for reply in ("true", "3.5", "1 2", "```\n1\n```\n```\n2\n```")],
    *[(float, reply) for reply in ("NaN", "1e999")],
    *[(Parcel, reply) for reply in ('{"a": 1, "b": 2}', '{"grams": 0, "size": "s"}')],
    (str, "  "),
    (Literal[1, 2], "true"),
    (dict, '{"a": 1, "a": 2}'),
    pytest.param(list, "[" * 5000 + "]" * 5000, id="deep"),
]


@pytest.mark.parametrize(("returns", "reply", "value"), READ)
def test_a_reply_is_read_as_its_type_at_the_first_attempt(thunc, returns, reply, value):
    with thunc.testing.fake_model([reply]):
        assert repr(thunc.call("Answer.", returns=returns)) == repr(value)


@pytest.mark.parametrize(("returns", "reply"), SENT_BACK)
def test_a_wrong_reply_is_asked_for_again_until_the_retries_run_out(thunc, returns, reply):
    with thunc.testing.fake_model(lambda request: reply) as fake, pytest.raises(thunc.ThuncError):
        thunc.call("Answer.", returns=returns, retries=1)
    assert [call.n for call in fake.calls] == [1, 2]


def test_ensure_rejects_by_returning_false_or_by_raising(thunc):
    sent = serve(thunc, "7777", "0", "4", "0")
    assert thunc.function(ensure=lambda grams: 100 // grams)(weigh)("a pea") == 4
    assert "7777" in sent[1]["text"]
    assert "by zero" in sent[2]["text"]
    with pytest.raises(thunc.ThuncError) as raised:
        thunc.call("Count.", returns=int, retries=0, ensure=lambda n: 1 / n)
    assert "by zero" in str(raised.value.__cause__)


def test_map_keeps_the_order_of_any_iterable(thunc):
    async def later(item):
        return await thunc.acall("Weigh.", {"item": item}, returns=int)

    with thunc.testing.fake_model(lambda request: len(request.inputs["item"])):
        assert thunc.map(thunc.function(weigh), ("x" * n for n in range(20)), workers=3) == list(range(20))
        assert thunc.map(later, ["ab", "a"]) == asyncio.run(thunc.amap(later, ["ab", "a"])) == [2, 1]
    with pytest.raises(ValueError, match="workers"):
        thunc.map(len, ["a"], workers=0)


def test_a_back_end_gets_the_calls_settings_before_the_configured_ones(thunc):
    sent = serve(thunc, "a", "b", "c")
    thunc.call("Greet.", {"name": "Zoë"})
    thunc.configure(api_key="dummy", model="large", timeout=7, system="You are a porter.")
    thunc.call("Greet.")
    thunc.call("Greet.", model="huge", system="You are a cook.")
    settings = [pick(request, "model api_key timeout") for request in sent]
    assert settings == [[None, None, 300], ["large", "dummy", 7], ["huge", "dummy", 7]]
    assert "Zoë" in sent[0]["text"]
    assert [request["system"].splitlines()[0] for request in sent[1:]] == ["You are a porter.", "You are a cook."]


def test_a_typed_back_end_gets_the_inputs_and_the_type(thunc, monkeypatch):
    def backend(instructions, inputs, returns, *, system, timeout):
        return json.dumps([instructions, inputs["item"], str(returns), str(system)])

    with pytest.raises(thunc.ThuncError):
        thunc.call("Echo.")
    thunc.register_backend("own", backend, typed=True)
    monkeypatch.setenv("THUNC_BACKEND", "own")
    assert thunc.call("Echo.", {"item": "fig"}, returns=list[str]) == ["Echo.", "fig", "list[str]", "None"]


def test_mistakes_with_back_ends_raise_the_same_errors(thunc):
    serve(thunc, 5)
    for name in ("", "openai", "own"):
        with pytest.raises(ValueError):  # noqa: PT011
            thunc.register_backend(name, lambda text, **settings: "")
    with pytest.raises(TypeError):
        thunc.register_backend("other", lambda text: "")
    with pytest.raises(ValueError, match="codex"):
        thunc.unregister_backend("codex")
    with pytest.raises(thunc.ThuncError, match="nowhere"):
        thunc.configure("nowhere")
    with pytest.raises(thunc.ThuncError):
        thunc.call("Count.", returns=int)


def test_the_cache_keeps_successes_and_can_be_listed_and_cleared(thunc):
    sent = serve(thunc, "heavy", "5", "6", "hello", "8")
    thunc.configure(cache_dir="answers")
    cached = thunc.function(cache=True, retries=0)(weigh)
    with pytest.raises(thunc.ThuncError):
        cached("fig")
    assert [cached("fig"), cached("fig"), cached("nut"), thunc.call("Greet.", cache=True)] == [5, 5, 6, "hello"]
    assert [(group.function, group.entries) for group in thunc.cache_info()] == [("weigh", 2), (None, 1)]
    assert re.search(r"weigh +2 ", command(thunc, "cache", "list", "--cache-dir", "answers").stdout)
    assert (thunc.clear_cache(older_than=timedelta(hours=1)), thunc.clear_cache(cached)) == (0, 2)
    assert (cached("fig"), len(sent), thunc.clear_cache("weigh"), thunc.clear_cache()) == (8, 5, 1, 1)


def test_the_trace_has_a_line_for_each_call(thunc):
    serve(thunc, "light", "5", "?")
    thunc.configure(trace="trace.jsonl")
    cached = thunc.function(cache=True)(weigh)
    assert cached("a\u2028b") == cached("a\u2028b")
    with pytest.raises(thunc.ThuncError):
        thunc.call("Count.", returns=int, retries=0, name="count")
    first, hit, failed = lines_of("trace.jsonl")
    assert pick(first, "function backend instructions") == ["weigh", "own", "Estimate the weight."]
    assert pick(first, "inputs answers attempts value") == [{"item": "a\u2028b", "unit": "g"}, ["light", "5"], 2, 5]
    assert pick(hit, "cached replayed ok attempts value") == [True, False, True, 0, 5]
    assert pick(failed, "function ok value answers") == ["count", False, None, ["?"]]


def test_an_unwritable_trace_is_only_a_warning(thunc, tmp_path):
    serve(thunc, "hello")
    thunc.configure(trace=str(tmp_path))
    with pytest.warns(RuntimeWarning, match="trace"):
        assert thunc.call("Greet.") == "hello"


def test_recorded_answers_replay_with_no_model(thunc, monkeypatch):
    sent = serve(thunc, "5", "6")
    thunc.configure(recordings="recorded")
    typed = thunc.function(weigh)
    with pytest.raises(thunc.ThuncError, match="_RECORD"):
        typed("fig")
    monkeypatch.setenv("THUNC_RECORD", "missing")
    assert [typed("fig"), typed("fig"), typed("nut")] == [5, 5, 6]
    monkeypatch.setenv("THUNC_RECORD", "0")
    thunc.configure(model="another")
    assert (typed("nut"), len(sent)) == (6, 2)
    assert sorted(json.loads(path.read_text())["answer"] for path in Path("recorded").glob("*.json")) == ["5", "6"]
    with thunc.testing.fake_model([9]):
        assert typed("fig") == 9


def test_a_fake_model_answers_by_name_then_in_order_then_fails(thunc):
    typed = thunc.function(weigh)
    with thunc.testing.fake_model() as fake:
        fake.reply(1).reply(2, 3, function="weigh")
        assert [typed("a"), thunc.call("Count.", returns=int), typed("b")] == [2, 1, 3]
        assert [request.inputs["item"] for request in fake.requests_for("weigh")] == ["a", "b"]
        with pytest.raises(AssertionError):
            typed("c")
        with pytest.raises(RuntimeError), thunc.testing.fake_model():
            pass


def test_an_agent_lists_reads_searches_writes_and_edits(thunc):
    write("work", {"a.txt": "fig\r\nnut\r\n", "b/c.md": "A FIG\n"})
    calls = [
        ("list", {"path": "b"}),
        ("read", {"path": "a.txt"}),
        ("search", {"pattern": "(?i)fig", "glob": "*.md"}),
        ("write", {"path": "d/e.txt", "content": "1\n2\n"}),
        ("edit", {"path": "a.txt", "old": "fig\nnut", "new": "nut\nfig"}),
        ("write", {"path": "b/c.md", "content": "Never read."}),
        ("read", {"file": "a.txt"}),
    ]
    run, results = perform(thunc, calls, permissions=["write"])
    assert results[:4] == ["b/c.md", "1  fig\n2  nut", "b/c.md:1: A FIG", "created d/e.txt (2 lines)"]
    assert [result.split()[0] for result in results[4:]] == ["edited", "error:", "error:"]
    assert (run.value, run.steps, sorted(run.files_changed), run.error) == ("done", 8, ["a.txt", "d/e.txt"], None)
    assert Path("work/a.txt").read_bytes() == b"nut\r\nfig\r\n"


def test_what_the_rules_forbid_is_refused_and_the_run_goes_on(thunc):
    write("work", {"pay.csv": "9"})
    calls = [("write", {"path": path, "content": "x"}) for path in ("out/a/b.md", "b.md", "out/kept.md")]
    calls += [("read", {"path": "pay.csv"}), ("run", {"command": "echo bye"})]
    run, results = perform(thunc, calls, permissions=["write:out/", "!write:out/kept.md", "!read:*.csv", "run:echo hi"])
    denied = [(denial.tool, denial.target) for denial in run.denied]
    assert denied == [("write", "b.md"), ("write", "out/kept.md"), ("read", "pay.csv"), ("run", "echo bye")]
    assert all(result.startswith("error: not permitted: ") for result in results[1:])
    assert run.files_changed == ["out/a/b.md"]


def test_a_command_gets_only_the_variables_that_it_is_given(thunc, monkeypatch):
    write("work", {"sub/job.sh": 'echo "$GIVEN-$WITHHELD"; touch made; exit 3'})
    monkeypatch.setenv("WITHHELD", "no")
    calls = [("run", {"command": "sh job.sh", "cwd": "sub"})]
    run, [result] = perform(thunc, calls, permissions=["write", "run:sh"], env={"GIVEN": "yes"})
    assert re.fullmatch(r"exit code 3 \([\d.]+s\)\nyes-\s*", result)
    assert [(ran.command, ran.exit_code) for ran in run.commands] == [("sh job.sh (in sub)", 3)]
    assert run.files_changed == ["sub/made"]


def test_a_tool_of_your_own_gets_real_values(thunc):
    def postage(parcel: Parcel) -> dict[str, float]:
        """Price a parcel."""
        return {parcel.size.name: 10 / len(parcel.labels)}

    Path("work").mkdir()
    parcels = [{"grams": 5, "size": "s", "labels": ["a"]}, {"grams": 5, "size": "s"}, {"grams": "five"}]
    _, results = perform(thunc, [("postage", {"parcel": parcel}) for parcel in parcels], tools=[postage])
    assert json.loads(results[0]) == {"SMALL": 10.0}
    assert [result[:7] for result in results[1:]] == ["error: ", "error: "]
    offered = thunc.Agent("clerk", workdir="work", tools=[postage], permissions=["write", "run"]).tools()
    assert offered[:8] == ["list", "read", "search", "write", "edit", "run", "postage", "remember"]


def test_notes_and_followed_files_reach_the_next_run(thunc):
    write("work", {"AGENTS.md": "Weigh in grams."})
    thunc.configure(agents_dir="staff")
    run, _ = perform(thunc, [("remember", {"note": "Figs bruise."})], follow=True)
    assert (run.notes, run.followed) == (["Figs bruise."], ["AGENTS.md"])
    assert [event["event"] for event in events(run)] == ["start", "step", "finish"]
    assert re.fullmatch(r"- \d{4}-\d\d-\d\d: Figs bruise.\n", Path("staff/clerk/memory.md").read_text())
    task = thunc.agent("clerk", workdir="work", follow=True, system="You sort post.")(weigh)
    with thunc.testing.fake_model({"clerk.weigh": [thunc.testing.finish(v) for v in ("heavy", "4")]}) as fake:
        assert task("fig") == 4
    assert re.match(r"You sort post.*Weigh in grams.*Figs bruise", fake.calls[0].system, re.DOTALL)


def test_a_run_that_uses_up_its_steps_raises_with_what_it_did(thunc):
    Path("work").mkdir()
    with pytest.raises(thunc.AgentError) as raised:
        perform(thunc, [("write", {"path": "a", "content": ""}), ("list", {})], permissions=["write"], max_steps=2)
    run = raised.value.run
    assert (run.value, run.steps, run.files_changed, events(run)[-1]["event"]) == (None, 2, ["a"], "error")
    assert run.error in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [{"permissions": rules} for rules in ("write", ["fly"], ["read:"], ["write:../a"], ["shell", "!run:rm"])]
    + [{"follow": "AGENTS.md"}, {"effort": "vast"}, {"protocol": "morse"}, {"max_steps": 0}, {"tools": [lambda: 1]}],
)
def test_a_bad_option_is_refused_when_the_agent_is_made(thunc, options):
    with pytest.raises(ValueError):  # noqa: PT011
        thunc.Agent("clerk", workdir=".", **options)


SELF_WRITING = '''
    import json

    def backend(text, **settings):
        if "can_write" in text:
            return json.dumps({"can_write": True, "reason": "", "imports": [], "body": "return word.count('o')"})
        if "Count" not in text[:40]:
            # Each library asks for its test calls in a form of its own.
            words = ["to", "too", "o", "x", "ooze"]
            return json.dumps([f"ohs({w!r})" if thunc.__name__ == "thunc" else {"word": w} for w in words])
        return str(next(n for w, n in {"to": 1, "too": 2, "o": 1, "x": 0, "ooze": 2}.items() if f"\\n{w}\\n" in text))

    thunc.register_backend("own", backend)
    thunc.configure("own")

    @thunc.function(write=True)
    def ohs(word: str) -> int:
        """Count the letter o."""
        ...

    print(ohs("too"), ohs("to"))
'''


def test_a_function_writes_itself_except_in_ci(thunc, monkeypatch):
    script(thunc, SELF_WRITING)
    before = Path("app.py").read_text()
    monkeypatch.setenv("CI", "true")
    ran = command(thunc, "run", "app.py")
    assert (ran.stdout, "RuntimeWarning" in ran.stderr, Path("app.py").read_text()) == ("2 1\n", True, before)
    monkeypatch.delenv("CI")
    assert command(thunc, "run", "app.py").stdout == "2 1\n"
    after = Path("app.py").read_text()
    assert "@thunc.function" not in after
    assert "    >>> ohs('ooze')\n    2\n" in after
    assert "\n    return word.count('o')\n" in after


def test_run_passes_on_the_arguments_and_the_exit_code_and_prints_a_profile(thunc):
    source = """
        import sys
        thunc.register_backend("own", lambda text, replies=["?", "1", "2"], **settings: replies.pop(0))
        print(sys.argv[1:], [thunc.call("Count.", returns=int, name="count", backend="own") for _ in range(2)])
        sys.exit(4)
    """
    script(thunc, source)
    ran = command(thunc, "run", "--profile", "app.py", "--fast", "a b")
    assert (ran.returncode, ran.stdout) == (4, "['--fast', 'a b'] [1, 2]\n")
    assert re.search(r"(?i)function +calls +cached +retries +failed.*\n *count +2 +0 +1 +0 ", ran.stderr)


def test_events_tell_of_each_call_and_each_step(thunc, monkeypatch):
    Path("work").mkdir()
    monkeypatch.setenv("THUNC_EVENTS", "events.jsonl")
    with thunc.testing.fake_model(["?", 3]):
        thunc.function(weigh)("fig")
    perform(thunc, [("list", {})])
    seen = lines_of("events.jsonl")
    names = "call.start call.attempt call.attempt call.end agent.start agent.reply agent.tool agent.step agent.reply"
    assert [event["event"] for event in seen] == [*names.split(), "agent.end"]
    assert all(event["v"] == 1 and {"t", "pid", "id"} <= set(event) for event in seen)
    assert (pick(seen[1], "n ok reply"), pick(seen[3], "ok cached attempts")) == ([1, False, "?"], [True, False, 2])
    assert (pick(seen[7], "n tool denied"), pick(seen[9], "ok steps")) == ([1, "list", False], [True, 2])


def test_a_task_names_its_agent_whose_options_can_be_changed(thunc, tmp_path):
    task = task_of(thunc.Agent("helper", workdir=tmp_path))
    task.__thunc_agent__.max_steps = 1
    serve(thunc, thunc.testing.act("write", path="a.txt", content="x"))
    with pytest.raises(thunc.AgentError) as failure:
        task()
    run = failure.value.run
    assert (task.__thunc_instructions__, run.task, run.steps) == ("Do the work.", "task_of.<locals>.work", 1)
    assert [(denial.tool, denial.target) for denial in run.denied] == [("write", "a.txt")]
    assert thunc.AgentError("again", run).run is run


def test_a_back_end_may_take_the_name_of_a_local_server(thunc):
    thunc.register_backend("ollama", lambda text, **_: "mine")
    assert thunc.call("Answer.", backend="ollama") == "mine"
    thunc.unregister_backend("ollama")


def test_a_list_for_one_function_is_one_reply(thunc):
    with thunc.testing.fake_model() as fake:
        fake.reply([1, 2], function="pair")
        assert thunc.call("Answer.", returns=list[int], name="pair") == [1, 2]


def test_an_empty_path_turns_recordings_off(thunc):
    thunc.configure(recordings="recorded")
    serve(thunc, "live")
    thunc.configure(recordings="")
    assert thunc.call("Answer.") == "live"
