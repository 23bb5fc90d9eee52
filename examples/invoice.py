"""Read an invoice from a PDF or a photo, and make sure that it adds up: `invoice.py FILE`."""

import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import thinkfn


@dataclass
class Line:
    item: str
    amount: Annotated[Decimal, "The line's total. Tax and postage are lines too."]


@dataclass
class Invoice:
    vendor: str
    due: date | None
    lines: list[Line]
    total: Decimal

    def __post_init__(self) -> None:
        # The model is told this reason, and tries again.
        if (added := sum(line.amount for line in self.lines)) != self.total:
            raise ValueError(f"the lines add up to {added}, not {self.total}")


@thinkfn.function
def extract(scan: thinkfn.Document) -> Invoice:
    """Read this invoice."""
    ...


invoice = extract(thinkfn.Document(sys.argv[1]))
print(f"{invoice.vendor}: {invoice.total} in {len(invoice.lines)} lines, due {invoice.due or 'now'}")
