"""Python functions that write themselves."""

import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest
import thinkfn
from agents import contents
from writing import ANSWERS, draft, script, write

SOURCE = '''"""Durations."""
import thinkfn

PASSWORD = "hunter2"  # é


@thinkfn.function(write=True)
def minutes(text: str) -> int:
    """Give the minutes in a duration."""
    ...  # To do.


print(minutes("1h 30m"), minutes("3h 5m"))
'''
WRITTEN = f'''"""Durations."""
import thinkfn
import re

PASSWORD = "hunter2"  # é


def minutes(text: str) -> int:
    """Give the minutes in a duration.

    >>> minutes('1h 30m')
    90
    >>> minutes('45m00')
    45
    >>> minutes('2h 0m')
    120
    >>> minutes('0h 0m')
    0
    >>> minutes('10h 1m')
    601
    """
    # To do.
    # Written by thinkfn on {datetime.date.today()}, to match a model's answers.
    parts = re.findall(r"(\\d+)([hm])", text)
    return sum(int(n) * (60 if unit == 'h' else 1) for n, unit in parts)


print(minutes("1h 30m"), minutes("3h 5m"))
'''
BODY = "\n".join(line.strip() for line in WRITTEN.splitlines()[-5:-3])
GOOD = draft(BODY, "import re")
FILE = Path("project/durations.py")


