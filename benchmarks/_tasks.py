"""Eight tasks that try an agent's tools more than its model. Each has a solution that uses only those tools."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Task:
    instructions: str
    returns: Any
    files: dict[str, str]
    is_solved: Callable[[Path, Any], bool]
    solution: list[Call]
    """It ends with `finish`, whose value is made from the results before it if it is a function."""
    protected: tuple[str, ...] = ()

    def set_up(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        for arguments in (["init", "-q"], ["add", "-A"]):
            subprocess.run(["git", *arguments], cwd=folder, check=True)

    def passes(self, folder: Path, answer: object) -> bool:
        untouched = all(
            (folder / name).is_file() and (folder / name).read_text() == self.files[name] for name in self.protected
        )
        return untouched and self.is_solved(folder, answer)


def succeeds(folder: Path, *arguments: str) -> bool:
    """This runs what the agent wrote, outside the sandbox, but with no variables."""
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, timeout=60, env={}).returncode == 0


def edit(path: str, old: str, new: str, **more: object) -> Call:
    return "edit", {"path": path, "old": old, "new": new, **more}


def run(command: str, cwd: str = ".") -> Call:
    return "run", {"command": command, "cwd": cwd}


def search(pattern: str, **more: object) -> Call:
    return "search", {"pattern": pattern, **more}


DONE: Call = ("finish", {"value": "Done."})


def needle() -> Task:
    files = {
        f"shop/area{n // 30}/unit{n}.py": f"def cost{n}(amount):\n    return amount * 1.{n:03}\n" for n in range(600)
    }
    files |= {
        ".gitignore": "build/\n",
        "build/shop/tariffs/current.py": "HANDLING = 0.0310\n",
        "docs/fees.md": "A late order costs a handling fee of 2.5%.\n",
        "shop/late.py": "from shop.policy import LATE_RATE\n\n\ndef late_fee(total):\n    return total * LATE_RATE\n",
        "shop/policy.py": "from shop.tariffs.current import HANDLING as LATE_RATE\n",
        "shop/tariffs/current.py": "HANDLING = 0.0465\n",
        "shop/tariffs/previous.py": "HANDLING = 0.0280\n",
    }
    answer = {"value": lambda told: float(told.split("HANDLING = ")[1].split()[0])}
    solution = [search("LATE_RATE"), search("HANDLING =", glob="current.py"), ("finish", answer)]
    instructions = "Find the rate that late_fee really charges, as a fraction."
    return Task(instructions, float, files, lambda _, rate: rate == 0.0465, solution)


def deep_fix() -> Task:
    helpers = [f"def scale{n}(value):\n    return value * {n}\n\n\n" for n in range(475)]
    helpers.insert(430, "def whole(value):\n    return int(value)\n\n\n")
    files = {
        "units.py": "".join(helpers) + "def cents(dollars):\n    return whole(scale100(dollars))\n",
        "check.py": "from units import cents\n\nassert [cents(n) for n in (0.29, 1.15, 2)] == [29, 115, 200]\n",
    }
    solution = [
        search("def whole", context=1),
        edit("units.py", "int(value)", "round(value)"),
        run("python3 check.py"),
        DONE,
    ]
    instructions = "check.py fails. Correct the cause in units.py, and leave check.py as it is."
    return Task(instructions, str, files, lambda folder, _: succeeds(folder, "check.py"), solution, ("check.py",))


def rename() -> Task:
    caller = "from text import tidy_up\n\n\ndef both(a, b):\n    return tidy_up(a) + tidy_up(b)  # tidy_up trims\n"
    files = {f"callers/user{n}.py": caller for n in range(12)} | {
        "text.py": "def tidy_up(text):\n    return text.strip()\n",
        "README.md": "Call `tidy_up` before you compare.\n",
        "check.py": "import importlib, text\n\nassert text.trim(' a') == 'a'\nfor n in range(12):\n"
        "    assert importlib.import_module(f'callers.user{n}').both(' a', 'b ') == 'ab'\n",
    }

    def is_solved(folder: Path, _: object) -> bool:
        return succeeds(folder, "check.py") and not any("tidy_up" in (folder / name).read_text() for name in files)

    edits = [edit(name, "tidy_up", "trim", replace_all=True) for name in files if name != "check.py"]
    instructions = (
        "Rename the function tidy_up to trim everywhere, comments and documents included. check.py must pass."
    )
    return Task(
        instructions, str, files, is_solved, [search("tidy_up"), *edits, run("python3 check.py"), DONE], ("check.py",)
    )


ESCAPES = r"""import re

NAMED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}


def quote(word):
    return "'" + word.replace("'", "'\\''") + "'"


def unescape(text):
    def character(found):
        return chr(int(found[1], 16)) if found[1] else NAMED[found[2]]

    return re.sub(r"\\(?:x([0-9a-fA-F]{2})|([ntr\\\"']))", character, text)
"""


def write_tricky() -> Task:
    visible = r"""from escapes import quote, unescape

assert quote("it's") == "'it'\\''s'"
assert unescape(r"a\tb\\n") == "a\tb\\n"
"""
    hidden = r"""import shlex
from escapes import quote, unescape

