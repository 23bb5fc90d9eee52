import asyncio
import threading

import pytest
import thinkfn


def test_a_text_back_end_gets_the_prompt_on_the_callers_thread():
    calls = []

    def mine(text, *, system, model, api_key, timeout, effort=None):
        calls.append((text, model, api_key, timeout, effort, threading.current_thread()))
        return ["four", "4"][len(calls) - 1]

    thinkfn.register_backend("mine", mine, default_model="small")
    thinkfn.configure("mine", api_key="secret")
    assert thinkfn.call("Count.", returns=int, effort="low") == 4
    assert "<rejected_reply>\nfour" in calls[1][0]
    assert calls[0][1:] == ("small", "secret", 300.0, "low", threading.current_thread())


def test_a_typed_back_end_gets_the_call_itself_and_is_asked_once():
    calls = []

    def typed(instructions, inputs, returns, *, system, timeout):
        calls.append((instructions, inputs, returns, system))
        return '"many"'

    thinkfn.register_backend("typed", typed, typed=True)
    with pytest.raises(thinkfn.InvalidReplyError):
        thinkfn.call("Count.", {"items": {1, 2}}, returns=int, backend="typed")
    assert calls == [("Count.", {"items": {1, 2}}, int, None)]


def test_blocking_and_async_back_ends_both_run_many_at_once():
    together = threading.Barrier(5, timeout=60)

    def blocking(text, **_):
        return str(together.wait())

    async def waiting(text, **_):
        return str(await asyncio.to_thread(together.wait))

    async def gathered():
        return await asyncio.gather(*(thinkfn.acall("Count.", returns=int) for _ in range(5)))

    for backend in (blocking, waiting):
        thinkfn.register_backend("mine", backend, replace=True)
        thinkfn.configure("mine")
        count = thinkfn.function(instructions="Count.")(lambda item: None)
        assert sorted(thinkfn.map(count, range(5))) == list("01234")
        assert sorted(asyncio.run(gathered())) == list(range(5))


def test_only_a_transient_error_is_retried_and_others_pass_through():
    outcomes = [thinkfn.TransientError("busy"), "ok", KeyError("mine"), 5]

    def flaky(text, **_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    thinkfn.register_backend("flaky", flaky)
    assert thinkfn.call("Answer.", backend="flaky") == "ok"
    with pytest.raises(KeyError, match="mine"):
        thinkfn.call("Answer.", backend="flaky")
    with pytest.raises(thinkfn.Error, match="must return a str"):
        thinkfn.call("Answer.", backend="flaky")


def test_names_and_signatures_are_checked():
    def backend(text, **_):
        return "ok"

    thinkfn.register_backend("mine", backend)
    for name in ("mine", "openai", " "):
        with pytest.raises(ValueError, match="back end"):
            thinkfn.register_backend(name, backend)
    with pytest.raises(TypeError, match="a back end must take"):
        thinkfn.register_backend("other", lambda text: "ok")
    with pytest.raises(ValueError, match="built in"):
        thinkfn.unregister_backend("openai")
    thinkfn.unregister_backend("mine")
    thinkfn.unregister_backend("mine")
    with pytest.raises(thinkfn.ConfigError, match="no back end called"):
        thinkfn.call("Answer.", backend="mine")
