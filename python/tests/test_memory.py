"""Durable jobs, the cache and budgets."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta

import pytest
import thinkfn
from conftest import output_of, wait_until

ROWS = [f"row-{number}." for number in range(30)]


@thinkfn.function
def number(row: str) -> int:
    """Give the row's number."""


@dataclass
class Due:
    on: date


class Desk:
    @thinkfn.function(cache=True)
    def due(self, text: str) -> Due:
        """Find the date."""


def in_own_threads(func, rows):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(func, rows))


WAYS = [
    lambda rows: [number(row) for row in rows],
    lambda rows: thinkfn.map(number, rows),
    lambda rows: thinkfn.map(lambda row: number(row), rows),
    lambda rows: asyncio.run(thinkfn.amap(number, rows)),
    lambda rows: in_own_threads(number, rows),
]


@pytest.mark.parametrize("way", WAYS)
def test_a_durable_block_and_a_budget_cover_every_way_of_calling(model, way):
    model.echo()
    with thinkfn.durable("job"), thinkfn.budget() as spent:
        way(ROWS[:20])
    with thinkfn.durable("job"):
        assert way(ROWS[::-1]) == list(range(30))[::-1]
        assert number.answer("row-99.").source == "model"
    assert (model.count, spent.tokens, spent.usd) == (31, 20 * 55, pytest.approx(0.006))
    with thinkfn.durable("job", fresh=True):
        number(ROWS[0])
    assert model.count == 32


def test_replies_are_recorded_even_if_a_lazy_map_is_never_read_again(model):
    model.echo(delay_ms=100)
    with thinkfn.durable("job"), thinkfn.budget() as spent:
        results = thinkfn.imap(number, ROWS, workers=30)
        next(results)
        wait_until(lambda: spent.usage.requests == 30)
        # It runs after all of them, on the same thread.
        number("row-99.")
        results.close()
    with thinkfn.durable("job"):
        assert thinkfn.map(number, ROWS) == list(range(30))
    assert model.count == 31


def test_blocks_in_other_threads_and_tasks_stay_their_own(model):
    async def task(rows):
        with thinkfn.budget() as spent:
            for row in rows:
                await thinkfn.acall("Give it.", {"row": row}, returns=int)
        return spent.usage.requests

    async def both():
        return await asyncio.gather(task(ROWS[:2]), task(ROWS[:5]))

    model.echo()
    assert asyncio.run(both()) == [2, 5]

    entered, done = threading.Event(), threading.Event()

    def spend_nothing():
        with thinkfn.budget(tokens=0):
            entered.set()
            done.wait()

    threading.Thread(target=spend_nothing).start()
    entered.wait()
    try:
        assert number(ROWS[3]) == 3
    finally:
        done.set()


def test_after_sigkill_a_job_repeats_only_what_was_in_flight(model, program):
    source = """
        import thinkfn

        @thinkfn.function
        def number(row: str) -> int:
            "Give the row's number."

        with thinkfn.durable("rows"):
            print(thinkfn.map(number, [f"row-{n}." for n in range(5000)], workers=32) == list(range(5000)))
    """
    model.echo(delay_ms=5, forget=True)
    process = program(source)
    wait_until(lambda: model.count >= 2500)
    process.kill()
    process.wait()
    assert output_of(program(source)) == "True"
    assert 5000 <= model.count <= 5032


def test_forked_workers_share_the_journal_and_the_cache(model, program):
    source = """
        import multiprocessing, warnings, thinkfn
        warnings.simplefilter("ignore", DeprecationWarning)

        @thinkfn.function(cache=True)
        def number(row: str) -> int:
            "Give the row's number."

        with thinkfn.durable("rows"):
            number("row-0.")
            with multiprocessing.get_context("fork").Pool(4) as pool:
                print(sum(pool.map(number, [f"row-{n}." for n in range(200)])), thinkfn.clear_cache())
    """
    model.echo()
    assert [output_of(program(source)) for _ in range(2)] == ["19900 200", "19900 0"]
    assert model.count == 200


