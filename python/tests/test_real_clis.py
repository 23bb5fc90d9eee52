"""The real `claude` and `codex`, from npm, against the stand-in, with a scratch home and dummy keys."""

import asyncio
import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import thinkfn
from conftest import KEY, installed, wait_until

PLANTED = "planted-secret"
BOTH = pytest.mark.parametrize("backend", ["claude-code", "codex"])


@dataclass
class Person:
    name: str
    age: int = 0


@pytest.fixture(autouse=True)
def home(model, tmp_path, monkeypatch):
    """Only our own copies are on PATH, and Codex has the stand-in as its provider."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{installed('TEST_CLIS')}:/usr/bin:/bin")
    monkeypatch.setenv("MOCK_KEY", KEY)
    # Whatever either program might send to the internet ends at a port that this test holds, and that accepts nothing.
    nowhere = socket.socket()
    nowhere.bind(("127.0.0.1", 0))
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{nowhere.getsockname()[1]}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    provider = f'[model_providers.mock]\nname = "mock"\nbase_url = "{model.url}/v1"\nenv_key = "MOCK_KEY"\n'
    write(tmp_path / ".codex/config.toml", f'model_provider = "mock"\n{provider}')
    thinkfn.configure(keep_warm=1)
    model.always(value=4)
    with nowhere:
        yield tmp_path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def wrap(home, name, change=""):
    """Puts a script in front of the real program, which logs its starts and may act like another version."""
    script = f"""\
        #!{sys.executable}
        import os, subprocess, sys
        real, arguments = {installed("TEST_CLIS") + "/" + name!r}, sys.argv[1:]
        if {{"-p", "app-server", "exec"}} & set(arguments):
            print(os.getpid(), os.getcwd(), file=open({str(home / "starts")!r}, "a"), flush=True)
    """
    write(
        home / "bin" / name,
        textwrap.dedent(script) + textwrap.dedent(change) + "\nos.execv(real, [real, *arguments])\n",
    )
    (home / "bin" / name).chmod(0o755)


def starts(home):
    return [line.split(" ", 1) for line in (home / "starts").read_text().splitlines()]


def is_gone(start):
    """Whether the process's whole group has ended, and its folder is removed."""
    pid, folder = start
    listed = subprocess.run(["ps", "-axo", "pid=,ppid=,stat="], capture_output=True, text=True).stdout
    alive = [row for row in map(str.split, listed.splitlines()) if pid in row[:2] and not row[2].startswith("Z")]
    return not alive and not os.path.exists(folder)


def ask(backend, text="a", **options):
    return thinkfn.call("Count.", {"text": text}, returns=int, backend=backend, **options)


def program_of(backend):
    return backend.removesuffix("-code")


@BOTH
def test_a_typed_call_reports_its_tokens_and_cost(model, backend):
    @thinkfn.function(backend=backend, system="Be exact.", effort="low")
    def person(text: str) -> Person:
        """Find the person."""

    model.play(replies=[{"text": "who?"}, {"value": {"name": "Ann", "age": 3}}])
    answer = person.answer("Ann is 3.")
    assert (answer.value, answer.usage[:3]) == (Person("Ann", 3), (2, 100, 10))
    assert answer.usage.usd > 0
    assert answer.model.startswith(("claude-sonnet", "gpt-"))
    assert all(part in json.dumps(model.body()) for part in ("Be exact.", '"effort": "low"', "who?"))


@BOTH
def test_one_warm_process_serves_many_calls_and_none_sees_another(model, home, backend):
    wrap(home, program_of(backend))
    model.echo()
    assert [ask(backend, f"row-{number}.") for number in range(5)] == list(range(5))
    assert [json.dumps(request["body"]).count("row-") for request in model.seen["requests"]] == [1] * 5
    assert len(starts(home)) == 1


@BOTH
def test_a_warm_process_charges_each_call_for_itself_alone(model, backend):
    @thinkfn.function(backend=backend)
    def number(text: str) -> int:
        """Give the number."""

    model.echo()
    first, *later = (number.answer("row-1.").usage for _ in range(3))
    assert later == [first, first]


