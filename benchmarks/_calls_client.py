"""One library making typed calls: `_calls_client.py LIBRARY each|map COUNT WIDTH`. It prints its times as JSON."""

import os
import sys
import time
from collections.abc import Callable

PROMPT = "Score how soon this ticket needs an answer: 1 is next week, 5 is now."
MODEL = "claude-sonnet-5-5"

Calls = tuple[Callable[[str], int], Callable[[list[str]], list[int]]]


def thunc_style(name: str, width: int) -> Calls:
    library = __import__(name)
    library.configure(backend="anthropic", model=MODEL)

    @library.function(instructions=PROMPT)
    def urgency(ticket: str) -> int: ...

    return urgency, lambda tickets: library.map(urgency, tickets, workers=width)


def baml_source(functions: list[str], returns: str) -> str:
    options = f'model "{MODEL}"\n api_key "dummy"\n base_url "{os.environ["ANTHROPIC_BASE_URL"]}"'
    prompt = PROMPT + ' {{ ctx.output_format }} {{ _.role("user") }} {{ ticket }}'
    return f"client<llm> C {{\n provider anthropic\n options {{\n {options}\n }}\n}}\n" + "".join(
        f'function {name}(ticket: string) -> {returns} {{\n client C\n prompt #"{prompt}"#\n}}\n' for name in functions
    )


def baml(width: int) -> Calls:
    import baml_py

    source = baml_source(["Urgency"], "int")
    environment = dict(os.environ)
    runtime = baml_py.BamlRuntime.from_files("baml_src", {"urgency.baml": source}, environment)
    rest = (runtime.create_context_manager(), None, None, [], environment, {})

    def urgency(ticket: str) -> int:
        return runtime.call_function_sync("Urgency", {"ticket": ticket}, *rest).cast_to(sys, sys, sys, False, runtime)

    def many(tickets: list[str]) -> list[int]:
        import asyncio

        async def one(ticket: str, gate: asyncio.Semaphore) -> int:
            async with gate:
                result = await runtime.call_function("Urgency", {"ticket": ticket}, *rest)
                return result.cast_to(sys, sys, sys, False, runtime)

        async def gathered() -> list[int]:
            gate = asyncio.Semaphore(width)
            return await asyncio.gather(*(one(ticket, gate) for ticket in tickets))

        return asyncio.run(gathered())

    return urgency, many


def main(library: str, mode: str, count: int, width: int) -> None:
    one, many = baml(width) if library == "baml" else thunc_style(library, width)
    tickets = [f"Order {number} was charged twice." for number in range(count)]
    if mode == "each":
        assert one("The first call, which isn't timed here.") == 4
    wall, cpu = time.perf_counter(), time.process_time()
    answers = many(tickets) if mode == "map" else [one(ticket) for ticket in tickets]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert answers == [4] * count
    print(f'{{"wall": {wall}, "cpu": {cpu}}}', flush=True)
    if (library, mode) == ("baml", "map"):
        # Its threads sometimes crash an interpreter that is shutting down.
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