@pytest.fixture(autouse=True)
def project(model, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    FILE.parent.mkdir()
    FILE.write_text(SOURCE)


def python(*arguments):
    done = subprocess.run([sys.executable, "-B", *(arguments or [FILE])], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def passes_its_doctests(model):
    model.play()
    code, out, _ = python("-m", "doctest", "-v", FILE)
    return (code, model.count, ">>>" in FILE.read_text(errors="replace")) == (0, 0, True) or pytest.fail(out)


def test_the_first_call_writes_it_and_the_new_code_serves_the_next(model):
    script(model, GOOD)
    code, out, err = python()
    assert (code, out, "wrote minutes" in err, FILE.read_text()) == (0, "90 185\n", True, WRITTEN), err
    sent = json.dumps(model.seen)
    assert ("hunter2" in sent, "3h 5m" in sent, model.count) == (False, False, 8)
    assert passes_its_doctests(model)


def test_the_command_writes_it_without_running_the_script_and_a_dry_run_only_shows_that(model):
    script(model, GOOD)
    code, diff, _ = write(f"{FILE}::minutes", "--dry-run")
    assert (code, "\n-@thinkfn.function(write=True)\n" in diff, FILE.read_text()) == (0, True, SOURCE)
    assert (write(f"{FILE}::minutes", "--model", "other")[:2], FILE.read_text(), model.body()["model"]) == (
        (0, ""),
        WRITTEN,
        "other",
    )


@pytest.mark.parametrize(
    ("encoding", "change"),
    [
        ("utf-8-sig", lambda text: text.replace("\n", "\r\n")),
        ("latin-1", lambda text: "# coding: latin-1\n" + text.rstrip()),
        ("utf-8", lambda text: text.replace("    ", "\t")),
    ],
)
def test_every_other_byte_stays_as_it_was(model, encoding, change):
    FILE.write_bytes(change(SOURCE).encode(encoding))
    FILE.chmod(0o750)
    script(model, GOOD)
    assert (python()[1], FILE.read_bytes(), FILE.stat().st_mode & 0o777) == (
        "90 185\n",
        change(WRITTEN).encode(encoding),
        0o750,
    )


def test_a_wrong_draft_is_told_what_failed(model):
    script(model, draft("return 90"), GOOD)
    assert (python()[1], FILE.read_text()) == ("90 185\n", WRITTEN)
    assert "minutes('45m00') gave 90, and should give 45" in model.prompt()


@pytest.mark.parametrize(
    ("bad", "flaw"),
    [
        (draft("return 1"), "gave 1, and should give 90"),
        (draft(BODY.replace("return ", "return 1.0 * "), "import re"), "gave 90.0"),
        (
            draft("if not text: Path('x').write_text('x')\n" + BODY, "import re", "from pathlib import Path"),
            "it uses `write_text`",
        ),
        (draft("Path(__file__).replace('x')\n" + BODY, "import re", "from pathlib import Path"), "but did os.rename"),
        (
            draft(
                "with suppress(OSError): ZipFile(__file__, 'w')\n" + BODY,
                "import re",
                "from zipfile import ZipFile",
                "from contextlib import suppress",
            ),
            "but did open",
        ),
        (draft("if not text: return math.inf\n" + BODY, "import re"), "`math` isn't defined"),
        (draft("raise SystemExit(0)"), "it ended the process"),
        (draft("return eval(text)"), "it uses `eval`"),
        (draft("return 1", "import subprocess"), "it imports `subprocess`"),
        (draft("os.remove(text)", "import os"), "it uses `os.remove`"),
        (draft("return 1", "import numpy"), "neither in the standard library"),
        (draft("return 1", "import re as PASSWORD"), "another use for the name"),
        (draft("return ("), "it can't be compiled"),
        ({"value": {"can_write": False, "reason": "taste", "imports": [], "body": "-"}}, "it needs a model: taste"),
    ],
)
def test_a_draft_that_fails_leaves_the_disk_as_it_was_and_is_not_tried_again(model, bad, flaw):
    before = contents("project")
    script(model, bad)
    code, out, err = python()
    assert (code, out, flaw in err, contents("project")) == (0, "90 185\n", True, before), err
    script(model, GOOD)
    assert ("stays a model call" in python()[2], model.count, "1h 30m" in str(contents(".thinkfn/write"))) == (
        True,
        2,
        False,
    )
    FILE.write_text(SOURCE.replace("a duration", "a time"))
    assert "wrote minutes" in python()[2]


def test_a_draft_may_not_quote_the_inputs_that_it_was_told_of(model):
    script(model, draft("return 1"), draft(f"return {ANSWERS}[text]"), GOOD)
    assert "draft 2 failed: it spells out the test input" in python()[2]


def test_nothing_of_the_file_but_the_types_reaches_the_model_and_the_command_does_none_of_its_work(model):
    FILE.write_text('''import dataclasses, typing, thinkfn
url = "hunter" + "2"
KEY = "hunter2"
@dataclasses.dataclass
class Note:
    kind: typing.Literal["url", "path"]
    SECRET = "hunter2"
    def save(self):
        out.write(log, "hunter2")
@thinkfn.function
def note(text: str, key: str = KEY) -> Note:
    """Say what it is."""
log = open("log", "w")
with open("results", "w") as out:
    pass
''')
    script(
        model,
        draft("return 1", "from re import absent"),
        draft('return Note("url")'),
        answers={text: {"kind": "url"} for text in ANSWERS},
    )
    assert (write(f"{FILE}::note", "--dry-run")[0], Path("results").exists(), Path("log").exists()) == (0, False, False)
    about_it = [request for request in map(json.dumps, model.seen["requests"]) if "declaration" in request]
    assert (len(about_it), "hunter" in str(about_it), "ImportError" in about_it[-1]) == (3, False, True)


def test_what_only_the_scripts_own_work_defines_doesnt_count(model):
    FILE.write_text(SOURCE + "import re\nfor max in [1]: pass\n")
    script(model, draft(BODY.replace("return ", "return max(0, 0) + "), "import re"), GOOD)
    assert "gives `max` a value of its own" in python()[2]
    assert python()[:2] == (0, "90 185\n")


def test_comments_beside_the_decorator_and_the_docstring_stay(model):
    FILE.write_text(SOURCE.replace("True)", "True)  # One.").replace('tion."""', 'tion."""  # Two.'))
    script(model, GOOD)
    python()
    assert FILE.read_text() == WRITTEN.replace("def ", "# One.\ndef ").replace('    """\n', '    """  # Two.\n')


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("(text: str)", "(text: str, key: str = __import__('os').environ['ANTHROPIC_API_KEY'])", "KeyError"),
        ("def ", "@__import__('functools').cache\ndef ", "move it above"),
        ('tion."""', 'tion.\n>>>minutes("")"""', "can't be read"),
    ],
)
def test_what_no_draft_could_mend_is_refused_at_no_cost(model, old, new, reason):
    FILE.write_text(SOURCE.replace(old, new))
    script(model, GOOD)
    _, out, err = python()
    assert (out, reason in err, model.count) == ("90 185\n", True, 2), err


def test_a_draft_that_loops_is_stopped(model):
    script(
        model, draft("while True: pass"), {"value": {"can_write": False, "reason": "no", "imports": [], "body": "-"}}
    )
    code, _, err = write(f"{FILE}::minutes")
    assert (code, "didn't finish within 10s" in err, contents("project")) == (
        1,
        True,
        {"durations.py": SOURCE.encode()},
    )


def test_the_docstrings_own_examples_come_before_the_models_answers(model):
    examples = '\n\n    >>> minutes("1h 30m")\n    90\n    >>> minutes("1d")\n    1440\n    """'
    FILE.write_text(SOURCE.replace('duration."""', f"duration.{examples}"))
    with_days = draft(
        BODY.replace("hm", "dhm").replace("(60 if unit == 'h' else 1)", "dict(d=1440, h=60, m=1)[unit]"), "import re"
    )
    script(model, GOOD, with_days, answers=ANSWERS | {"1h 30m": 91})
    assert (python()[1], "an example in the docstring fails" in model.prompt()) == ("90 185\n", True)
    assert (FILE.read_text().count("1h 30m"), passes_its_doctests(model)) == (2, True)


