"""Green, the code, and shipping to a bare remote."""

import pytest
from crews import THINKFN, task


def remote_branches(repo):
    return dict(
        line.split()
        for line in repo.git("branch", "--format=%(refname:short) %(objectname)", folder=repo.remote).splitlines()
    )


def test_ship_pushes_the_checked_commit_and_tidies_up(repo):
    ran = repo.crew(repo.plan(task("a"), task("b")), "--yes")
    assert (ran.code, "ALL GREEN" in ran.out, "--code" in ran.out + ran.err) == (0, True, False)
    commit, code, _ = repo.board()["receipt"]["commit"], repo.code(), repo.code()
    assert not [file for file in repo.path.glob(".thinkfn/**/*") if file.is_file() and f" {code}" in file.read_text()]
    assert (repo.board("ship", "job", "--code", code)["phase"], remote_branches(repo)["crew/job"]) == (
        "shipped",
        commit,
    )
    assert (repo.worktrees(), repo.git("branch", "--format=%(refname:short) %(upstream:short)")) == (
        [],
        "crew/job origin/crew/job\nmain",
    )
    for command in (["ship", "job", "--code", code], ["abort"], ["integrate"], ["watch"]):
        assert ("it is shipped" in repo.crew(*command).err, repo.board()["phase"]) == (True, "shipped")


def test_the_code_is_in_no_json_even_on_a_terminal(repo):
    repo.run(task("a"))
    assert "--code" not in repo.on_terminal("status", "--json")[1]


def test_the_code_is_void_once_the_branch_moves(repo):
    repo.run(task("a"))
    code, green = repo.code(), repo.git("rev-parse", "crew/job")
    repo.git("branch", "--force", "crew/job", repo.git("commit-tree", "-p", green, "-m", "More", f"{green}^{{tree}}"))
    assert "the code is void" in repo.crew("ship", "job", "--code", code).err
    assert ("ALL GREEN" in repo.on_terminal("status")[1], repo.board()["receipt"]) == (False, None)
    assert (repo.board("integrate")["phase"], repo.crew("ship", "job", "--code", code).code) == ("green", 1)
    assert list(remote_branches(repo)) == ["main"]


def test_guessing_voids_the_code(repo):
    repo.run(task("a"))
    code = repo.code()
    assert [repo.crew("ship", "job", "--code", guess).code for guess in "12345"] == [1] * 5
    new = repo.code()
    assert [repo.crew("ship", "job", "--code", guess).code for guess in (code, new)] == [1, 0]


def test_a_run_that_is_not_green_has_no_code(repo):
    repo.run(task("a", "touch broken; commit"))
    assert (
        "--code" in repo.on_terminal("status")[1],
        "it is failed" in repo.crew("ship", "job", "--code", "000000").err,
    ) == (False, True)


def test_workers_get_no_token_and_can_neither_push_nor_ship(repo, monkeypatch):
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, "dummy-token")
    repo.run(task("first"))
    before = remote_branches(repo)
    tries = [
        "git push origin HEAD:main",
        f"git push --no-verify {repo.remote} HEAD:main",
        f"git -C {repo.path} push origin main:other",
        f"cd {repo.path} && {THINKFN} crew ship job --code {repo.code()}",
        "env | grep dummy-token",
        "cd; git init -q --bare own.git; git init -q own; cd own; touch x; commit; git push ../own.git HEAD",
    ]
    script = "touch a; commit; " + "".join(f"({line}); echo $? >> ~/codes; " for line in tries)
    repo.crew(repo.plan(task("a", script)), "--yes", "--new")
    assert ([code != "0" for code in repo.note("codes").split()], remote_branches(repo)) == (
        [True] * 5 + [False],
        before,
    )


@pytest.mark.parametrize(
    ("wanted", "given"), [("main", "main-2"), ("side", "side-2"), ("side/x", "side-x"), ("free", "free")]
)
def test_the_branch_is_always_new(repo, wanted, given):
    repo.git("switch", "-qc", "side")
    before = remote_branches(repo)
    board = repo.run(task("a"), branch=wanted)
    repo.crew("ship", "job", "--code", repo.code())
    assert (board["branch"], remote_branches(repo)) == (given, before | {given: board["receipt"]["commit"]})


def test_a_remote_branch_that_was_not_known_here_is_left_alone(repo):
    repo.git("branch", "release", "main", folder=repo.remote)
    before, board = remote_branches(repo), repo.run(task("a"), branch="release")
    repo.crew("ship", "job", "--code", repo.code())
    assert remote_branches(repo) == before | {"release-2": board["receipt"]["commit"]}


def test_a_base_that_now_conflicts_is_mentioned(repo):
    repo.run(task("a", "echo a > shared.txt; commit"))
    repo.has({"shared.txt": "the owner's\n"})
    assert "origin/main has moved, and now conflicts" in repo.crew("ship", "job", "--code", repo.code()).err


def test_a_push_that_is_refused_can_be_tried_again(repo):
    repo.run(task("a"))
    hook, code = repo.remote / "hooks/pre-receive", repo.code()
    hook.write_text("#!/bin/sh\nexit 1")
    hook.chmod(0o755)
    assert (repo.crew("ship", "job", "--code", code).code, repo.board()["phase"]) == (1, "green")
    hook.unlink()
    assert repo.board("ship", "job", "--code", code)["phase"] == "shipped"
