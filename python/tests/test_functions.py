import asyncio
import functools
import inspect
import json
import pickle
from dataclasses import dataclass
from typing import Literal

import pytest
import thinkfn
from conftest import KEY


@thinkfn.function(ensure=lambda n: 1 <= n <= 5)
def urgency(ticket: str, scale: int = 5) -> int:
    """Score how soon this ticket needs an answer.

    1 is next week:
        5 is now.
    """


@thinkfn.function
def later(text: str) -> "list[DefinedLater]":
    """Find them."""


@dataclass
class DefinedLater:
    name: str


def test_the_docstring_and_arguments_make_the_prompt(model):
    model.say("4")
    assert urgency("Charged twice.") == 4
    assert model.prompt().startswith(
        "<instructions>\nScore how soon this ticket needs an answer.\n\n"
        "1 is next week:\n    5 is now.\n</instructions>\n\n"
        '<input name="ticket">\nCharged twice.\n</input>\n\n<input name="scale">\n5\n</input>'
    )


def test_it_is_still_a_function():
    assert (urgency.__name__, list(inspect.signature(urgency).parameters)) == ("urgency", ["ticket", "scale"])
    assert urgency.__doc__.startswith("Score")
    assert pickle.loads(pickle.dumps(urgency)) is urgency
    with pytest.raises(TypeError, match=r"urgency\(\) missing 1 required positional argument: 'ticket'"):
        urgency()


def test_every_kind_of_parameter_is_an_input_except_self(model):
    class Desk:
        @thinkfn.function(instructions="Answer.")
        def route(self, a, /, b=2, *rest, c, d=4, **more): ...

        @classmethod
        @thinkfn.function(instructions="Answer.")
        def count(cls, text) -> int: ...

    model.always(value="7")
    assert Desk().route(1, 2, 3, c=3, self=5) == "7"
    inputs = {"a": 1, "b": 2, "rest": "[3]", "c": 3, "d": 4, "more": '{"self":5}'}
    assert "".join(f'<input name="{name}">\n{text}\n</input>\n\n' for name, text in inputs.items()) in model.prompt()
    assert (Desk.count("x"), Desk().count.answer("x").value, thinkfn.map(Desk.count, "xy")) == (7, 7, [7, 7])


def test_a_type_may_be_defined_later_or_locally(model):
    @dataclass
    class Local:
        name: str

    @thinkfn.function(instructions="Find it.")
    def local() -> "Local": ...

    @thinkfn.function(instructions="Find it.")
    def never() -> "Nowhere": ...  # noqa: F821

    model.say('[{"name": "a"}]', '{"name": "b"}', '[{"name": "c"}]')
    assert (later("x"), local()) == ([DefinedLater("a")], Local("b"))
    assert thinkfn.call("Find them.", returns=list["Local"]) == [Local("c")]
    with pytest.raises(thinkfn.UnsupportedTypeError, match="Nowhere"):
        never()


@pytest.mark.parametrize("body", ["...", "pass", "raise NotImplementedError", "raise NotImplementedError()", ""])
@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_empty_bodies_are_allowed_without_any_source(keyword, body):
    names = {}
    exec(f"{keyword} f(x):\n 'Do it.'\n {body}", names)
    assert inspect.iscoroutinefunction(thinkfn.function(names["f"])) == (keyword == "async def")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("'Do it.'\n return x", "has a body"),
        ("'Do it.'\n return 5", "has a body"),
        ("'Do it.'\n print()", "has a body"),
        ("'Do it.'\n raise ValueError", "has a body"),
        ("return 'text'", "has a body|doesn't say"),
        ("'Do it.'\n yield", "generator"),
        ("...", "doesn't say what to do"),
    ],
)
def test_misuse_is_a_type_error_when_declared(body, message):
    names = {}
    exec(f"def f(x):\n {body}", names)
    with pytest.raises(TypeError, match=message):
        thinkfn.function(names["f"])


