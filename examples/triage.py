"""Sort an inbox by team and urgency: `triage.py [FILE]`, with one message on each line.

Run it again and it asks only about the messages that it has no answer for.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import thinkfn


@dataclass
class Triage:
    team: Literal["billing", "shipping", "technical"]
    urgency: Annotated[int, thinkfn.Field("1 can wait a week, 5 needs an answer now.", ge=1, le=5)]


@thinkfn.function
def triage(message: str) -> Triage:
    """Choose the team that should answer this customer's message, and rate its urgency."""
    ...


inbox = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("inbox.txt")
messages = inbox.read_text().splitlines()

with thinkfn.durable("triage"), thinkfn.budget(tokens=1_000_000) as spent:
    results = thinkfn.map(triage, messages)

for result, message in sorted(zip(results, messages, strict=True), key=lambda pair: -pair[0].urgency):
    print(f"{result.urgency}  {result.team:9}  {message}")
print(f"{spent.usage.requests} requests, {spent.tokens} tokens", file=sys.stderr)
