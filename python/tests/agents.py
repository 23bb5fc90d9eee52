"""What the tests of agents share."""

import json
import subprocess
from pathlib import Path

import thinkfn


def call(tool, /, **args):
    return {"tool": tool, "args": args}


def reply(*calls, **more):
    return {"calls": list(calls), **more}


def finish(value):
    return reply(call("finish", value=value))


def run(command, **more):
    return call("run", command=command, **more)


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "config", "user.name", "Tester")
    git(folder, "config", "user.email", "tester@example.invalid")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "First")


def events(run):
    return [json.loads(line) for line in Path(run.session).read_text().splitlines()]


def results(model):
    """Every tool result in the last request to the Messages API."""
    blocks = [
        block for message in model.body()["messages"] if message["role"] == "user" for block in message["content"]
    ]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


def task_of(agent, returns=str):
    def work():
        """Do the work."""

    work.__annotations__["return"] = returns
    return agent.task(work)


class Work:
    """A project folder, in which an agent makes the calls that it is given."""

    def __init__(self, path, model):
        self.path, self.model, self.options = path, model, {}
        path.mkdir()

    def __truediv__(self, name):
        return self.path / name

    def has(self, files):
        write(self.path, files)

    def agent(self, *permissions, **options):
        return thinkfn.Agent("tester", workdir=self.path, permissions=permissions, **self.options, **options)

    def do(self, permissions, *calls, **options):
        """Makes each call in a reply of its own, and returns the results. `self.run` is the run."""
        agent = self.agent(*permissions, max_steps=len(calls) + 5, **options)
        self.model.play(replies=[*map(reply, calls), finish("done")])
        self.run = agent.run(task_of(agent))
        return results(self.model)


BROKEN_PROJECT = {
    "pytest.ini": "[pytest]\npythonpath = src\n",
    "src/prices.py": "def total(prices):\n    return max(prices)\n",
    "tests/test_prices.py": "from prices import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n",
}

REPAIR = [
    reply(run("pytest -q"), reasoning="Let me see what fails."),
    reply(call("read", path="src/prices.py"), call("search", pattern="total")),
    reply(call("edit", path="src/prices.py", old="max(", new="sum("), run("python -m pytest -q")),
    finish(True),
]


def repair(work, **options):
    """The fixer of the README, on a real pytest project."""
    work.has(BROKEN_PROJECT)
    work.model.play(replies=REPAIR)
    fixer = work.agent("write:src/**", "run:pytest", **options)
    done = fixer.run(task_of(fixer, bool))
    assert (done.value, done.steps, done.files_changed, done.denied) == (True, 4, ["src/prices.py"], [])
    assert [command.exit_code for command in done.commands] == [1, 0]
    assert "-    return max(prices)\n+    return sum(prices)\n" in done.diff
    assert done.usage[:3] == (4, 200, 20)
    sent = json.dumps(work.model.body())
    assert all(part in sent for part in ("1 failed", "2      return max(prices)", "1 passed"))
    return done