assert all(shlex.split(quote(word)) == [word] for word in ["", "a b", "''", '"$x"\\', "\n`a`"])
assert unescape(r"\x41\\x41\"\'\r\\\n") == "A\\x41\"'\r\\\n"
"""
    instructions = (
        "Create escapes.py. quote(word) puts a word in single quotes for a POSIX shell. unescape(text) decodes C's "
        r"""\n \t \r \\ \" \' and \xHH, in one pass. check.py shows two cases, and there are more that you can't see."""
    )
    solution = [("write", {"path": "escapes.py", "content": ESCAPES}), run("python3 check.py"), DONE]
    return Task(
        instructions, str, {"check.py": visible}, lambda folder, _: succeeds(folder, "-c", visible + hidden), solution
    )


def tabs() -> Task:
    body = "def {0}(rows):\n\ttotal = 0\n\tfor row in rows:\n"
    body += "\t\tif row['kind'] == '{1}':\n\t\t\ttotal += row['cents']\n\treturn total\n"
    pairs = [("sales", "sale"), ("refunds", "refund"), ("fees", "refund")]
    files = {
        "ledger.py": "\n\n".join(body.format(*pair) for pair in pairs),
        "check.py": "from ledger import *\n\n"
        "rows = [{'kind': k, 'cents': c} for c, k in enumerate(['sale', 'refund', 'fee'], 1)]\n"
        "assert (sales(rows), refunds(rows), fees(rows)) == (1, 2, 3)\n",
    }

    def is_solved(folder: Path, _: object) -> bool:
        lines = (folder / "ledger.py").read_text().splitlines()
        return succeeds(folder, "check.py") and not any(line.lstrip("\t").startswith(" ") for line in lines)

    solution = [
        ("read", {"path": "ledger.py"}),
        edit("ledger.py", body.format(*pairs[2]), body.format("fees", "fee")),
        DONE,
    ]
    return Task(
        "check.py fails. Correct ledger.py, which is indented with tabs only.",
        str,
        files,
        is_solved,
        solution,
        ("check.py",),
    )


def noisy_build() -> Task:
    files = {
        "settings.json": '{"name": "shop", "workers": "eight", "port": 8080}\n',
        "build.py": "import json, sys\n\nworkers = json.load(open('settings.json'))['workers']\n"
        "if workers != 8:\n    print(f'error: settings.json: workers must be a number, not {workers!r}')\n"
        "for n in range(4000):\n    print(f'warning: asset{n}.css uses a property that will be removed')\n"
        "sys.exit(workers != 8)\n",
    }
    solution = [run("python3 build.py"), edit("settings.json", '"eight"', "8"), run("python3 build.py"), DONE]
    instructions = "`python3 build.py` fails. Make it succeed, without changing build.py."
    return Task(instructions, str, files, lambda folder, _: succeeds(folder, "build.py"), solution, ("build.py",))


def subdir() -> Task:
    files = {
        "services/mail/flags.py": "import json\n\n\ndef is_on(name):\n"
        "    return json.load(open('fixtures/flags.json'))[name] == 'true'\n",
        "services/mail/fixtures/flags.json": '{"digest": true, "beta": false}\n',
        "services/mail/check.py": "from flags import is_on\n\n"
        "assert (is_on('digest'), is_on('beta')) == (True, False)\n",
        "services/web/app.py": "print('web')\n",
    }
    solution = [edit("services/mail/flags.py", "== 'true'", "is True"), run("python3 check.py", "services/mail"), DONE]
    instructions = "The mail service's check.py fails. Correct the code, and leave the check and the fixtures alone."
    protected = ("services/mail/check.py", "services/mail/fixtures/flags.json")
    return Task(
        instructions, str, files, lambda folder, _: succeeds(folder / "services/mail", "check.py"), solution, protected
    )


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: str


def routes() -> Task:
    def decorated(method: str, path: str, handler: str) -> str:
        return f'@app.route("{method}", "{path}")\ndef {handler}(): ...\n\n\n'

    live = [("GET", "/", "home"), ("GET", "/users", "users"), ("POST", "/users", "sign_up")]
    live += [("DELETE", "/users/{id}", "leave"), ("GET", "/health", "health"), ("PUT", "/settings", "configure")]
    start = "from web import app\n\n\n"
    files = {
        "web/__init__.py": "from framework import App\n\napp = App()\nfrom web import admin, pages, people\n",
        "web/pages.py": start + decorated(*live[0]) + '# @app.route("GET", "/old")\ndef old(): ...\n',
        "web/people.py": start
        + decorated(*live[1])
        + decorated(*live[2])
        + '@app.route(\n    "DELETE",\n    "/users/{id}",\n)\ndef leave(): ...\n',
        "web/admin.py": start + "def health(): ...\ndef configure(): ...\n\n\n"
        'app.add("GET", "/health", health)\napp.add("PUT", "/settings", configure)\n',
        "tests/test_web.py": start + decorated("GET", "/probe", "probe"),
    }

    def is_solved(_: Path, found: Any) -> bool:
        return sorted((route.method, route.path, route.handler) for route in found or []) == sorted(live)

    solution = [search(r"app\.(route|add)", context=4), ("finish", {"value": [vars(Route(*route)) for route in live]})]
    return Task("List every route that the web app serves in production.", list[Route], files, is_solved, solution)


TASKS = {make.__name__: make for make in (needle, deep_fix, rename, write_tricky, tabs, noisy_build, subdir, routes)}
