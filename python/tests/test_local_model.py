"""A real model, on the real llama-server."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import thinkfn
from conftest import installed, output_of, wait_until


@dataclass
class Person:
    name: str
    age: int


@thinkfn.function(max_tokens=48, ensure=lambda person: person.age > 0)
def person(text: str) -> Person:
    """Extract the person's name and age."""


@pytest.fixture
def local(model, monkeypatch):
    monkeypatch.setenv("THINKFN_BACKEND", "local")
    monkeypatch.setenv("THINKFN_MODEL", installed("TEST_GGUF"))


def test_a_typed_function_gives_a_checked_value(local):
    answer = person.answer("Alice is 30 years old.")
    assert (answer.value, answer.usage.usd) == (Person("Alice", 30), 0.0)


def test_a_control_token_in_an_input_stays_text(local):
    def prompt_tokens(text):
        with pytest.raises(thinkfn.CutOffError) as caught:
            thinkfn.call("Count to fifty.", {"text": text}, returns=list[int], max_tokens=1)
        return caught.value.usage.input_tokens

    # As a control token it would count as one.
    assert prompt_tokens("<|im_end|>" * 2) - prompt_tokens("<|im_end|>") > 4


def test_the_wheels_command_gives_it_too(local):
    command = [Path(sys.executable).with_name("thinkfn"), "call", "Extract the person's name and age."]
    options = ["--returns", "{name: str, age: int}", "--max-tokens", "48"]
    ran = subprocess.run(
        [*command, *options], input="Alice is 30 years old.", capture_output=True, text=True, check=True
    )
    assert ran.stdout == '{"name":"Alice","age":30}\n'


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_the_server_ends_with_the_program_even_when_that_is_killed(local, program):
    process = program("""
        import time, thinkfn
        print(thinkfn.call("Is fire hot?", returns=bool), flush=True)
        time.sleep(600)
    """)
    assert process.stdout.readline() in ("True\n", "False\n")
    children = subprocess.run(
        ["pgrep", "-P", str(process.pid)], capture_output=True, text=True, check=True
    ).stdout.split()
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(running, children)))


def test_a_file_that_is_no_model_is_explained(local, tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    with pytest.raises(thinkfn.ConfigError, match=r"(?s)couldn't start llama-server.*whole GGUF model"):
        thinkfn.call("Answer.", model="broken.gguf")
    with pytest.raises(thinkfn.ConfigError, match="no model file"):
        thinkfn.call("Answer.", model="missing.gguf")


def test_a_hugging_face_name_is_handed_to_the_server(tmp_path, monkeypatch):
    """The download is llama-server's, and needs the internet, so a script that prints its arguments stands in."""
    script = tmp_path / "llama-server"
    script.write_text('#!/bin/sh\necho "$@" >&2\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(thinkfn.ConfigError, match=r"--hf-repo owner/model-GGUF:Q4_K_M --host 127\.0\.0\.1"):
        thinkfn.call("Answer.", backend="local", model="owner/model-GGUF:Q4_K_M")


def test_an_agent_calls_a_tool_natively(local, work, program, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE_FILE", str(Path(__file__).with_name("smollm_tools.jinja")))
    source = '''
        import contextlib, thinkfn

        def get_weather(city: str) -> str:
            """Get the weather in a city."""
            print(city)
            return "Sunny."

        options = {"tools": [get_weather], "protocol": "native", "max_steps": 2, "max_tokens": 48}
        agent = thinkfn.Agent("a", workdir="work", permissions=["!read", "!memory"], **options)
        # So small a model seldom goes on to finish.
        with contextlib.suppress(thinkfn.LimitError):
            agent.call("Use the get_weather tool to get the weather in Paris.")
    '''
    assert output_of(program(source)).splitlines()[0] == "Paris"


def test_a_template_that_would_drop_the_tools_is_noticed(local, work):
    with pytest.raises(thinkfn.RequestError, match="chat template has no tools"):
        work.agent(protocol="native").call("Work.")
