"""Thirty typed calls on small real models: `local_model.py GGUF...`.

A value is valid if it has the type, and right if it is also the expected one, ignoring case and order. The cases and
their expected values are model-written.
"""

import json
import sys
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Any, Literal

import thinkfn
from _table import print_table


@dataclass
class Person:
    name: str
    age: int


@dataclass
class Order:
    item: str
    quantity: int


Mood = Literal["positive", "negative"]
Team = Literal["billing", "shipping", "technical"]
MOOD, TEAM = "Classify the sentiment of the review.", "Which team should handle the ticket?"
WHO, WHAT = "Extract the person's name and age.", "Extract the item and the quantity ordered."
CASES = [
    (int, "How old is the person?", "Maria is 34 years old.", 34),
    (int, "How many apples were bought?", "I bought 12 apples today.", 12),
    (int, "In which year did it open?", "The bridge opened in 1937.", 1937),
    (int, "Compute the sum.", "2 + 3", 5),
    (int, "What is the room number?", "We meet in room 408 after lunch.", 408),
    (int, "Write the number with digits.", "seven", 7),
    (bool, "Is the text about an animal?", "The dog barked all night.", True),
    (bool, "Is the text about an animal?", "The invoice is due on Friday.", False),
    (bool, "Is the text a question?", "Where is the station?", True),
    (bool, "Is the text written in French?", "Good morning, my friend.", False),
    (bool, "Does the customer want a refund?", "Please give me my money back.", True),
    (bool, "Is the statement true?", "Fire is cold.", False),
    (Mood, MOOD, "I love this phone, it is great.", "positive"),
    (Mood, MOOD, "Terrible. It broke on day one.", "negative"),
    (Mood, MOOD, "The worst meal I have ever had.", "negative"),
    (Team, TEAM, "My card was charged twice.", "billing"),
    (Team, TEAM, "My parcel has not arrived.", "shipping"),
    (Team, TEAM, "The app crashes on start.", "technical"),
    (list[str], "List the fruits mentioned.", "I ate an apple and a banana.", ["apple", "banana"]),
    (list[str], "List the cities mentioned.", "We flew from Paris to Rome.", ["Paris", "Rome"]),
    (list[str], "List the people's names.", "Tom met Anna and Bob.", ["Tom", "Anna", "Bob"]),
    (list[str], "List the colours mentioned.", "The flag is red and white.", ["red", "white"]),
    (list[str], "List the languages mentioned.", "She codes in Rust and Go.", ["Rust", "Go"]),
    (list[str], "List the animals mentioned.", "A cat chased a mouse.", ["cat", "mouse"]),
    (Person, WHO, "Alice is 30 years old.", {"name": "Alice", "age": 30}),
    (Person, WHO, "Omar just turned 52.", {"name": "Omar", "age": 52}),
    (Person, WHO, "At 19, Chen moved abroad.", {"name": "Chen", "age": 19}),
    (Order, WHAT, "Please send 3 pencils.", {"item": "pencils", "quantity": 3}),
    (Order, WHAT, "We need 40 chairs.", {"item": "chairs", "quantity": 40}),
    (Order, WHAT, "Order 2 lamps for me.", {"item": "lamps", "quantity": 2}),
]


def comparable(value: Any) -> str:
    value = asdict(value) if is_dataclass(value) else value
    return json.dumps(sorted(value, key=str.lower) if isinstance(value, list) else value, sort_keys=True).lower()


def score(model: str) -> list[object]:
    valid = right = 0
    for returns, instructions, text, expected in CASES:
        try:
            value = thinkfn.call(
                instructions, {"text": text}, returns=returns, backend="local", model=model, max_tokens=48
            )
        except (thinkfn.CutOffError, thinkfn.InvalidReplyError) as error:
            print(f"{instructions} {text} -> {error.rejected[-1]}", file=sys.stderr)
        else:
            valid += 1
            right += comparable(value) == comparable(expected)
    return [Path(model).stem, len(CASES), valid, right]


if __name__ == "__main__":
    print_table(["Model", "Calls", "Valid", "Right"], [score(model) for model in sys.argv[1:]])