def test_records_enums_dates_and_awkward_text_become_doctests_that_pass(model):
    FILE.write_text("""from __future__ import annotations
import enum, thinkfn
from dataclasses import dataclass
from datetime import date
KEY = "hunter2"
class Size(enum.Enum):
    SMALL = "s"
@dataclass
class Note:
    words: set[str]
    day: date | None
@thinkfn.function
def note(text: str, size: Size, /, *, day: date | None = None) -> Note: "Split it."
""")
    texts = ['x\\y """', "b c", "tab\there"]
    calls = [{"text": text, "size": "s", "day": "2027-01-02" if text == "b c" else None} for text in texts]
    answers = {json.dumps(call["text"])[1:-1]: {"words": call["text"].split(), "day": call["day"]} for call in calls}
    script(model, draft("return Note(set(text.split()), day)"), calls=calls, answers=answers)
    assert write(f"{FILE}::note")[0] == 0
    assert ("class Note" in json.dumps(model.seen), "hunter2" in json.dumps(model.seen)) == (True, False)
    assert ("note('b c', Size.SMALL, day=date(2027, 1, 2))" in FILE.read_text(), FILE.read_text().count(">>>")) == (
        True,
        3,
    )
    assert passes_its_doctests(model)


def test_a_method_and_an_async_function_in_one_file_write_themselves_even_in_a_map(model):
    FILE.write_text('''import asyncio, thinkfn
class Clock:
    @thinkfn.function(write=True)
    def minutes(self, text: str) -> int:
        """Give the minutes."""
@thinkfn.function(
    write=True,
)
async def later(text: str) -> int:
    """Give the minutes."""
    raise NotImplementedError
print(thinkfn.map(Clock().minutes, ["1h 30m"] * 4), asyncio.run(later("2h 0m")), end=" ")
print(Clock().minutes("7m"), asyncio.run(later("8m")))
''')
    script(model, GOOD)
    expected = "[90, 90, 90, 90] 120 7 8\n"
    code, out, err = python()
    assert (code, out, err.count("thinkfn: wrote")) == (0, expected, 2), err
    model.play()
    assert (python()[1], FILE.read_text().count("import re"), "@" in FILE.read_text()) == (expected, 1, False)


@pytest.mark.parametrize(
    ("start", "reason"),
    [
        ("import os; os.environ['CI'] = 'true'", "where CI is set"),
        ("import os; os.environ['THUNC_WRITE'] = 'off'", "turns writing off"),
        ("import os; os.chdir('/usr')", "neither a git repository nor the current folder"),
        ("import os; os.chmod(__file__, 0o444)", "is read-only"),
        ("import os; os.utime(__file__, (0, 0))", "has changed since it was imported"),
    ],
)
def test_a_refusal_is_a_warning_and_it_stays_a_model_call(model, start, reason):
    FILE.write_text(source := SOURCE.replace("print(", f"{start}\nprint("))
    script(model, GOOD)
    _, out, err = python()
    assert (out, err.count("RuntimeWarning"), reason in err, model.count, FILE.read_text()) == (
        "90 185\n",
        1,
        True,
        2,
        source,
    )


def test_installed_and_nested_functions_are_refused(model):
    @thinkfn.function(write=True)
    def minutes(text: str) -> int:
        """Give the minutes."""

    script(model, GOOD)
    with pytest.warns(RuntimeWarning, match="inside another function"):
        assert minutes("1h 30m") == 90
    with pytest.raises(TypeError, match="docstring"):
        thinkfn.function(write=True, instructions="Count.")
    FILE.parent.rename("site-packages")
    assert "is installed code" in write("site-packages/durations.py::minutes")[2]
    assert [write(target)[0] for target in ("durations.py", "notes.txt::minutes", "absent.py::minutes")] == [2, 2, 1]


def test_a_file_that_is_edited_meanwhile_is_left_alone(model):
    edit = "lambda n: open(__file__, 'a').write('#') or True"
    FILE.write_text(SOURCE.replace("write=True", f"write=True, ensure={edit}"))
    script(model, GOOD)
    assert ("was edited while" in python()[2], "@thinkfn" in FILE.read_text()) == (True, True)


def test_a_fake_model_answers_and_writes_nothing(model):
    faked = "import thinkfn.testing\nwith thinkfn.testing.fake_model([1, 2]): print("
    FILE.write_text(source := SOURCE.replace("print(", faked))
    _, out, err = python()
    assert (out, "a fake model is answering" in err, model.count, FILE.read_text()) == ("1 2\n", True, 0, source)
