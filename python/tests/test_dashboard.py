"""The real dashboard, in a real terminal."""

import os
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import installed, wait_until
from crews import THINKFN, is_alive

SCRIPT = """
import os, pathlib, thinkfn
pathlib.Path("pid").write_text(str(os.getpid()))
print("hello from the program")
thinkfn.call("Count.", {"text": "apples"}, returns=int, name="count")
thinkfn.call("Wait.", {"text": "pears"}, name="wait")
"""


class Tmux:
    def __init__(self, socket):
        self.command = [installed("TEST_TMUX"), "-u", "-f", "/dev/null", "-S", socket]

    def __call__(self, *arguments):
        return subprocess.run([*self.command, *arguments], capture_output=True, text=True, check=True).stdout

    def shows(self, *parts):
        wait_until(lambda: all(part in self("capture-pane", "-p", "-S", "-100") for part in parts))

    def modes(self):
        return self("display-message", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}").strip()


@pytest.fixture
def tmux(model):
    """A dashboard that has one call done and one in flight."""
    Path("script.py").write_text(SCRIPT)
    model.play(replies=[{"text": "\x1b]0;hacked\x07\x1b[2Jmany"}, {"value": 4}, {"delay_ms": 600_000}])
    # A socket's path can't be long.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        tmux, watch = Tmux(f"{folder}/socket"), shlex.quote(f"echo $$ > watcher; exec {THINKFN} watch script.py")
        tmux(
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "/bin/sh",
            "-c",
            f'sh -c {watch}; echo "code $? $(stty -a | grep -o -- -*icanon)"; sleep 600',
        )
        tmux.shows("In flight: 1", "text=pears", "Rejected replies", r"\u{1b}]0;hacked")
        yield tmux
        tmux("kill-server")


def test_keys_and_the_mouse_lead_through_the_screens_and_quitting_stops_the_program(tmux):
    assert (tmux.modes(), "hacked" in tmux("display-message", "-p", "#{pane_title}")) == ("110", False)
    tmux("send-keys", "3")
    tmux.shows("Calls, newest first")
    tmux("send-keys", "Down", "Enter")
    tmux.shows("─ count ─", "rejected", "value     4")
    tmux("send-keys", "-l", "\x1b[<0;48;2M")
    tmux.shows("─ Output ─", "hello from the program")
    tmux("send-keys", "p", "?")
    tmux.shows("paused", "Pause the display")
    tmux("send-keys", "x", "q")
    tmux.shows("Stop the program?")
    tmux("send-keys", "y")
    tmux.shows("hello from the program", "KeyboardInterrupt", "FUNCTION", "code 130 icanon")
    assert (tmux.modes(), is_alive(int(Path("pid").read_text()))) == ("001", False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT])
def test_a_signal_restores_the_terminal_too(tmux, number):
    os.kill(int(Path("watcher").read_text()), number)
    tmux.shows(f"code {128 + number} icanon")
    assert (tmux.modes(), is_alive(int(Path("pid").read_text()))) == ("001", False)


def test_the_program_ends_with_a_terminal_that_closes(tmux):
    tmux("set-option", "-s", "exit-empty", "off")
    tmux("kill-session")
    wait_until(lambda: not is_alive(int(Path("pid").read_text())) and not is_alive(int(Path("watcher").read_text())))
