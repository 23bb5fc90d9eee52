"""The plain values that calls report."""

from typing import Generic, NamedTuple, TypeVar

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


class Answer(Generic[T_co]):
    """A checked value, with the model that gave it, the replies sent back first, and what the call used."""

    def __init__(self, value: T_co, model: str | None, rejected: tuple[Rejected, ...], usage: Usage) -> None:
        self.value = value
        self.model = model
        self.rejected = rejected
        self.usage = usage

    def __repr__(self) -> str:
        return f"Answer({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
