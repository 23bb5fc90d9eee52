"""The plain values that calls report."""

from typing import Any, Generic, Literal, NamedTuple, TypeVar

Source = Literal["model", "cache", "journal", "recording"]
T_co = TypeVar("T_co", covariant=True)


class Usage(NamedTuple):
    """What a call, or many, used. `usd` is None if any reply's price is unknown."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float | None = 0.0


class Rejected(NamedTuple):
    """A reply that didn't become a value, and why."""

    reply: str
    reason: str


class Partial:
    """What has arrived of a streamed reply, as plain dicts, lists and scalars.

    Nothing about it is checked: it may lack fields or have the wrong types, and if the reply is sent back, the next one
    starts from nothing.
    """

    checked: Literal[False] = False

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"Partial(unchecked: {self.value!r})"


class Answer(Generic[T_co]):
    """A checked value, with where it came from, the replies sent back first, and what the call used."""

    checked: Literal[True] = True

    def __init__(
        self,
        value: T_co,
        model: str | None,
        source: Source,
        rejected: tuple[Rejected, ...],
        usage: Usage,
        probabilities: dict[Any, Any] | None,
    ) -> None:
        self.value = value
        self.model = model
        self.source = source
        self.rejected = rejected
        self.usage = usage
        self.probabilities = probabilities
        """From Jev: the probability of each possible value or, for a record, such a dict for each field."""

    def __repr__(self) -> str:
        return f"Answer({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
