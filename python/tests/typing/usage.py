"""What type checkers must see. Each `ignore` marks a mistake that they must catch."""

# pyright: strict, reportUnnecessaryTypeIgnoreComment=true, reportReturnType=false
# mypy: disable-error-code="empty-body"

from dataclasses import dataclass
from typing import Literal

import thinkfn
from typing_extensions import assert_type


@dataclass
class Person:
    name: str


@thinkfn.function
def urgency(ticket: str) -> int:
    """Rate it."""
    ...


@thinkfn.function(retries=1, effort="low")
async def people(text: str) -> list[Person]:
    """Find them."""
    ...


class Desk:
    @thinkfn.function
    def team(self, ticket: str) -> Literal["sales", "support"]:
        """Route it."""
        ...


assert_type(urgency("a"), int)
assert_type(urgency.answer("a").value, int)
assert_type(Desk().team("a"), Literal["sales", "support"])
assert_type(thinkfn.call("Say it."), str)
assert_type(thinkfn.call("Pick.", returns=Literal["a", "b"]), Literal["a", "b"])
assert_type(thinkfn.call("Find.", {"text": "a"}, returns=Person | None), Person | None)
assert_type(thinkfn.map(urgency, ["a"]), list[int])
assert_type(thinkfn.map(people, ["a"], workers=2), list[list[Person]])
assert_type(next(thinkfn.imap(urgency, ["a"])), int | Exception)


async def main() -> None:
    assert_type(await people("a"), list[Person])
    assert_type(await thinkfn.acall("Count.", returns=list[int]), list[int])
    assert_type(await thinkfn.amap(people, ["a"]), list[list[Person]])


fixer = thinkfn.Agent("fixer", workdir=".", permissions=["write"], system=thinkfn.prompts.CODING)


@fixer.task
def fix(name: str) -> bool:
    """Fix it."""
    raise NotImplementedError


assert_type(fix("a"), bool)
assert_type(fixer.run(fix, "a"), thinkfn.Run[bool])
assert_type(fixer.call("Find.", returns=Person | None), Person | None)
assert_type(fixer.conversation(returns=int).send("Count.").value, int)

fixer.run(fix, 1)  # type: ignore
urgency(1)  # type: ignore
thinkfn.map(urgency, [1])  # type: ignore
thinkfn.call("Say it.", effort="huge")  # type: ignore
thinkfn.function(retry=1)  # type: ignore

for update in urgency.stream("a"):
    if isinstance(update, thinkfn.Answer):
        assert_type(update.value, int)

with thinkfn.durable("job"), thinkfn.budget(usd=5) as spent:
    assert_type(spent.usd, float | None)
