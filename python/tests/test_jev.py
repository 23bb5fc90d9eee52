"""Jev, against the stand-in. Our requests are held against those of the official SDK."""

import enum
import json
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
import thinkfn
import typesafe_sdk
from conftest import KEY


class Urgency(enum.IntEnum):
    HIGH = 9
    LOW = 1
    MEDIUM = 5


@dataclass
class Triage:
    spam: bool
    team: Annotated[Literal["billing", "shipping"], "Who should answer?"]
    urgency: Urgency


ANSWERS = {
    "spam": {"type": "noul", "noul": 0.25},
    "team": {
        "type": "choice",
        "choice": "billing",
        "confidence": 0.9,
        "probabilities": {"shipping": 0.05, "billing": 0.95},
    },
    "urgency": {
        "type": "score",
        "score": 1.0,
        "confidence": 0.6,
        "legend": {"0": "1", "1": "5", "2": "9"},
        "probabilities": {"0": 0.45, "1": 0.1, "2": 0.45},
    },
}


@pytest.fixture(autouse=True)
def jev(model, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    monkeypatch.setenv("TYPESAFE_BASE_URL", model.url)

    def answer_with(**answers):
        body = {"model": "jev-1.14.0", "usage": {"input_tokens": 1_000_000, "output_tokens": 12}, "answers": answers}
        model.always(raw=json.dumps(body))

    return answer_with


def ask(returns, **options):
    return thinkfn.call("Judge it.", {"ticket": "{{Charged}} twice."}, returns=returns, backend="jev", **options)


def test_a_record_goes_in_the_one_request_that_the_sdk_would_send(model, jev):
    @thinkfn.function(backend="jev", system="You sort mail.")
    def triage(ticket: str) -> Triage:
        """Judge it."""

    jev(**ANSWERS)
    answer = triage.answer("Charged twice.")
    assert (answer.value, answer.model, answer.usage.usd) == (
        Triage(False, "billing", Urgency.LOW),
        "jev-1.14.0",
        0.042,
    )
    assert answer.probabilities == {
        "spam": {True: 0.25, False: 0.75},
        "team": {"billing": 0.95, "shipping": 0.05},
        "urgency": {1: 0.45, 5: 0.1, 9: 0.45},
    }

    about = "You sort mail.\n\nJudge it.\n\nThis question is about: "
    questions = {
        "spam": typesafe_sdk.Noul(instructions=f"{about}spam."),
        "team": typesafe_sdk.Choice(
            instructions=f"{about}team.\n\nWho should answer?", criteria={"billing": "billing", "shipping": "shipping"}
        ),
        "urgency": typesafe_sdk.Score(instructions=f"{about}urgency.", criteria=["1: LOW", "5: MEDIUM", "9: HIGH"]),
    }
    with typesafe_sdk.TypeSafeClient() as client:
        assert client.system_one(state={"ticket": "Charged twice."}, questions=questions).model == "jev-1.14.0"
    ours, theirs = model.seen["requests"]
    assert (ours["path"], ours["body"]) == (theirs["path"], theirs["body"])
    assert all(ours["headers"][name] == theirs["headers"][name] for name in ("authorization", "content-type"))


@pytest.mark.parametrize(
    ("returns", "answer", "question", "value"),
    [
        (bool, {"noul": 0.5}, {"type": "noul"}, True),
        (
            Literal["shipping", "billing"],
            ANSWERS["team"],
            {"type": "choice", "criteria": {"shipping": "shipping", "billing": "billing"}},
            "billing",
        ),
        (Literal[3, 1, 2], ANSWERS["urgency"], {"type": "score", "criteria": ["1", "2", "3"]}, 1),
        (
            Annotated[int, thinkfn.Field(gt=4, le=7)],
            ANSWERS["urgency"],
            {"type": "score", "criteria": ["5", "6", "7"]},
            5,
        ),
    ],
)
def test_bools_labels_and_ratings(model, jev, returns, answer, question, value):
    jev(answer=answer)
    assert ask(returns, model="claude-opus-5-5") == value
    questions = {"answer": {"instructions": "Judge it.", **question}}
    assert model.body() == {"state": {"ticket": "{{Charged}} twice."}, "model": "jev-latest", "questions": questions}


@dataclass
class Named:
    spam: bool
    name: str


@pytest.mark.parametrize(
    ("returns", "problem"),
    [
        (str, "the answer is a string"),
        (int, "the answer is an integer"),
        (Named, "`name` is a string"),
        (Literal[1], "has 1 levels"),
        (Literal[tuple(range(11))], "has 11 levels"),
        (Literal[tuple(map(str, range(256)))], "has 256 labels"),
    ],
)
def test_what_jev_cannot_answer_fails_before_anything_is_sent(model, returns, problem):
    with pytest.raises(thinkfn.UnsupportedTypeError, match=problem) as caught:
        ask(returns)
    with pytest.raises(thinkfn.InputError, match="32,000 tokens"):
        thinkfn.call("Judge it.", {"text": "word " * 200_000}, returns=bool, backend="jev")
    assert (model.count, caught.value.usage.requests) == (0, 0)


@pytest.mark.parametrize(
    ("returns", "answer"),
    [(bool, {"noul": 1.5}), (Literal["a", "b"], ANSWERS["team"]), (Literal[1, 2], ANSWERS["urgency"]), (bool, {})],
)
def test_an_answer_that_does_not_fit_is_never_a_value(model, jev, returns, answer):
    jev(answer=answer)
    with pytest.raises(thinkfn.InvalidReplyError):
        ask(returns)
    assert model.count == 1


def test_errors_are_read_and_outages_retried(model):
    yes = {"raw": json.dumps({"answers": {"answer": {"noul": 0.9}}})}
    model.play(
        replies=[{"status": 529}, yes, {"status": 400, "raw": '{"detail": {"error_type": "max_tokens_exceeded"}}'}]
    )
    assert ask(bool) is True
    with pytest.raises(thinkfn.RequestError, match="max_tokens_exceeded"):
        ask(bool)


def test_no_other_key_is_sent_and_a_cli_login_is_not_enough(model, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    thinkfn.configure(api_key="for-anthropic")
    with pytest.raises(thinkfn.ConfigError, match="set JEV_API_KEY to the key that you gave `jev login`"):
        ask(bool)
