"""The programs in examples/, in both languages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from agents import BROKEN_PROJECT, REPAIR, write
from conftest import installed

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["python", "rust"])
def run(request):
    def run(name, *arguments):
        python = [sys.executable, EXAMPLES / f"{name}.py"]
        command = python if request.param == "python" else [Path(installed("TEST_EXAMPLES"), name)]
        return subprocess.run([*command, *arguments], capture_output=True, text=True, check=True).stdout

    return run


def test_triage_sorts_the_inbox_and_resumes(model, run):
    outage = ["log in", {"value": {"team": "technical", "urgency": 5}}]
    model.play(when=[outage], otherwise={"value": {"team": "billing", "urgency": 2}})
    first, second = (run("triage", EXAMPLES / "inbox.txt") for _ in range(2))
    assert first.startswith("5  technical  Nobody on our team can log in since this morning.\n2  billing    My card")
    assert (second, model.count) == (first, 6)


def test_an_invoice_that_does_not_add_up_is_read_again(model, run, tmp_path):
    def invoice(*cents):
        lines = [{"item": "tea", "amount": f"{amount / 100:.2f}", "cents": amount} for amount in cents]
        return {"value": {"vendor": "Acme", "due": "2027-02-01", "lines": lines, "total": "12.30", "total_cents": 1230}}

    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.4")
    model.play(replies=[invoice(1000), invoice(1000, 230)])
    assert run("invoice", "scan.pdf") == "Acme: 12.30 in 2 lines, due 2027-02-01\n"
    assert "the lines add up to 10" in model.prompt()[-1]["text"]


def test_the_crew_takes_a_brief_to_green_with_no_model(model, tmp_path):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "TMPDIR": str(tmp_path)}
    shown = subprocess.run([EXAMPLES / "crew/demo"], env=variables, capture_output=True, text=True, check=True).stdout
    assert ("ALL GREEN" in shown, model.count) == (True, 0)


def test_the_fixer_repairs_the_project_that_it_is_run_in(model, run, tmp_path):
    write(tmp_path, BROKEN_PROJECT)
    model.play(replies=REPAIR)
    assert (
        run("fixer")
        .lower()
        .endswith("-    return max(prices)\n+    return sum(prices)\npassing: true, after 4 steps\n")
    )
    assert "1 passed" in str(model.body())