def test_a_store_from_a_newer_version_is_refused(model, tmp_path):
    (tmp_path / ".thinkfn").mkdir()
    connection = sqlite3.connect(tmp_path / ".thinkfn" / "store.sqlite")
    connection.execute("PRAGMA user_version = 2")
    connection.close()
    with (
        pytest.raises(thinkfn.ConfigError, match="has format 2, but this thinkfn reads up to 1"),
        thinkfn.durable("job"),
    ):
        pass
    with pytest.raises(thinkfn.ConfigError, match="upgrade thinkfn"):
        thinkfn.call("Answer.", cache=True)
    assert model.count == 0


def test_a_job_stops_asking_once_its_answers_cannot_be_recorded(model, program):
    model.play(otherwise={"value": "x" * 50_000})
    process = program("""
        import resource, thinkfn
        with thinkfn.durable("rows"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
            try:
                thinkfn.map(lambda n: thinkfn.call(f"Say {n}."), range(100), workers=1)
            except thinkfn.MapError as error:
                print(type(error.__cause__).__name__, sum(result is not None for result in error.results))
    """)
    assert output_of(process) == f"StoreError {model.count}"
    assert model.count < 10


def test_a_hit_is_built_afresh_and_the_cache_can_be_listed_and_cleared(model):
    model.always(value={"on": "2027-01-02"})
    first, second = Desk().due("a"), Desk().due.answer("a")
    assert (second.value, second.value is first, second.source, model.count) == (
        Due(date(2027, 1, 2)),
        False,
        "cache",
        1,
    )

    def fill():
        Desk().due("a")
        thinkfn.call("Find it.", returns=Due, cache=True, name="find", cache_ttl=timedelta(days=1))
        thinkfn.call("Find it.", returns=Due, cache=True)

    fill()
    groups = thinkfn.cache_info()
    assert [group[:3] for group in groups] == [("find", None, 1), ("Desk.due", __name__, 1), (None, None, 1)]
    assert groups[0].newest.tzinfo is not None
    for function in (Desk.due, Desk().due, "Desk.due", f"{__name__}.Desk.due", "find"):
        fill()
        assert thinkfn.clear_cache(function) == 1
    assert (thinkfn.clear_cache(older_than=timedelta(hours=1)), thinkfn.clear_cache(older_than=0)) == (0, 2)
    for wrong, kind in [
        ({"function": ""}, ValueError),
        ({"older_than": -1}, ValueError),
        ({"function": len}, TypeError),
    ]:
        with pytest.raises(kind):
            thinkfn.clear_cache(**wrong)


def test_a_budget_stops_a_map_and_the_error_keeps_its_results(model):
    model.echo()
    thinkfn.configure(model="mine", prices={"mine": {"input": 10_000, "output": 100_000}})
    with thinkfn.budget(usd=5) as spent, pytest.raises(thinkfn.MapError) as caught:
        thinkfn.map(number, ROWS, workers=30)
    assert isinstance(caught.value.__cause__, thinkfn.BudgetError)
    assert (len(caught.value.errors), spent.usd, caught.value.usage.usd, model.count) == (25, 5.0, 5.0, 5)


def test_a_temperature_is_sent_where_it_is_taken_and_is_part_of_the_key(model):
    model.always(text="ok")
    for backend, temperature in (("openai", 0), ("openai", 0.5), ("openai-chat", 0.5), ("anthropic", 0.5)):
        thinkfn.call("Answer.", backend=backend, temperature=temperature, cache=True)
    assert [request["body"].get("temperature") for request in model.seen["requests"]] == [0, 0.5, 0.5, None]
    with pytest.raises(thinkfn.ConfigError, match="from 0 to 2"):
        thinkfn.configure(temperature=3)


def test_a_budget_or_a_job_with_no_block_warns():
    with pytest.warns(RuntimeWarning, match=r"with thinkfn.budget\(") as warned:
        thinkfn.budget(usd=5)
    with pytest.warns(RuntimeWarning, match=r"with thinkfn.durable\("):
        thinkfn.durable("job")
    assert warned[0].filename == __file__
