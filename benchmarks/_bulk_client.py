"""One library doing bulk work: `_bulk_client.py LIBRARY map|fill|hit COUNT [HITS]`. It prints its time as JSON."""

import random
import sys
import time

library, mode, count = __import__(sys.argv[1]), sys.argv[2], int(sys.argv[3])


@library.function(cache=mode != "map")
def urgency(ticket: str) -> int:
    """Score how soon this ticket needs an answer: 1 is next week, 5 is now."""


numbers = random.sample(range(count), int(sys.argv[4])) if mode == "hit" else range(count)
tickets = [f"Order {number} was charged twice." for number in numbers]
urgency(tickets[0])
began = time.perf_counter()
answers = [urgency(ticket) for ticket in tickets] if mode == "hit" else library.map(urgency, tickets)
print(f'{{"wall": {time.perf_counter() - began}}}')
assert answers == [4] * len(tickets)
