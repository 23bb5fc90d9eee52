import enum
import json
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import date, datetime, time, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, NewType, TypeVar
from uuid import UUID

import annotated_types
import pydantic
import pytest
import thinkfn
from thinkfn import Field
from typing_extensions import NotRequired, TypeAliasType, TypedDict

T = TypeVar("T")
UserId = NewType("UserId", int)
Json = TypeAliasType("Json", "int | list[Json]")


class Currency(enum.Enum):
    USD = "us-dollar"
    EUR = "euro"


class Priority(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclass(frozen=True)
class Cat:
    name: str


@dataclass
class Dog:
    name: str
    breed: str


@dataclass
class Line:
    """One row of an invoice."""

    item: Annotated[str, "As printed.", Field(min_length=1)]
    quantity: int = field(default=1, metadata={"description": "Whole units.", "ge": 1})
    price: Annotated[Decimal, annotated_types.Gt(Decimal("0.5"))] | None = None
    kind: ClassVar[str] = "line"
    discount: InitVar[int] = 0
    label: str = field(init=False, default="", compare=False)

    def __post_init__(self, discount):
        if discount > 100:
            raise ValueError("no discount is over 100")


@dataclass
class Tree:
    value: int
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Box(Generic[T]):
    content: T
    inner: "Box[T] | None" = None


@dataclass
class DateBox(Box[date]):
    pass


@dataclass
class Shelf(Box[list[T]], Generic[T]):
    top: T | None = None


class Stars(pydantic.BaseModel):
    stars: Annotated[int, Field(le=5)] = 0
    by_year: dict[int, str] = {}


class Movie(TypedDict):
    title: str
    year: "NotRequired[date]"


class Point(NamedTuple):
    x: int
    y: float = 0.0


class Invoice(pydantic.BaseModel):
    number: str = pydantic.Field(alias="invoiceNo", description="Top right.", pattern=r"^\d+$")
    total: Decimal = pydantic.Field(ge=0)
    issued: datetime | None = None
    currency: Currency = Currency.USD
    replaces: "Invoice | None" = None

    @pydantic.field_validator("number")
    @classmethod
    def not_zero(cls, number):
        if number == "0":
            raise ValueError("numbers start at 1")
        return number


@dataclass
class Envelope:
    invoices: list[Invoice]
    sender: Cat


def ask(model, hint, reply):
    model.always(text=reply)
    return thinkfn.call("Answer.", returns=hint, retries=0)


ID = "12345678-1234-5678-1234-567812345678"
BIG = "123456789012345678901234567890"


@pytest.mark.parametrize(
    ("hint", "reply", "value"),
    [
        (str, " ```text``` ", "```text```"),
        (bool, "Yes.", True),
        (int, BIG, int(BIG)),
        (float, "3", 3.0),
        (None, "null", None),
        (Any, '{"a": [1, 2.0]}', {"a": [1, 2.0]}),
        (UserId, "7", 7),
        (Literal["a", 1, True, None], "true", True),
        (Literal[Currency.EUR, "other"], "euro", Currency.EUR),
        (Currency, "USD", Currency.USD),
        (Priority | None, "high", Priority.HIGH),
        (Decimal, f"{BIG}.10", Decimal(f"{BIG}.10")),
        (date, "2027-01-02", date(2027, 1, 2)),
        (datetime, '"2027-01-02T03:04:05.5Z"', datetime(2027, 1, 2, 3, 4, 5, 500_000, timezone.utc)),
        (datetime, "2027-01-02 03:04", datetime(2027, 1, 2, 3, 4)),
        (time, "03:04", time(3, 4)),
        (UUID, ID, UUID(ID)),
        (Path, '"a/b"', Path("a/b")),
        (list, "[1]", [1]),
        (Sequence[float], "[1]", [1.0]),
        (set[int], "[1, 2]", {1, 2}),
        (frozenset[Cat], '[{"name": "a"}]', frozenset({Cat("a")})),
        (tuple[int, ...], "[1, 2, 3]", (1, 2, 3)),
        (tuple[str, date], '["a", "2027-01-02"]', ("a", date(2027, 1, 2))),
        (tuple[()], "[]", ()),
        (dict, '{"a": 1}', {"a": 1}),
        (dict[int, str], '{"1": "a"}', {1: "a"}),
        (dict[Priority, int], '{"2": 0, "low": 1}', {Priority.HIGH: 0, Priority.LOW: 1}),
        (Mapping[date, Currency], '{"2027-01-02": "euro"}', {date(2027, 1, 2): Currency.EUR}),
        (float | int, "3", 3),
        (int | str, '"007"', "007"),
        (Cat | Dog, '{"name": "Rex", "breed": "pug"}', Dog("Rex", "pug")),
        (Dog | Cat, '{"name": "Tom"}', Cat("Tom")),
        (Line, '{"item": "tea", "price": 1.10, "discount": 5}', Line("tea", 1, Decimal("1.10"))),
        (Line, '{"item": "tea", "quantity": null, "price": null, "discount": null}', Line("tea")),
        (Tree, '{"value": 1, "children": [{"value": 2}]}', Tree(1, [Tree(2)])),
        (Box[float], '{"content": 1, "inner": {"content": 2}}', Box(1.0, Box(2.0))),
        (DateBox, '{"content": "2027-01-02"}', DateBox(date(2027, 1, 2))),
        (
            list[Movie],
            '[{"title": "a"}, {"title": "b", "year": "2027-01-02"}]',
            [{"title": "a"}, {"title": "b", "year": date(2027, 1, 2)}],
        ),
        (Shelf[float], '{"content": [1], "top": 2}', Shelf([1.0], None, 2.0)),
        (dict[bool, int], '{"true": 1}', {True: 1}),
        (Point, '{"x": 1}', Point(1, 0.0)),
        (Json, '[1, ["2"]]', [1, [2]]),
        (Annotated[int, pydantic.AfterValidator(abs)], "-3", 3),
        (
            Envelope,
            '{"sender": {"name": "a"}, '
            f'"invoices": [{{"invoiceNo": "2", "total": {BIG}.5, "currency": "EUR", '
            '"issued": "2027-01-02T03:04:05", "replaces": {"invoiceNo": "1", "total": "0"}}]}',
            Envelope(
                [
                    Invoice(
                        invoiceNo="2",
                        total=f"{BIG}.5",
                        issued=datetime(2027, 1, 2, 3, 4, 5),
                        currency=Currency.EUR,
                        replaces=Invoice(invoiceNo="1", total=0),
                    )
                ],
                Cat("a"),
            ),
        ),
    ],
)
def test_values_come_back_as_their_type(model, hint, reply, value):
    assert repr(ask(model, hint, reply)) == repr(value)


@pytest.mark.parametrize(
    ("hint", "reply", "reason"),
    [
        (Annotated[int, Field(ge=1), Field(ge=0)], "0", "expected an integer (at least 1), got 0"),
        (Annotated[list[int] | None, annotated_types.Len(2)], "[1]", "expected at least 2 items, got 1"),
        (Annotated[str, Field(max_length=2)], "abc", 'expected a string (at most 2 characters), got "abc"'),
        (Stars, '{"stars": 99}', "$.stars: expected an integer (at most 5), got 99"),
        (
            Stars,
            '{"by_year": {"01": "a"}}',
            "$.by_year.01: a key must be a string (matching the regex ^-?(0|[1-9][0-9]*)$)",
        ),
        (dict[Currency, int], '{"yen": 1}', '$.yen: a key must be one of "us-dollar", "euro"'),
        (dict[Decimal, int], '{"1.0": 1, "1": 2}', "two of the keys are the same value, written in different ways"),
        (Line, '{"item": "tea", "unit_price": 3}', "$.unit_price: there is no such field"),
        (Line, '{"item": "tea", "quantity": 0}', "$.quantity: expected an integer (at least 1), got 0"),
        (
            list[Line],
            '[{"item": "a", "discount": 101}, {"item": "b"}, {"item": "c", "discount": 200}]',
            "$[0]: no discount is over 100\n$[2]: no discount is over 100",
        ),
        (list[Invoice], '[{"invoiceNo": "0", "total": 1}]', "$[0]: invoiceNo: Value error, numbers start at 1"),
        (
            Invoice,
            '{"invoiceNo": "1", "total": -1}',
            "$.total: expected a string holding a plain decimal number (at least 0), got -1",
        ),
    ],
)
def test_what_does_not_fit_goes_back_with_its_path(model, hint, reply, reason):
    with pytest.raises(thinkfn.InvalidReplyError) as caught:
        ask(model, hint, reply)
    assert caught.value.rejected == ((reply, reason),)


def test_descriptions_and_bounds_reach_the_model(model):
    ask(model, tuple[Line, Invoice], '[{"item": "a"}, {"invoiceNo": "1", "total": 1}]')
    for part in ["One row of an invoice.", "As printed.", "Whole units.", '"minimum":1', "more than 0.5", "Top right."]:
        assert part in model.prompt()
    assert "label" not in model.prompt()
    assert "kind" not in model.prompt()


@dataclass
class HoldsBytes:
    data: bytes


@dataclass
class Kitten:
    name: str


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (list[HoldsBytes], r"can't be asked for <class 'bytes'> \(in HoldsBytes.data\)"),
        (Callable[[], int], "can't be asked for"),
        (enum.Flag("Mode", "READ WRITE"), "can't be asked for"),
        (set[Dog], "isn't hashable"),
        (dict[Point, int], "can't be the key"),
        (Literal[b"a"], "a choice must be among"),
        (Annotated[date, Field(ge=1)], "can't be checked"),
        (Annotated[str, annotated_types.Predicate(str.islower)], "can't be checked"),
        (make_dataclass("Rated", [("stars", int, Field(le=5))]), "can't be a default"),
        (pydantic.create_model("Rated", stars=(int, Field(le=5))), "can't be a default"),
        (
            pydantic.create_model("Deep", a=(int, pydantic.Field(0, validation_alias=pydantic.AliasPath("p", 0)))),
            "alias",
        ),
        (pydantic.create_model("Counts", a=(dict[Priority, int], ...)), "as the keys"),
        (Cat | Kitten, "have the same fields"),
    ],
)
def test_an_unsupported_type_fails_when_declared(hint, message):
    def declared():
        """Answer."""

    declared.__annotations__["return"] = hint
    with pytest.raises(thinkfn.UnsupportedTypeError, match=message):
        thinkfn.function(declared)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is from Python 3.12")
