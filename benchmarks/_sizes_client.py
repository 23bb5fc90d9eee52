"""One library making one large call: `_sizes_client.py LIBRARY CASE SIZE`. It prints its time, or null, as JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from typing import Any

from _calls_client import MODEL, baml_source

name, case, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
text = ("Order <1182> was charged twice, café.\n" * size)[: size if case == "input" else 100]
fields = [f"field_{number}" for number in range(size if case == "fields" else 1)]
Work = Callable[[], Any] | None


@dataclass
class Item:
    name: str
    quantity: int


def thunc_style() -> Work:
    library = __import__(name)
    library.configure(model=MODEL)

    def declare(returns: object) -> Any:
        def ask(ticket: str) -> None:
            """Answer."""

        ask.__annotations__["return"] = returns
        return library.function(ask)

    ask = declare(
        {"input": int, "fields": make_dataclass("Wide", [(name, int) for name in fields])}.get(case, list[Item])
    )
    if case == "declare":
        return lambda: [declare(list[Item]) for _ in range(size)]
    if case == "stream":
        return (lambda: list(ask.stream(text))[-1].value) if hasattr(ask, "stream") else None
    return lambda: ask(text)


def baml() -> Work:
    import baml_py

    environment, names = dict(os.environ), [f"F{number}" for number in range(size if case == "declare" else 1)]
    source = "class Item {\n name string\n quantity int\n}\nclass Wide {\n" + " int\n".join(fields) + " int\n}\n"
    source += baml_source(names, {"input": "int", "fields": "Wide"}.get(case, "Item[]"))
    runtime = baml_py.BamlRuntime.from_files("baml_src", {"f.baml": source}, environment)
    rest = (runtime.create_context_manager(), None, None, [], environment, {})
    if case == "declare":
        return lambda: [baml_py.BamlRuntime.from_files("baml_src", {"f.baml": source}, environment)] * size
    if case == "stream" or "OPENAI_API_KEY" in environment:
        return None
    return lambda: runtime.call_function_sync("F0", {"ticket": text}, *rest).cast_to(sys, sys, sys, False, runtime)


work, cpu = baml() if name == "BAML" else thunc_style(), None
if work:
    work()
    began = time.process_time()
    results = [work() for _ in range(3)]
    cpu = (time.process_time() - began) / len(results)
    assert results[0] == 4 if case == "input" else len(getattr(results[0], "__dict__", results[0])) == size
print(json.dumps({"cpu": cpu}))