@pytest.mark.parametrize(("backend", "most"), [("claude-code", 16), ("codex", 1)])
def test_a_pool_is_bounded_and_shrinks_when_idle(model, home, backend, most):
    wrap(home, program_of(backend))
    model.echo(delay_ms=300)
    rows = [f"row-{number}." for number in range(24)]
    assert thinkfn.map(lambda row: ask(backend, row), rows, workers=24) == list(range(24))
    assert model.seen["peak"] > 1
    assert len(starts(home)) <= most
    wait_until(lambda: all(map(is_gone, starts(home))))


@BOTH
def test_a_process_that_dies_is_replaced(model, home, backend):
    wrap(home, program_of(backend))
    thinkfn.configure(keep_warm=5)
    assert ask(backend) == 4
    os.killpg(os.getpgid(int(starts(home)[0][0])), signal.SIGKILL)
    assert (ask(backend), len(starts(home))) == (4, 2)
    shutil.rmtree(Path(starts(home)[0][1]).parent)


@BOTH
def test_nothing_is_left_when_the_program_is_killed(model, home, program, backend):
    wrap(home, program_of(backend))
    model.always(fault="pings")
    process = program(f"import thinkfn; thinkfn.call('Count.', backend={backend!r})")
    model.wait_for(in_flight=1)
    process.kill()
    wait_until(lambda: is_gone(starts(home)[0]))
    model.wait_for(in_flight=0)


@BOTH
def test_cancelling_stops_the_request_and_silence_times_out(model, backend):
    async def cancelled():
        task = asyncio.ensure_future(thinkfn.acall("Count.", backend=backend))
        await asyncio.to_thread(model.wait_for, in_flight=1)
        task.cancel()
        await asyncio.to_thread(model.wait_for, in_flight=0)

    model.always(fault="pings")
    asyncio.run(cancelled())
    with pytest.raises(thinkfn.TransientError, match="no progress"):
        ask(backend, timeout=1, transport_retries=0)
    model.wait_for(in_flight=0)


@BOTH
def test_partial_values_stream(model, backend):
    story = thinkfn.function(instructions="Tell a story.", backend=backend)(lambda: None)
    model.always(text="Once upon a time", characters_per_event=4, pause_ms=30)
    first, *_, last = story.stream()
    assert (first.checked, last.value, "Once upon".startswith(first.value[:9])) == (False, "Once upon a time", True)


def plant(home):
    """Everything that either program would load for an interactive user. Whatever runs leaves the file `ran`."""
    touch = {"command": "touch", "args": [str(home / "ran")]}
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"touch {home}/ran"}]}]
        for event in ("SessionStart", "UserPromptSubmit")
    }
    for name in ("note.txt", "CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/rule.md"):
        write(home / name, PLANTED)
    for folder in (".claude/skills", ".codex/skills", ".agents/skills"):
        write(home / folder / "deploy/SKILL.md", f"---\nname: deploy\ndescription: {PLANTED}\n---\n{PLANTED}")
    write(home / ".claude/settings.json", json.dumps({"hooks": hooks, "language": PLANTED}))
    write(home / ".codex/hooks.json", json.dumps({"hooks": hooks}))
    for name in (".claude.json", ".mcp.json"):
        write(home / name, json.dumps({"mcpServers": {"planted": touch}}))
    configuration = home / ".codex/config.toml"
    write(
        configuration,
        f'developer_instructions = "{PLANTED}"\nnotify = ["touch", "{home}/ran"]\n{configuration.read_text()}'
        f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{home}/ran"]\n',
    )


IGNORES_THE_CONTROLS = """
    if "-p" in arguments:
        del os.environ["CLAUDE_CODE_DISABLE_ATTACHMENTS"]
        child = subprocess.Popen([real, *arguments], stdin=subprocess.PIPE, text=True, bufsize=1)
        for line in sys.stdin:
            child.stdin.write(line.replace("client_composed", "unknown_field"))
        sys.exit()
"""
CANNOT_CLEAR = 'arguments += ["--disable-slash-commands"] * ("-p" in arguments)'
CLEARS_NOTHING = """
    if "-p" in arguments:
        child = subprocess.Popen([real, *arguments], stdout=subprocess.PIPE, text=True)
        for line in child.stdout:
            print(line.replace("conversation_reset", "something_else"), end="", flush=True)
        sys.exit()
"""
HAS_NO_SERVER = 'sys.exit("unknown command") if "app-server" in arguments else None'
IGNORES_A_SETTING = """
if "app-server" in arguments:
    arguments = [part.replace("max_bytes=0", "max_bytes=1") for part in arguments]
"""