def test_bad_options_fail_when_declared():
    with pytest.raises(TypeError, match="unexpected keyword argument 'retry'"):
        thinkfn.function(retry=1)
    with pytest.raises(TypeError, match="pass options by name"):
        thinkfn.function("Do it.")
    with pytest.raises(ValueError, match="`retries` must be a whole number"):
        thinkfn.function(instructions="Do it.", retries=-1)(lambda: None)
    with pytest.raises(thinkfn.Error, match="no back end called"):
        thinkfn.configure("antropic")


def test_options_win_over_configure_which_wins_over_the_environment(model, monkeypatch):
    model.always(value="ok")
    monkeypatch.setenv("THUNC_MODEL", "variable")
    thinkfn.call("Answer.")
    thinkfn.configure(model="configured", system="Configured.", max_tokens=5)
    thinkfn.configure(effort="low")
    thinkfn.call("Answer.")
    thinkfn.call("Answer.", model="given", system="Given.", effort="max")
    assert [model.body(at)["model"] for at in range(3)] == ["variable", "configured", "given"]
    assert [model.body(at)["system"].split("\n")[0] for at in (1, 2)] == ["Configured.", "Given."]
    assert (model.body()["max_tokens"], model.body()["output_config"]) == (5, {"effort": "max"})


def test_a_check_that_fails_or_raises_goes_back_with_its_reason(model):
    def odd(number):
        if number == 2:
            raise ValueError("2 is even")
        return number > 0

    model.say("2", "-1", "3")
    assert thinkfn.call("Pick.", returns=int, ensure=odd) == 3
    assert "<problems>\n2 is even\n</problems>" in model.prompt(1)

    model.always(text="2")
    with pytest.raises(thinkfn.InvalidReplyError) as caught:
        thinkfn.call("Pick.", returns=int, ensure=odd, retries=1)
    assert caught.value.rejected == (("2", "2 is even"),) * 2
    assert repr(caught.value.__cause__) == "ValueError('2 is even')"


def test_a_check_may_make_calls_but_not_be_async(model):
    model.say("3", "true", "3")
    assert thinkfn.call("Pick.", returns=int, ensure=lambda n: thinkfn.call("Odd?", {"n": n}, returns=bool)) == 3
    with pytest.raises(TypeError, match="plain function"):
        thinkfn.call("Pick.", returns=int, ensure=asyncio.sleep)


@pytest.mark.parametrize(
    "check",
    [
        lambda numbers: len(numbers) < 2 or "too many",
        lambda numbers: (len(numbers) < 2, "too many"),
        lambda numbers: [number < 5 for number in numbers],
        lambda numbers: (number < 5 for number in numbers),
        lambda numbers: ValueError("too many"),
    ],
)
def test_a_failed_check_cannot_pass_by_being_truthy(model, check):
    model.say("[1, 99]")
    with pytest.raises(TypeError, match="would count as true"):
        thinkfn.call("Pick.", returns=list[int], ensure=check)


def test_a_check_may_return_a_part_of_the_value_but_must_return_something(model):
    model.say('[" a\\nb "]', "[false]", "3")
    assert thinkfn.call("Pick.", returns=list[str], ensure=lambda texts: texts[0].strip()) == [" a\nb "]
    assert thinkfn.call("Pick.", returns=list[bool], ensure=lambda flags: flags) == [False]
    with pytest.raises(thinkfn.InvalidReplyError, match="which returned None"):
        thinkfn.call("Pick.", returns=int, ensure=lambda n: None, retries=0)
    with pytest.raises(TypeError, match="must be one function"):
        thinkfn.call("Pick.", ensure=[bool])
    assert model.count == 3


def test_a_path_is_refused_where_text_is_declared(model, tmp_path):
    with pytest.raises(thinkfn.InputError, match=r"pass path\.read_text\(\)"):
        urgency(tmp_path / "ticket.txt")
    assert model.count == 0


