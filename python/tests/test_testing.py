"""The fake model, the fixtures, and recordings, which are checked against the real thunc."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
import thinkfn
from conftest import output_of
from thinkfn.testing import fake_model


@thinkfn.function(cache=True)
def urgency(ticket: str) -> int:
    """Rate it."""


def test_replies_go_by_name_then_in_order_then_to_a_callable(model):
    @thinkfn.function
    async def tags(text: str) -> list[str]:
        """Tag it."""

    with fake_model({"urgency": ["high", 5], "tags": [["a"]]}) as fake:
        fake.reply(2).reply(lambda request: len(request.inputs["ticket"]))
        assert asyncio.run(tags("x")) == ["a"]
        assert [urgency("abc") for _ in range(3)] == [5, 2, 3]
        assert thinkfn.map(urgency, ["a", "ab"]) == [1, 2]
    assert [(call.n, call.returns) for call in fake.requests_for("urgency")[:3]] == [(1, int), (2, int), (1, int)]
    assert "high" in fake.calls[2].prompt
    assert model.count == 0


def test_a_fake_neither_reads_nor_fills_the_cache(model):
    model.always(value=1)
    assert urgency("a") == 1
    with fake_model([99, 98]):
        assert [urgency("a"), urgency("b")] == [99, 98]
    assert urgency("b") == 1


def test_running_out_of_replies_fails_the_test(thinkfn_model):
    with pytest.raises(AssertionError, match="no reply left for urgency"):
        urgency("a")
    with pytest.raises(RuntimeError, match="already"), fake_model():
        pass


def test_isolated_undoes_settings_and_variables(model):
    model.always(value="ok")
    with thinkfn.testing.isolated():
        thinkfn.configure(model="inner")
        os.environ["THUNC_SYSTEM"] = "Inner."
    thinkfn.call("Answer.")
    assert (model.body()["model"], "THUNC_SYSTEM" in os.environ) == ("claude-opus-5-5", False)


def test_thuncs_fixture_names_work_where_thunc_is_absent(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import thinkfn as thunc\n"
        "def test_it(thunc_model, thunc_isolated):\n"
        "    thunc_model.reply(4)\n"
        "    assert thunc.call('Count.', returns=int) == 4\n"
    )
    ran = subprocess.run([sys.executable, "-m", "pytest", "-p", "no:thunc"], capture_output=True, text=True)
    assert "1 passed" in ran.stdout, ran.stdout


PROGRAM = """
    import dataclasses, datetime, decimal, enum, sys
    from typing import Any, Literal, NamedTuple, Optional

    lib = __import__(sys.argv[1])
    person = '{"name": "a", "mood": "glad", "tags": []}'
    replies = iter(["```json\\n4\\n```", "Héllo", person, "[1]", '{"a": 1.5}', "null", "[{}]"])
    if len(sys.argv) > 2:
        lib.register_backend("scripted", lambda text, **_: next(replies))
        lib.configure("scripted")
    lib.configure(recordings="recordings")

    class Mood(enum.Enum):
        GLAD = "glad"

    class Point(NamedTuple):
        x: int

    @dataclasses.dataclass
    class Person:
        "Somebody."
        name: str
        mood: Optional[Mood]
        tags: list[Literal["a", "b"]] = dataclasses.field(default_factory=list)

    class Desk:
        @lib.function(system=" Be brief. ")
        def rate(self, text: str, scale=5) -> int:
            '''Rate it.

                Indented.
            '''

    odd = {True: {"é", "z", "a"}, None: (1e22, 0.1, Point(1))}
    odd[2.5] = [datetime.datetime(2027, 1, 2), decimal.Decimal("1.10")]
    print(
        Desk().rate('tab\\t "é" \\u2028 \\x01'),
        lib.call("Greet.", name="greet"),
        lib.call("Find.", {"odd": odd, "who": Person("b", Mood.GLAD)}, returns=Person),
        [lib.call("Give.", returns=hint) for hint in (list, dict[str, float], int | str | None, list[Any])],
    )
"""
PRINTED = "4 Héllo Person(name='a', mood=<Mood.GLAD: 'glad'>, tags=[]) [[1], {'a': 1.5}, None, [{}]]"


@pytest.mark.parametrize(("recorder", "replayer"), [("thunc", "thinkfn"), ("thinkfn", "thunc")])
def test_recordings_are_interchangeable_with_the_real_thuncs(program, monkeypatch, tmp_path, recorder, replayer):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("THUNC_RECORD", "1")
    assert output_of(program(PROGRAM, recorder, "record")) == PRINTED
    monkeypatch.delenv("THUNC_RECORD")
    monkeypatch.setenv("THUNC_TRACE", "trace.jsonl")
    assert output_of(program(PROGRAM, replayer)) == PRINTED
    assert all(json.loads(line)["replayed"] for line in (tmp_path / "trace.jsonl").read_text().splitlines())

    (tmp_path / "recordings" / f"{'0' * 64}.json").write_text("{}")
    thinkfn.configure(cache_dir="recordings")
    assert [(group.function, group.entries) for group in thinkfn.cache_info()] == [
        ("greet", 1),
        ("Desk.rate", 1),
        (None, 5),
    ]
    assert (thinkfn.clear_cache(), len(os.listdir("recordings"))) == (7, 1)