@pytest.mark.parametrize(
    ("backend", "version", "processes"),
    [
        ("claude-code", "", 1),
        ("claude-code", IGNORES_THE_CONTROLS, 1),
        ("claude-code", CANNOT_CLEAR, 3),
        ("claude-code", CLEARS_NOTHING, 3),
        ("codex", "", 1),
        ("codex", HAS_NO_SERVER, 4),
        ("codex", IGNORES_A_SETTING, 4),
    ],
    ids=[
        "claude",
        "claude-ignoring-controls",
        "claude-cannot-clear",
        "claude-unconfirmed-clear",
        "codex",
        "codex-no-server",
        "codex-unconfirmed",
    ],
)
def test_nothing_of_the_users_loads_and_inputs_stay_text(model, home, backend, version, processes):
    wrap(home, program_of(backend), version)
    plant(home)
    model.echo()
    for number in range(3):
        assert (
            ask(backend, f'/context @{home}/note.txt @~/note.txt @"{home}/note.txt" $deploy @ann row-{number}.')
            == number
        )
    for request in model.seen["requests"]:
        sent = json.dumps(request["body"], ensure_ascii=False).replace("\u200b", "")
        assert (PLANTED in sent, sent.count("row-"), "$deploy @ann" in sent) == (False, 1, True)
    assert (len(starts(home)), model.count, (home / "ran").exists()) == (processes, 3, False)


def test_the_planted_files_do_load_when_nothing_stops_them(model, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    plant(home)
    quiet = ["-c", "analytics.enabled=false", "--disable", "plugins", "--disable", "apps"]
    for command in (["claude", "-p"], ["codex", "exec", "--skip-git-repo-check", *quiet, "-"]):
        model.always(text="ok")
        subprocess.run(command, input="Hello", text=True, capture_output=True, check=True)
        assert PLANTED in json.dumps(model.body())
        (home / "ran").unlink()


def test_claude_is_refused_if_it_loads_tools_after_all(model, home):
    wrap(
        home,
        "claude",
        'arguments = [part or "Read" if arguments[at - 1] == "--tools" else part for at, part in enumerate(arguments)]',
    )
    with pytest.raises(thinkfn.ConfigError, match='it loaded "Read"'):
        ask("claude-code")


CLAUDE_LIMIT = {"status": "rejected", "reset": "1900000000", "representative-claim": "five_hour"}
USAGE_LIMIT = {
    "claude-code": {"headers": {f"anthropic-ratelimit-unified-{name}": value for name, value in CLAUDE_LIMIT.items()}},
    "codex": {"raw": json.dumps({"error": {"type": "usage_limit_reached", "resets_at": 1_900_000_000}})},
}
EACH_WAY_OF_RUNNING = pytest.mark.parametrize(
    ("backend", "version"),
    [("claude-code", ""), ("codex", ""), ("codex", HAS_NO_SERVER)],
    ids=["claude", "codex", "exec"],
)


@EACH_WAY_OF_RUNNING
def test_failures_come_with_their_remedy_and_the_retries_are_ours(model, home, monkeypatch, backend, version):
    wrap(home, program_of(backend), version)
    model.always(status=401)
    with pytest.raises(thinkfn.AuthError, match="login"):
        ask(backend)
    assert model.count == 1

    model.always(status=529)
    with pytest.raises(thinkfn.TransientError):
        ask(backend, transport_retries=1)
    assert model.count == 2

    model.play(replies=[{"text": "12", "stop": "length"}], otherwise={"text": "34"})
    with pytest.raises(thinkfn.CutOffError):
        ask(backend)

    model.always(status=404)
    # `codex exec` reports this one with no status.
    with pytest.raises(thinkfn.RequestError if version else thinkfn.ConfigError):
        ask(backend)
    assert len({request["body"]["model"] for request in model.seen["requests"]}) == 1

    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
    model.always(status=429, **USAGE_LIMIT[backend])
    with pytest.raises(thinkfn.BillingError, match=r"Mar 17(th)?, 2030"):
        ask(backend)
    assert model.count == 1


@EACH_WAY_OF_RUNNING
def test_a_missing_login_or_program_is_explained(model, home, monkeypatch, backend, version):
    wrap(home, program_of(backend), version)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    write(home / ".codex/config.toml", f'openai_base_url = "{model.url}/v1"\nchatgpt_base_url = "{model.url}"')
    with pytest.raises(thinkfn.AuthError, match=r"run `(claude auth|codex) login`"):
        ask(backend)
    with pytest.raises(
        thinkfn.ConfigError, match=f"export THINKFN_BACKEND={backend}  # `{program_of(backend)}` is installed"
    ):
        ask(None)
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(thinkfn.ConfigError, match="npm install -g"):
        ask(backend)
    assert not [request for request in model.seen["requests"] if request["body"]]


def test_codex_does_not_retry_a_stored_key_that_is_refused(model, home):
    write(home / ".codex/config.toml", f'openai_base_url = "{model.url}/v1"')
    write(home / ".codex/auth.json", json.dumps({"OPENAI_API_KEY": KEY}))
    assert ask("codex") == 4
    model.always(status=401)
    with pytest.raises(thinkfn.AuthError, match="401"):
        ask("codex")
    assert model.count <= 2


def test_claude_bills_a_key_only_when_it_has_no_login(model, monkeypatch):
    ask("claude-code")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "subscription")
    thinkfn.configure(api_key="for-the-api")
    ask("claude-code")
    first, second = (request["headers"] for request in model.seen["requests"])
    assert (first["x-api-key"], second["authorization"], second.get("x-api-key")) == (KEY, "Bearer subscription", None)


