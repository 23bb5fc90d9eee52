import asyncio
import itertools
import json
import os
import pickle
import signal
import threading
import time

import pytest
import thinkfn
from conftest import output_of

ROWS = [f"row-{number}." for number in range(40)]


@thinkfn.function
def number(row: str) -> int:
    """Give the row's number."""


@thinkfn.function
async def number_async(row: str) -> int:
    """Give the row's number."""


async def own_coroutine(row):
    return await number_async(row)


CALLABLES = [number, number_async, lambda row: number(row), lambda row: number_async(row), own_coroutine]


async def collect(results):
    return [result async for result in results]


MAPS = [
    thinkfn.map,
    lambda *arguments, **options: asyncio.run(thinkfn.amap(*arguments, **options)),
    lambda *arguments, **options: list(thinkfn.imap(*arguments, **options)),
]


@pytest.mark.parametrize("func", CALLABLES)
@pytest.mark.parametrize("run", MAPS)
def test_any_callable_is_mapped_in_order_at_the_given_width(model, run, func):
    model.echo(delay_ms=150)
    assert run(func, iter(ROWS), workers=20) == list(range(40))
    assert model.seen["peak"] == 20


def test_a_failed_item_does_not_stop_the_others(model):
    model.echo(when=[["row-1.", {"text": "?"}]])
    with pytest.raises(thinkfn.MapError, match="2 of 4 items failed") as caught:
        thinkfn.map(lambda row: 6 // number(row), ROWS[:4])
    failed = pickle.loads(pickle.dumps(caught.value))
    assert failed.results == [None, None, 3, 2]
    assert {at: type(error) for at, error in failed.errors.items()} == {
        0: ZeroDivisionError,
        1: thinkfn.InvalidReplyError,
    }


@pytest.mark.parametrize("func", CALLABLES)
def test_a_bad_key_stops_a_map_at_once(model, func):
    model.always(status=401)
    with pytest.raises(thinkfn.MapError) as caught:
        thinkfn.map(func, ROWS, workers=4)
    assert isinstance(caught.value.__cause__, thinkfn.AuthError)
    assert len(caught.value.errors) == 40
    assert model.count <= 4
    with pytest.raises(thinkfn.AuthError):
        list(thinkfn.imap(func, ROWS))


def test_a_lazy_map_yields_errors_in_place_and_takes_an_endless_iterable(model):
    model.echo(when=[["row-1.", {"text": "?"}]])
    first, second, third = itertools.islice(thinkfn.imap(number, (f"row-{n}." for n in itertools.count())), 3)
    assert (first, type(second), third) == (0, thinkfn.InvalidReplyError, 2)


def test_a_lazy_map_yields_while_its_source_is_slow(model):
    taken = []

    def rows():
        for row in ROWS:
            taken.append(row)
            yield row
            time.sleep(0.3)

    model.echo()
    assert next(thinkfn.imap(number, rows())) == 0
    assert len(taken) < 8


def test_a_lazy_map_gives_its_results_before_its_iterables_error(model):
    def rows():
        yield from ROWS[:2]
        raise OSError("the disk went away")

    model.echo()
    results = thinkfn.imap(number, rows())
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(OSError, match="went away"):
        next(results)


def test_maps_work_inside_an_event_loop_and_each_other(model):
    async def main():
        lazily = await collect(thinkfn.aimap(own_coroutine, ROWS[:3]))
        return lazily, thinkfn.map(lambda row: thinkfn.map(own_coroutine, [row, row]), ROWS[:2])

    model.echo()
    assert asyncio.run(main()) == ([0, 1, 2], [[0, 0], [1, 1]])
    assert thinkfn.map(number, []) == []
    with pytest.raises(ValueError, match="workers"):
        thinkfn.map(number, ROWS, workers=0)


def test_async_calls_need_no_thread_each(model):
    async def main():
        await thinkfn.acall("Warm up.", {"row": ROWS[0]}, returns=int)
        before = threading.active_count()
        calls = asyncio.gather(*(number_async(row) for row in ROWS * 5))
        await asyncio.sleep(0.1)
        return threading.active_count() - before, await calls

    model.echo(delay_ms=500)
    assert asyncio.run(main()) == (0, list(range(40)) * 5)
    assert model.seen["peak"] == 200


@pytest.mark.parametrize(
    "start", [lambda: number_async("a"), *(lambda f=f: thinkfn.amap(f, "ab", workers=1) for f in CALLABLES)]
)
def test_cancelling_a_task_stops_its_request(model, start):
    async def main():
        task = asyncio.ensure_future(start())
        await asyncio.to_thread(model.wait_for, in_flight=1)
        task.cancel()
        await asyncio.to_thread(model.wait_for, in_flight=0)
        return task.cancelled()

    model.always(fault="pings")
    assert asyncio.run(main())
    assert model.count == 1


@pytest.mark.parametrize(
    ("work", "requests"),
    [
        ("ask('a')", 1),
        ("asyncio.run(thinkfn.acall('Answer.'))", 1),
        ("thinkfn.map(ask, 'abcdef', workers=2)", 2),
        ("thinkfn.map(lambda row: ask(row), 'abcdef', workers=2)", 2),
    ],
)
def test_ctrl_c_stops_requests_in_a_program_that_lives_on(model, program, work, requests):
    model.always(fault="pings")
    process = program(f"""
        import asyncio, time, thinkfn
        thinkfn.configure(trace="trace.jsonl")
        ask = thinkfn.function(instructions="Answer.")(lambda row: None)
        try:
            {work}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            time.sleep(600)
    """)
    model.wait_for(in_flight=requests)
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    model.wait_for(in_flight=0)
    assert model.count == requests
    with open("trace.jsonl") as trace:
        assert json.loads(trace.readline())["error"] == "the call was cancelled"


def test_an_interrupt_inside_a_check_ends_the_whole_map(model):
    def interrupt(_):
        raise KeyboardInterrupt

    model.play(replies=[{"value": "ok"}], otherwise={"fault": "pings"})
    with pytest.raises(KeyboardInterrupt):
        thinkfn.map(thinkfn.function(instructions="Answer.", ensure=interrupt)(lambda row: None), ROWS)
    model.wait_for(in_flight=0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_calls_work_after_fork(model, program):
    model.echo()
    process = program("""
        import asyncio, multiprocessing, warnings, thinkfn
        warnings.simplefilter("ignore", DeprecationWarning)

        @thinkfn.function
        def number(row: str) -> int:
            "Give the row's number."

        def every_way(row):
            asked = lambda row: thinkfn.acall("Give it.", {"row": row}, returns=int)
            return number(row) + asyncio.run(asked(row)) + thinkfn.map(asked, [row])[0]

        every_way("row-0")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(every_way, ["row-1", "row-2", "row-3"]), every_way("row-4"))
    """)
    assert output_of(process) == "[3, 6, 9] 12"


def test_importing_is_light(program):
    process = program("""
        import sys, thinkfn
        thinkfn.function(instructions="Answer.")(lambda row: None)
        print(sorted({"asyncio", "dataclasses", "inspect", "json", "concurrent"} & set(sys.modules)))
    """)
    assert output_of(process) == "[]"
