"""The examples in the README and the manual, run as they are written."""

import ast
import asyncio
import dataclasses
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
import thinkfn
from agents import finish
from conftest import ORIGINAL_ENVIRONMENT, installed
from test_temporal import address  # noqa: F401

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ANSWERS = [
    ["build is slow", finish("why")],
    ["tests pass", finish(True)],
    ["Score how soon", {"value": 5}],
    ["List the topics", {"value": ["money"]}],
    ["Which team", {"value": "billing"}],
    ["need a test", {"value": True}],
    ["the invoice", {"value": ["tea"]}],
]
# These need a forge, a run that has crashed, or a project; other tests have those. Here only their options are checked.
NOT_RUN = ("thinkfn crew", "thinkfn resolve", "thinkfn write", "thinkfn watch -", "thinkfn diff")


def blocks(language):
    found = {page.name: re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M) for page in PAGES}
    return pytest.mark.parametrize("blocks", [pytest.param(all, id=name) for name, all in found.items() if all])


@pytest.fixture(autouse=True)
def project(model, monkeypatch):
    model.play(when=ANSWERS)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    files = {"tickets.csv": "id,message\n1,Charged twice.\n", "mail.txt": "Hello.", "scan.pdf": "%PDF-1.4"}
    for name, text in (files | {"triage.py": "print('sorted')"}).items():
        Path(name).write_text(text)


def given():
    """What a page takes for granted."""
    fixer = thinkfn.Agent("fixer", workdir=".")

    @thinkfn.function
    def urgency(ticket: str) -> int:
        """Score how soon this ticket needs an answer."""

    @thinkfn.function
    def team(ticket: str) -> typing.Literal["billing", "bug"]:
        """Which team should answer?"""

    @thinkfn.function
    def extract_invoice(scan: thinkfn.Document) -> list[str]:
        """Read the invoice."""

    @fixer.task
    def fix_failing_tests() -> bool:
        """Make the tests pass."""

    def refund(order: int) -> str:
        """Refund an order."""

    def triage(ticket):
        return f"page {team(ticket)}" if urgency(ticket) > 3 else "wait"

    others = {"agent": fixer, "tickets": ["Charged twice."], "token": "dummy", "show": print, "thinkfn": thinkfn}
    return (
        locals()
        | others
        | {"Annotated": typing.Annotated, "dataclass": dataclasses.dataclass, "field": dataclasses.field}
    )


@blocks("python")
def test_python(blocks, request):
    names = given()

    async def run_all():
        for block in blocks:
            if "localhost:7233" in block:
                block = block.replace("localhost:7233", request.getfixturevalue("address"))
                # The worker would otherwise keep the page from going on.
                block = block.replace("await worker.run()", "await worker.__aenter__()")
            work = eval(compile(block, "the page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
            if work:
                await work
        if "worker" in names:
            await names["worker"].__aexit__(None, None, None)

    asyncio.run(run_all())
    if "test_triage" in names:
        with thinkfn.testing.fake_model() as fake:
            names["test_triage"](fake)


@blocks("rust")
def test_rust(blocks, model):
    prelude = """use thinkfn::{Agent, Budget, Run};
        /// Score how soon this ticket needs an answer.
        #[thinkfn::function] async fn urgency(ticket: &str) -> thinkfn::Result<u8>;
        /// Make the tests pass.
        #[thinkfn::task] async fn fix_failing_tests(agent: &Agent) -> thinkfn::Result<Run<bool>>;
        let (text, tickets, fixer) = ("Hello.", ["Charged twice."], Agent::builder("fixer", ".").build()?);"""
    body = "".join(f"{{\n{block}}}\n" for block in blocks)
    start = "fn main() -> thinkfn::Result<()> { thinkfn::dynamic::runtime::block_on(async {"
    Path("page.rs").write_text(f"{start}\n{prelude}\n{body} Ok(()) }}) }}")
    built = Path(installed("TEST_STANDIN")).parent
    libraries = ["--extern", f"thinkfn={built}/libthinkfn.rlib", "-L", f"{built}/deps"]
    compile_page = [
        "rustc",
        "--edition=2024",
        "-Awarnings",
        *libraries,
        Path("page.rs").resolve(),
        "--out-dir",
        Path.cwd(),
    ]
    subprocess.run(compile_page, env=ORIGINAL_ENVIRONMENT, cwd=ROOT, check=True)
    subprocess.run(["./page"], check=True)
    assert (model.count > 0) == (".await" in body)


@blocks("sh")
def test_commands(blocks):
    for line in (line for block in blocks for line in block.splitlines() if re.match(r"(.*\| )?thinkfn ", line)):
        line = line.replace("git diff", "echo a change").split(" #")[0]
        if line.startswith(NOT_RUN):
            line = re.sub(r"( -- .*| -m .*)?$", " --help", line, count=1)
        done = subprocess.run(line, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, (line, done.stderr)


@blocks("(?:toml|json)")
def test_settings_and_plans(blocks, repo):
    for block in blocks:
        is_plan = block.startswith("{")
        repo.has(
            {
                "plan.json": block if is_plan else '{"tasks": [{"prompt": "Work."}]}',
                "thinkfn.toml": "" if is_plan else block,
            }
        )
        assert repo.crew("plan", "plan.json", "--yes").code == 0
        assert (
            subprocess.run(["thinkfn", "call", "Which team?"], cwd=repo.path, stdin=subprocess.DEVNULL).returncode == 0
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], heading