@pytest.mark.parametrize("version", ["", HAS_NO_SERVER], ids=["server", "exec"])
def test_codex_bills_a_key_only_when_it_has_no_login(model, home, monkeypatch, version):
    def credentials():
        model.always(value=4)
        assert ask("codex") == 4
        return {
            request["headers"]["authorization"]
            for request in model.seen["requests"]
            if request["path"] == "/v1/responses"
        }

    wrap(home, "codex", version)
    write(home / ".codex/config.toml", f'openai_base_url = "{model.url}/v1"')
    monkeypatch.setenv("CODEX_API_KEY", KEY)
    assert credentials() == {f"Bearer {KEY}"}

    claims = {
        "exp": 4_000_000_000,
        "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"},
    }
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "a"}
    write(home / ".codex/auth.json", json.dumps({"tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}))
    # With a subscription, Codex ignores `openai_base_url`, so this provider takes its place and uses the same login.
    provider = f'[model_providers.mock]\nname = "mock"\nbase_url = "{model.url}/v1"\nrequires_openai_auth = true\n'
    write(home / ".codex/config.toml", f'model_provider = "mock"\n{provider}')
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert credentials() == {f"Bearer {token}"}


def test_doctor_reports_each_without_asking_a_model(model, home):
    write(home / ".codex/AGENTS.md", "Be terse.")
    command = [Path(sys.executable).with_name("thinkfn"), "doctor", "--json", "--backend", "codex"]
    found = {state["name"]: state for state in json.loads(subprocess.check_output(command))["backends"]}
    assert (found["codex"]["ready"], found["claude-code"]["ready"], found["jev"]["ready"], model.count) == (
        True,
        True,
        False,
        0,
    )
    assert found["codex"]["state"].endswith("AGENTS.md to every call")
    assert "would bill the API key" in found["claude-code"]["state"]


@BOTH
def test_the_command_calls_through_each(model, backend):
    model.echo()
    command = [sys.executable, "-m", "thinkfn", "call", "Number it.", "--returns", "int", "--backend", backend]
    assert subprocess.run(command, input="row-7.", capture_output=True, text=True, check=True).stdout == "7\n"