def test_a_check_that_cannot_run_is_not_a_rejection(model):
    model.play(replies=[{"value": 3}], otherwise={"status": 401})
    with pytest.raises(thinkfn.AuthError):
        thinkfn.call("Pick.", returns=int, ensure=lambda n: thinkfn.call("Odd?", {"n": n}, returns=bool))
    assert model.count == 2


def test_an_answer_says_what_the_call_cost(model):
    model.say("9", "4")
    answer = urgency.answer("x")
    assert (answer.value, answer.model, [rejected.reply for rejected in answer.rejected]) == (
        4,
        "claude-opus-5-5",
        ["9"],
    )
    assert answer.usage == thinkfn.Usage(requests=2, input_tokens=100, output_tokens=10, usd=0.0006)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ({"status": 401, "message": f"bad key {KEY}"}, thinkfn.AuthError),
        ({"status": 402}, thinkfn.BillingError),
        ({"status": 400}, thinkfn.RequestError),
        ({"status": 529}, thinkfn.TransientError),
        ({"text": "4", "stop": "length"}, thinkfn.CutOffError),
        ({"text": "No.", "stop": "refusal"}, thinkfn.RefusedError),
        ({"text": "four"}, thinkfn.InvalidReplyError),
    ],
)
def test_errors_are_typed_and_picklable_and_hold_no_key(model, reply, kind):
    model.always(**reply)
    with pytest.raises(kind) as caught:
        thinkfn.call("Answer.", returns=int, transport_retries=0)
    pickled = pickle.dumps(caught.value)
    copy = pickle.loads(pickled)
    assert isinstance(copy, thinkfn.ThuncError)
    assert (type(copy), str(copy), vars(copy)) == (kind, str(caught.value), vars(caught.value))
    assert (copy.status, bool(copy.rejected)) == (reply.get("status"), "text" in reply)
    assert KEY.encode() not in pickled


def test_a_redacted_trace_has_nothing_that_was_asked_or_answered(model, tmp_path):
    thinkfn.configure(trace=tmp_path / "trace.jsonl", redact_trace=True, system="A secret.")
    model.play(replies=[{"text": "My secret"}, {"value": "secret-1"}, {"text": "Your secret"}])
    ask = functools.partial(thinkfn.call, "Name the secret.", {"note": "secret"}, returns=Literal["secret-1", "b"])
    assert ask() == "secret-1"
    with pytest.raises(thinkfn.Error, match="Your secret"):
        ask(retries=0)
    text = (tmp_path / "trace.jsonl").read_text()
    answered, failed = map(json.loads, text.splitlines())
    assert ("secret" in text, answered["inputs"], answered["attempts"]) == (False, {"note": "[redacted]"}, 2)
    assert (failed["ok"], failed["value"], failed["error"]) == (False, None, "InvalidReply")


def test_a_trace_that_cannot_be_written_warns_once(model, tmp_path):
    model.always(value=4)
    thinkfn.configure(trace=tmp_path)
    with pytest.warns(RuntimeWarning, match="couldn't write the trace") as warnings:
        assert [urgency("a"), urgency("b")] == [4, 4]
    assert [warning.filename for warning in warnings] == [__file__]


def test_map_does_not_skip_a_decorator_around_the_function(model):
    @functools.wraps(urgency)
    def doubled(ticket):
        return 2 * urgency(ticket)

    model.always(value=2)
    assert thinkfn.map(doubled, "ab") == [4, 4]


@pytest.mark.parametrize("cheap", [{"status": 529}, {"text": "no idea"}], ids=["outage", "invalid"])
def test_the_next_model_takes_over(model, cheap):
    @thinkfn.function(model=["cheap", "dear"])
    def rate() -> int:
        """Rate it."""

    model.play(when=[["cheap", cheap]], otherwise={"value": 4})
    answer = rate.answer()
    assert (answer.value, answer.model) == (4, "dear")
    assert [request["body"]["model"] for request in model.seen["requests"]] == ["cheap"] * 3 + ["dear"]
