"""Every test gets a cleared environment, a scratch home and folder, and a stand-in for both APIs."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import urllib.request

import pytest
import thinkfn.testing

pytest.register_assert_rewrite("agents", "crews")

KEY = "sk-dummy-0123456789"
PASSED_ON = ("PATH", "CI")

# Under `nohup` or `&` these are ignored, and would be by the programs that tests signal. A handler isn't inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


class StandIn:
    def __init__(self, url):
        self.url = url
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def play(self, **script):
        self.opener.open(f"{self.url}/_script", json.dumps(script).encode()).close()

    def say(self, *texts):
        self.play(replies=[{"text": text} for text in texts])

    def always(self, **reply):
        self.play(otherwise=reply)

    def echo(self, delay_ms=0, **script):
        """Answer each `row-N` with N."""
        self.play(otherwise={"number_after": "row-", "delay_ms": delay_ms}, **script)

    @property
    def seen(self):
        with self.opener.open(f"{self.url}/_seen") as response:
            return json.load(response)

    @property
    def count(self):
        return self.seen["count"]

    def body(self, position=-1):
        return self.seen["requests"][position]["body"]

    def prompt(self, position=-1):
        return self.body(position)["messages"][0]["content"]

    def wait_for(self, **counts):
        wait_until(lambda: all(self.seen[name] == count for name, count in counts.items()))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def installed(variable):
    """The path of a real component that scripts/test installs."""
    if not ORIGINAL_ENVIRONMENT.get(variable):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{variable} is not set; run scripts/test")
    return ORIGINAL_ENVIRONMENT[variable]


ORIGINAL_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def server():
    with subprocess.Popen(
        [installed("TEST_STANDIN")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield StandIn(process.stdout.readline().strip())


@pytest.fixture(autouse=True)
def model(server, monkeypatch, tmp_path):
    for name in set(os.environ) - set(PASSED_ON):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.chdir(tmp_path)
    server.play()
    with thinkfn.testing.isolated():
        yield server


@pytest.fixture
def work(model, tmp_path):
    import agents

    return agents.Work(tmp_path / "work", model)


@pytest.fixture
def repo(model, tmp_path, monkeypatch):
    import crews

    monkeypatch.setenv("THINKFN_WORKTREES", str(tmp_path / "worktrees"))
    monkeypatch.setenv("THINKFN_NO_HERDR", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    repo = crews.Repo(tmp_path)
    yield repo
    repo.stop()


@pytest.fixture
def program(tmp_path):
    """Starts a Python program, and kills any that is left at the end."""
    started = []

    def start(source, *arguments):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(source))
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, path, *arguments], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def output_of(process):
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return output.strip()
