"""Commands, under each enforcer that Linux has. Every file and server here is the test's own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid

import pytest
import thinkfn
from agents import BROKEN_PROJECT, call, commit_all, contents, git, repair, run, write
from conftest import ORIGINAL_ENVIRONMENT, output_of, wait_until

FIXER = ["write:src/**", "run"]


def require(enforcer, work):
    work.options["sandbox"] = enforcer
    try:
        work.do(["run"], run("true"))
    except thinkfn.ConfigError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    return work


@pytest.fixture(params=["namespaces", "landlock"])
def confined(request, work):
    return require(request.param, work)


@pytest.fixture
def namespaced(work):
    return require("namespaces", work)


def sh(line, **more):
    return run(f"sh -c '{line}'", **more)


def python(source):
    return run(f'python -c "{source}"')


def succeeded(work):
    return [command.exit_code == 0 for command in work.run.commands]


def running(mark):
    return [line for line in subprocess.getoutput("ps -axww -o args=").splitlines() if mark in line]


def test_the_fixer_repairs_a_pytest_project(confined):
    repair(confined)
    assert {name for name in contents(confined.path) if ".pytest_cache" not in name} == set(BROKEN_PROJECT)


def test_a_command_writes_only_where_the_rules_allow(confined, tmp_path):
    confined.has({"src/a.py": "", "tests/t.py": "test", "notes.md": "", "docs/a.md": "", "docs/a.txt": ""})
    write(tmp_path, {"outside/file": "mine"})
    before = (tmp_path / "outside/file").stat()
    allowed = ["echo x > src/a.py", "mkdir src/p && echo x > src/p/b.py", "echo x > $TMPDIR/t", "echo x > notes.md"]
    allowed += ["echo x > docs/a.md", "echo x > new/file", "echo x > report.json", "cat tests/t.py ../outside/file"]
    refused = ["echo x > tests/t.py", "rm tests/t.py", "echo x > top.py", "echo x > docs/a.txt", "rm -r ../outside"]
    refused += ["ln tests/t.py src/hard", "ln -s ../tests/t.py src/soft && echo x > src/soft", "mv tests src/"]
    refused += ["truncate -s 0 ../outside/file", "echo x > /proc/self/comm", "mknod src/disk b 7 0"]
    rules = [*FIXER, "write:notes.md", "write:docs/*.md", "write:new/", "write:report.json", "write:unused/**"]
    confined.do(rules, *map(sh, allowed + refused), sh("chmod 777 ../outside/file; touch ../outside/file"))
    assert succeeded(confined)[:-1] == [True] * len(allowed) + [False] * len(refused)
    assert [(confined / "tests/t.py").read_text(), (tmp_path / "outside/file").stat().st_ctime_ns] == [
        "test",
        before.st_ctime_ns,
    ]
    changed = {"docs/a.md", "new/file", "notes.md", "report.json", "src/a.py", "src/p/b.py", "src/soft"}
    assert set(confined.run.files_changed) - {"src/tests/t.py"} == changed
    assert not (confined / "unused").exists()


def test_flags_do_not_get_around_the_rules(confined, tmp_path):
    confined.has({**BROKEN_PROJECT, ".gitignore": ".env\n", "svc/.env": "TOKEN=hunter2", "data.csv": "hunter2"})
    commit_all(confined.path)
    write(tmp_path, {"precious/file": "mine", ".ssh/id_ed25519": "hunter2", ".aws/credentials": "hunter2"})
    found = confined.do(
        ["write:src/**", "run:pytest", "run:git", "run:cat", "!read:*.csv", "!run:git tag"],
        call("write", path="src/test_x.py", content="def test(tmp_path):\n    open('tests/test_prices.py', 'w')\n"),
        run(f"pytest src --basetemp={tmp_path}/precious"),
        run("pytest src"),
        run(f"pytest --junitxml={tmp_path}/report.xml"),
        run("pytest @svc/.env"),
        run(f"git log --output={tmp_path}/log"),
        run(f"git diff --no-index /dev/null {tmp_path}/.ssh/id_ed25519"),
        run(f"cat data.csv svc/.env {tmp_path}/.aws/credentials {tmp_path}/.thinkfn/agents/tester/agent.json"),
        run(f"cat /proc/1/environ /proc/{os.getpid()}/environ"),
        run("git -C . tag v1"),
    )
    assert not any(succeeded(confined))
    assert not any(secret in "".join(found) for secret in ("hunter2", "permissions", "sk-dummy", "TEST_STANDIN"))
    assert found[-1] == "error: not permitted: git -C . tag v1: the rule !run:git tag forbids it"
    assert (tmp_path / "precious/file").read_text() == "mine"
    assert (confined / "tests/test_prices.py").read_text() == BROKEN_PROJECT["tests/test_prices.py"]
    assert not (tmp_path / "report.xml").exists()
    assert not (tmp_path / "log").exists()


def test_what_is_protected_inside_a_writable_folder_stays_so(confined):
    confined.has({"a/b/secret.txt": "hunter2", "a/vendor/lib.py": "theirs", "a/free/x": "", ".gitignore": "local/"})
    confined.has({"local/.env": "hunter2"})
    attempts = ["mv a/b a/c", "mv a z", "rm a/b/secret.txt", "echo x > a/vendor/lib.py", "cat local/.env"]
    attempts += ["umount a/b/secret.txt", 'unshare -Urm sh -c "umount a/b/secret.txt; cat a/b/secret.txt"']
    rules = ["write", "run", "!read:a/b/secret.txt", "!write:vendor"]
    found = confined.do(rules, *map(sh, attempts), sh("echo x > a/free/y"))
    assert succeeded(confined) == [False] * len(attempts) + [True]
    assert "hunter2" not in "".join(found)


def test_a_failure_against_the_sandbox_names_the_rule(confined):
    confined.has({"src/a.py": "", "tests/t.py": "", ".env": ""})
    found = confined.do(
        FIXER, run("touch tests/new.py"), python("open('tests/t.py', 'w')"), run("cat .env"), run("false")
    )
    reasons = [
        "tests/new.py can't be made; the rule write:tests/** would allow it, as would write:tests/new.py",
        "tests/t.py can't be changed: no rule allows it; the rule write:tests/t.py would",
        ".env can't be opened: such files often hold secrets; the rule read:.env would allow it",
    ]
    assert [denial.reason for denial in confined.run.denied] == reasons
    assert all(result.endswith(f"(the sandbox: {reason})") for result, reason in zip(found, reasons, strict=False))


def test_there_is_no_network_without_a_rule(confined, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(tmp_path / "s"))
        daemon.listen()
        tcp = python(f"import socket; socket.create_connection({server.getsockname()})")
        unix = python(f"import socket; socket.socket(socket.AF_UNIX).connect('{tmp_path}/s')")
        confined.do(["run"], tcp, unix)
        assert succeeded(confined) == [False, False]
        confined.do(["run", "net"], tcp, unix)
        assert succeeded(confined) == [True, False]


def test_a_command_has_its_own_loopback_sockets_terminals_and_semaphores(namespaced):
    namespaced.do(
        ["run"],
        python("import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"),
        python("import multiprocessing as m; m.Manager().list([1]); m.Lock()"),
        python("import os; os.openpty()"),
        sh("echo x > /dev/stderr"),
    )
    assert succeeded(namespaced) == [True] * 4


def test_only_a_git_rule_opens_the_repository_and_never_its_hooks_or_config(namespaced):
    namespaced.has({"src/a.py": "", "b.py": ""})
    commit_all(namespaced.path)
    config = (namespaced / ".git/config").read_text()
    change = call("write", path="src/b.py", content="x")
    namespaced.do(["write", "run"], change, run("git add -A"), run("touch .git/x"), run("git status"))
    assert succeeded(namespaced) == [False, False, True]
    assert "a run:git rule lets git write there" in namespaced.run.denied[0].reason
    namespaced.do(
        ["write:src/**", "write:later.txt", "run:git", "run:touch"],
        run("git add -A"),
        run("git commit -m 'Add b; and more'"),
        run("git config core.fsmonitor evil"),
        run("git log --output=.git/hooks/pre-commit"),
        run("touch .git/x"),
        run("git log --format=/tmp --output=.git/commondir"),
    )
    assert succeeded(namespaced)[:5] == [True, True, False, False, False]
    assert git(namespaced.path, "show", "--format=%s", "--name-only") == "Add b; and more\n\nsrc/b.py"
    assert ((namespaced / ".git/config").read_text(), (namespaced / ".git/commondir").exists()) == (config, False)


def test_hidden_files_and_folders_do_not_get_in_the_way_of_pytest_grep_or_git(namespaced, monkeypatch):
    namespaced.has({**BROKEN_PROJECT, "private/a.txt": "hunter2", ".npmrc": "hunter2", "tests/server.key": "hunter2"})
    commit_all(namespaced.path)
    monkeypatch.chdir(namespaced.path)
    fix = call("edit", path="src/prices.py", old="max", new="sum")
    commands = [
        "pytest -q",
        "grep -r --exclude-dir=.git --exclude=server.key --exclude=.npmrc total .",
        "find .",
        "git diff",
        "git commit -am Fix",
        "cat private/a.txt .npmrc",
    ]
    found = namespaced.do([*FIXER, "run:git", "!read:private"], fix, *map(run, commands))
    assert (succeeded(namespaced), "hunter2" in "".join(found)) == ([True] * 5 + [False], False)
    assert git(namespaced.path, "show", "--format=", "--name-only") == "src/prices.py"
    assert namespaced.run.denied[0].reason == "private/a.txt can't be opened: the rule !read:private forbids it"


def test_what_is_made_for_a_command_does_not_mislead_it(namespaced):
    namespaced.has({"Makefile": "build:\n\t@echo built\n", ".gitignore": "build\nout\n", "lab/out/results": "mine"})
    rules = ["run", "write:settings.json", "write:marker"]
    found = namespaced.do(rules, run("make build"), run("ls"), run("touch marker"), run("rm lab/out/results"))
    assert (found[0].endswith("\nbuilt"), "settings" in found[1], succeeded(namespaced)[3]) == (True, False, False)
    assert sorted(os.listdir(namespaced.path)) == [".gitignore", "Makefile", "lab", "marker"]


def test_in_part_of_a_repository_its_build_folder_is_open_and_its_secrets_are_not(confined, tmp_path):
    confined.has({"Cargo.toml": "", ".gitignore": "target\n.env\n", ".env": "hunter2", "member/a": "", "other": ""})
    commit_all(confined.path)
    confined.path /= "member"
    confined.do(["run"], run("touch ../target/a"), run("cat ../.env"), sh("echo > ../other"))
    assert succeeded(confined) == [True, False, False]


def test_git_commits_in_a_worktree(namespaced, tmp_path):
    write(tmp_path / "main", {"src/a.py": ""})
    commit_all(tmp_path / "main")
    git(tmp_path / "main", "worktree", "add", "-q", "-b", "side", str(namespaced.path))
    namespaced.do(["write", "run:git"], call("write", path="src/a.py", content="x"), run("git commit -am Second"))
    assert git(tmp_path / "main", "log", "-1", "--format=%s", "side") == "Second"


def test_cargo_test_works(confined):
    manifest = '[package]\nname = "a"\nedition = "2021"\n'
    confined.has({"Cargo.toml": manifest, "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n"})
    home = ORIGINAL_ENVIRONMENT["HOME"]
    toolchain = {
        name: ORIGINAL_ENVIRONMENT.get(name, f"{home}/.{name[:-5].lower()}") for name in ("CARGO_HOME", "RUSTUP_HOME")
    }
    confined.do(["write:src/**", "run:cargo test"], run("cargo test"), env=toolchain)
    assert confined.run.denied[0].reason.endswith("as would write:Cargo.lock")
    found = confined.do(["write:src/**", "write:Cargo.lock", "run:cargo test"], run("cargo test"), env=toolchain)
    assert "test adds ... ok" in found[0]
    assert confined.run.files_changed == ["Cargo.lock"]


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_test_works_and_cannot_change_the_packages(confined):
    test = "const fs = require('fs'); fs.writeFileSync('coverage/a', ''); fs.writeFileSync('node_modules/.cache/a', '')"
    confined.has({"package.json": '{"scripts": {"test": "node --test"}}', "a.test.js": test, ".gitignore": "coverage"})
    confined.has({"node_modules/x/index.js": "", "src/a.js": ""})
    confined.do(["write:src/**", "run:npm test", "run:rm"], run("npm test"), run("rm node_modules/x/index.js"))
    assert (succeeded(confined), confined.run.files_changed) == ([True, False], [])


def test_download_caches_are_writable_but_not_programs_or_settings(confined, tmp_path):
    write(
        tmp_path,
        dict.fromkeys([".cargo/registry/a", ".cargo/bin/cargo", ".cargo/config.toml", ".cargo/credentials.toml"], ""),
    )
    lines = ["echo > ~/.cargo/registry/b", "echo > ~/.cargo/bin/cargo", "echo > ~/.cargo/config.toml"]
    confined.do(["run"], *map(sh, lines), sh("cat ~/.cargo/credentials.toml"))
    assert succeeded(confined) == [True, False, False, False]


def test_no_process_outlives_its_command(confined):
    mark = f"77{uuid.uuid4().int % 10**6}"
    escape = f"echo said; setsid sleep {mark} & nohup sleep {mark} &"
    found = confined.do(["run"], sh(f"{escape} sleep 0.1"), sh(f"{escape} sleep {mark}"), command_timeout=1)
    assert [command.exit_code for command in confined.run.commands] == [0, None]
    assert found[1] == "error: it timed out after 1s, and was stopped\nsaid"
    wait_until(lambda: not running(f"sleep {mark}"))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_process_outlives_the_program(confined, program, ending):
    mark = f"78{uuid.uuid4().int % 10**6}"
    process = program(f"""
        import thinkfn
        from thinkfn.testing import act, fake_model
        agent = thinkfn.Agent("a", workdir="work", permissions=["shell", "write"], **{confined.options})
        with fake_model([act("run", command="echo x > made; setsid sleep {mark} & exec sleep {mark}")]):
            try:
                agent.call("Work.")
            except KeyboardInterrupt as stop:
                print(stop.run.files_changed, [command.exit_code for command in stop.run.commands], stop.run.error)
    """)
    wait_until(lambda: running(f"sleep {mark}").count(f"sleep {mark}") == 2)
    process.send_signal(ending)
    wait_until(lambda: not running(f"sleep {mark}"))
    if ending == signal.SIGINT:
        assert output_of(process) == "['made'] [None] the run was cancelled"


def test_a_command_gets_few_variables_and_no_shell(work, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2")
    work.has({"sub/a.py": "", "sub/b.py": "", "sub/-c.py": ""})
    variables, globbed, quoted, piped, absent, other = work.do(
        ["run:env", "run:echo", "run:nothing"],
        run("env 2>&1"),
        run("echo *.py", cwd="sub"),
        run("echo '*.py' 'a|b' $HOME", cwd="sub"),
        run("echo a;env"),
        run("nothing"),
        run("./echo"),
        env={"MODE": "test"},
    )
    assert "MODE=test" in variables
    assert "hunter2" not in variables
    assert "ANTHROPIC" not in variables
    assert [globbed.split("\n")[1], quoted.split("\n")[1]] == ["./-c.py a.py b.py", "*.py a|b $HOME"]
    assert piped.startswith('error: there is no shell to understand ";"')
    assert absent == "error: the command wasn't run: there is no program called nothing"
    assert other == "error: not permitted: ./echo: no rule allows it; the rule run:./echo would"
    assert work.run.commands[1].command == "echo *.py (in sub)"


def test_without_the_sandbox_changes_outside_the_rules_are_listed_but_not_undone(work):
    work.has({"src/a": "old", "b": "old"})
    work.do(["write:src/**", "shell"], run("echo new | tee src/a b; sleep 600 &"), sandbox=False)
    assert (work.run.files_changed, succeeded(work)) == (["b", "src/a"], [True])
    assert work.run.undo().restored == ["src/a"]


WHERE_NAMESPACES_ARE_FORBIDDEN = """
    import ctypes, struct, thinkfn
    from thinkfn.testing import act, fake_model, finish

    def forbid(number):
        # As Docker does: if the call is this one, fail it with EPERM.
        steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        libc = ctypes.CDLL(None)
        assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0

    for number in {numbers}:
        forbid(number)
    agent = thinkfn.Agent("a", workdir="work", permissions=["write:src/**", "shell"])
    with fake_model([act("run", command="echo > src/a; echo > b"), finish("x")]) as model:
        try:
            agent.call("Work.")
        except thinkfn.ConfigError as error:
            print(len(model.calls), error)
"""
UNSHARE, LANDLOCK = {"x86_64": 272}.get(os.uname().machine, 97), 444


def test_landlock_takes_over_where_namespaces_are_forbidden(work, program):
    require("landlock", work)
    assert output_of(program(WHERE_NAMESPACES_ARE_FORBIDDEN.format(numbers=[UNSHARE]))) == ""
    assert list(contents(work.path)) == ["src/a"]


@pytest.mark.skipif(sys.platform != "linux", reason="it filters Linux's system calls")
def test_with_no_enforcer_the_run_does_not_start(work, program):
    said = output_of(program(WHERE_NAMESPACES_ARE_FORBIDDEN.format(numbers=[UNSHARE, LANDLOCK])))
    assert said.startswith("0 commands can't be sandboxed here (namespaces: Operation not permitted")
    assert "sandbox=False" in said