def test_new_generic_syntax(model):
    names = {"dataclass": dataclass, "__name__": __name__}
    exec("@dataclass\nclass Pair[T]:\n left: 'T'\ntype Pairs[U] = list[Pair[U]]", names)
    assert ask(model, names["Pairs"][float], '[{"left": 1}]')[0].left.is_integer()


class Described:
    def __str__(self):
        return "described"


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ([Dog("a", "b"), Point(1)], [{"name": "a", "breed": "b"}, {"x": 1, "y": 0.0}]),
        ({"b": Currency.USD, "a": Priority.LOW}, {"a": 1, "b": "us-dollar"}),
        (pydantic.RootModel[list[str]](["a"]), ["a"]),
        (OrderedDict(b=1, a=2), {"b": 1, "a": 2}),
        ({date(2027, 1, 2): Decimal("1.10"), 3: None}, {"2027-01-02": "1.10", "3": None}),
        ({"pear", "fig", "apple", "date"}, ["apple", "date", "fig", "pear"]),
        (
            [Invoice(invoiceNo="1", total=2)],
            [{"invoiceNo": "1", "total": "2", "issued": None, "currency": "us-dollar", "replaces": None}],
        ),
        ((int(BIG), Path("a"), UUID(ID), Described(), range(2)), [int(BIG), "a", ID, "described", [0, 1]]),
    ],
)
def test_inputs_are_canonical_at_any_depth(model, value, sent):
    model.say("ok")
    thinkfn.call("Answer.", {"x": value})
    assert f'<input name="x">\n{json.dumps(sent, separators=(",", ":"))}\n</input>' in model.prompt()


def looped():
    items = []
    items.append(items)
    return items


def vast():
    items = ["x" * 1000]
    for _ in range(40):
        items = [items, items]
    return items


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [b"\x89PNG"], "bytes mean nothing"),
        (lambda: {"a": object()}, "no text but its address"),
        (lambda: (n for n in [1]), "can be read only once"),
        (lambda: float("nan"), "no way to write nan"),
        (lambda: {1: "a", "1": "b"}, "two keys"),
        (lambda: "\ud800", "surrogates"),
        (looped, "contains itself"),
        (vast, "larger than the limit of 32 MiB"),
        (lambda: [[[None] * 1000] * 1000] * 1000, "more than 4 million values"),
    ],
)
def test_what_cannot_be_sent_is_refused(model, make, message):
    with pytest.raises(thinkfn.InputError, match=f"the input `x` can't be sent: .*{message}"):
        thinkfn.call("Answer.", {"x": make()})
    assert model.count == 0
