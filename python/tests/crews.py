"""A scratch repository with a bare remote, and a runner that does the lines of shell in its prompt."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from conftest import wait_until

THINKFN = str(Path(sys.executable).with_name("thinkfn"))
OBEYING = """cat > "$HOME/prompt-$THINKFN_CREW_TASK"; echo "$THINKFN_CREW_TASK" >> "$HOME/started"
commit() { git add -A && git commit -qm "${1:-$THINKFN_CREW_TASK}"; }
await() { until [ -e "$HOME/$1" ]; do sleep 0.02; done; }
eval "$(sed -n 's/^DO //p' "$HOME/prompt-$THINKFN_CREW_TASK")"
"""
SETTINGS = {"default_runner": "sh", "checks": ["test ! -e broken"], "auto_recon": False}


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def task(name, script=None, *deps, **fields):
    """By default it commits a file of its own name."""
    script = script or f"echo {name} >> {name}.txt; commit"
    return {"id": name, "title": f"Do {name}", "prompt": f"DO {script}", "deps": list(deps), **fields}


def shell(script):
    return {"argv": ["sh", "-c", script]}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


class Repo:
    def __init__(self, home):
        self.home, self.path, self.remote, self.started = home, home / "repo", home / "remote.git", []
        (home / ".gitconfig").write_text(
            "[user]\nname = Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main"
        )
        self.path.mkdir()
        self.git("init", "-q")
        self.git("init", "-q", "--bare", self.remote)
        self.git("remote", "add", "origin", self.remote)
        self.has({"shared.txt": "base\n", ".gitignore": "*.local\n"})
        self.configure()

    def git(self, *arguments, folder=None):
        done = subprocess.run(["git", *arguments], cwd=folder or self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def has(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "The owner's")
        self.git("push", "-q", self.remote, "HEAD")

    def configure(self, runners=None, **settings):
        settings = SETTINGS | settings | {"runners": {"sh": shell(OBEYING)} | (runners or {})}
        lines = "".join(f"{name} = {toml(value)}\n" for name, value in settings.items() if value is not None)
        self.has({"thinkfn.toml": f"[crew]\n{lines}"})

    def plan(self, *tasks, **fields):
        (self.home / "job.json").write_text(json.dumps({"tasks": tasks, **fields}))
        return str(self.home / "job.json")

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.path}
        self.started.append(subprocess.Popen([THINKFN, "crew", *arguments], text=True, **pipes | options))
        return self.started[-1]

    def crew(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=120)
        return Ran(process.returncode, out, err)

    def board(self, *arguments):
        ran = self.crew(*arguments or ["status"], "--json")
        assert ran.out, ran.err
        return json.loads(ran.out)

    def run(self, *tasks, **fields):
        return self.board(self.plan(*tasks, **fields), "--yes")

    def on_terminal(self, *arguments, answers=()):
        """The exit code, and all that a person would see."""
        ours, theirs = pty.openpty()
        process, seen, answers = self.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs), b"", list(answers)
        os.close(theirs)
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                seen += more
                if seen.endswith(b"[y/N] "):
                    os.write(ours, answers.pop(0).encode() + b"\n")
        os.close(ours)
        assert not answers, seen
        return process.wait(), seen.decode()

    def code(self, run="job"):
        return re.search(rf"thinkfn crew ship {run} --code (\d{{6}})", self.on_terminal("status", run)[1])[1]

    def files(self, commit="crew/job"):
        return set(self.git("ls-tree", "-r", "--name-only", commit).split()) - {
            ".gitignore",
            "shared.txt",
            "thinkfn.toml",
        }

    def note(self, name):
        """What a script has written to that file in the home folder, once it has."""
        wait_until(lambda: (self.home / name).exists() and (self.home / name).read_text().endswith("\n"))
        return (self.home / name).read_text()

    def signal(self, name):
        (self.home / name).touch()

    def worktrees(self):
        return list((self.home / "worktrees").glob("*/*/*"))

    def stop(self):
        for process in self.started:
            process.kill()
            process.communicate()
        for run in self.path.glob(".thinkfn/crew/runs/*"):
            self.crew("abort", run.name)


def states(board):
    return {row["id"]: row["state"] for row in board["tasks"]}


def row(board, name):
    return next(row for row in board["tasks"] if row["id"] == name)
