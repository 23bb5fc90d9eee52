"""Conflicts, checks, and the integrator."""

import shutil
from pathlib import Path

import pytest
from conftest import wait_until
from crews import is_alive, row, shell, states, task

# The second waits until the first has its worktree, and so starts from the base too.
RIVALS = [
    task("a", "await b-began; echo a > shared.txt; commit"),
    task("b", "touch ~/b-began; await a-merged; echo b > shared.txt; commit"),
    task("c", "touch ~/a-merged c; commit", "a"),
]
BREAKING = task("a", "touch broken; commit")


def integrator(repo, script, **settings):
    runner = shell(f'cat > "$HOME/told"; echo >> "$HOME/fixes"; {script}')
    repo.configure({"fixer": runner}, integrator="fixer", **{"auto_fix": True} | settings)


def test_a_conflict_waits_for_a_person_while_the_rest_goes_on(repo):
    integrator(repo, "true", auto_fix=False)
    board = repo.run(*RIVALS)
    assert (states(board), (repo.home / "fixes").exists()) == ({"a": "merged", "b": "conflicted", "c": "merged"}, False)
    shared = Path(row(board, "b")["worktree"], "shared.txt")
    assert (repo.board("integrate")["phase"], "<<<<<<<" in shared.read_text()) == ("failed", True)
    shared.write_text("a and b\n")
    repo.git("add", ".", folder=shared.parent)
    assert (repo.board("integrate")["phase"], repo.git("show", "crew/job:shared.txt")) == ("green", "a and b")


@pytest.mark.parametrize("ending", ["", "; git commit -qm resolved"])
def test_the_integrator_resolves_a_conflict(repo, ending):
    integrator(repo, f"echo both > shared.txt; git add .{ending}")
    assert (repo.run(*RIVALS)["phase"], repo.git("show", "crew/job:shared.txt")) == ("green", "both")
    assert "UU shared.txt" in repo.note("told")


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("true", "it conflicts in shared.txt"),
        ("git merge --abort", "the merge was abandoned"),
        ("git reset -q --hard MERGE_HEAD", "dropped the task's work"),
        ("git commit -qam resolved; true", "conflict markers remain in shared.txt"),
    ],
)
def test_an_integrator_that_only_seems_to_succeed_is_caught(repo, script, problem):
    integrator(repo, script)
    board = repo.run(*RIVALS)
    assert (row(board, "b")["state"], problem in row(board, "b")["problem"]) == ("conflicted", True), board
    assert (repo.note("fixes"), repo.git("show", "crew/job:shared.txt")) == ("\n\n", "a")
    assert (repo.board("retry")["phase"], repo.git("show", "crew/job:shared.txt")) == ("green", "b")


def test_each_fix_needs_consent_which_yes_does_not_give(repo):
    integrator(repo, "rm broken", auto_fix=False)
    assert (repo.run(BREAKING)["phase"], repo.on_terminal("integrate", "--yes", answers=[""])[0]) == ("failed", 1)
    assert not (repo.home / "fixes").exists()
    code, seen = repo.on_terminal("integrate", answers=["y"])
    assert (code, "ALL GREEN" in seen, repo.files()) == (0, True, set())


def test_the_integrators_tries_start_again_when_a_person_asks(repo):
    integrator(repo, '[ "$(wc -l < ~/fixes)" -gt 2 ] && rm broken')
    assert (repo.run(BREAKING)["phase"], repo.note("fixes")) == ("failed", "\n\n")
    board = repo.board("integrate")
    assert (board["phase"], board["receipt"]["commit"], repo.files()) == (
        "green",
        repo.git("rev-parse", "crew/job"),
        set(),
    )


@pytest.mark.parametrize(
    ("check", "verdict", "told"),
    [
        ("test ! -e t3.txt", {"case": "passes_on_base", "culprit": "t3"}, "the merge of t3 broke it"),
        ("test ! -e t0.txt", {"case": "passes_on_base", "culprit": "t0"}, "the merge of t0 broke it"),
        (r"printf 'old \377'; false", {"case": "fails_on_base"}, "it fails on the base too"),
        ("absent-program", {"case": "fails_on_base"}, "it fails on the base too"),
        ("sh ./t1.txt", {"case": "cannot_run_on_base"}, "it can't run on the base"),
        ("test -e ~/flaked || ! touch ~/flaked", {"case": "flaky"}, "it is flaky"),
    ],
)
def test_the_fixer_is_told_which_way_a_check_fails(repo, check, verdict, told):
    integrator(repo, "false", checks=["true", check], integrator_attempts=1)
    board = repo.run(*(task(f"t{number}") for number in range(5)))
    assert (board["phase"], board["failed_check"]["verdict"], told in repo.note("told")) == ("failed", verdict, True)


def test_a_flaky_check_that_passes_later_leaves_a_trace(repo):
    repo.configure(checks=[flaky := "test -e ~/flaked || ! touch ~/flaked"])
    assert repo.run(task("a"))["phase"] == "failed"
    assert (repo.board("integrate")["receipt"]["flaky"], "flaky" in repo.crew("status").out) == ([flaky], True)


def test_neither_a_plan_nor_a_task_nor_a_later_edit_takes_away_the_owners_check(repo):
    board = repo.run(task("a", "touch broken; echo > thinkfn.toml; commit"), checks=["true"])
    assert (board["phase"], board["failed_check"]["command"]) == ("failed", "test ! -e broken")
    repo.configure(checks=["true"])
    assert repo.board("integrate", "--yes")["phase"] == "failed"


def test_a_plan_may_add_a_check(repo):
    assert repo.run(task("a"), checks=["test -e b.txt"])["failed_check"]["command"] == "test -e b.txt"


def test_with_no_checks_a_run_is_never_green_unless_that_is_allowed(repo):
    repo.configure(checks=None)
    assert "the project has no checks" in repo.run(task("a"), checks=["true"])["problem"]
    repo.crew(repo.plan(task("a")), "--new", "--yes")
    repo.configure(checks=None, allow_no_checks=True)
    assert "Nothing was checked" in repo.crew("integrate", "--yes").out


def test_a_makefile_gives_the_checks_and_edits_to_tests_and_check_files_are_flagged(repo):
    repo.configure(checks=None)
    (repo.home / ".config/thinkfn").mkdir(parents=True)
    (repo.home / ".config/thinkfn/config.toml").write_text("crew.checks = ['true']")
    repo.has({"Makefile": "X := check\nlint test:\n\tfalse\n", "tests/old.py": "", "src/contest.py": "", "verify": ""})
    gut = r"printf 'lint test:\n\ttrue\n' > Makefile; rm tests/old.py; "
    gut += "echo 1 | tee src/contest.py src/a_test.go verify; commit"
    receipt = repo.run(task("a", gut), checks=["test -e ./verify"])["receipt"]
    assert receipt["checks"] == ["make lint", "make test", "true", "test -e ./verify"]
    assert receipt["flagged"] == ["changed Makefile", "deleted tests/old.py", "changed verify", "added src/a_test.go"]
    assert "changed Makefile" in repo.crew("status").out


def test_committed_conflict_markers_are_not_green_unless_the_file_is_meant_to_have_them(repo):
    repo.has({".gitattributes": "fixture conflict-marker-size=32\nnew -diff", "old": "<<<<<<< kept\n"})
    marked = (
        r"printf '<<<<<<< a\n=======\n>>>>>>> b\n' | tee fixture > new; echo more >> old; echo ======= > title; commit"
    )
    assert repo.run(task("a", marked))["failed_check"]["output"].startswith("conflict markers remain in new\n")


def test_checks_see_only_what_is_committed_and_must_leave_it_so(repo):
    repo.configure(checks=["test -e made.local"])
    assert repo.run(task("a", "touch a made.local; commit"))["phase"] == "failed"
    repo.configure(checks=["echo formatted > shared.txt"])
    assert repo.board(repo.plan(task("a")), "--yes", "--new")["failed_check"]["command"] == "a clean tree"


def test_a_check_ends_at_its_limit_and_leaves_nothing_running(repo):
    repo.configure(checks=["sleep 600 & echo $! > ~/pid", "test -e a.txt && sleep 600; true"], check_timeout=0.5)
    assert "`check_timeout`" in repo.run(task("a"))["failed_check"]["output"]
    assert not is_alive(int(repo.note("pid")))


def test_a_check_ends_with_its_watcher(repo):
    repo.configure(checks=["echo $$ > ~/pid; sleep 600"])
    watcher = repo.start(repo.plan(task("a")), "--yes")
    pid = int(repo.note("pid"))
    watcher.kill()
    wait_until(lambda: not is_alive(pid))


def test_a_person_can_fix_the_branch_in_their_own_checkout(repo):
    repo.run(BREAKING, task("b", "touch b; commit; exit 1"))
    repo.git("switch", "-q", "crew/job")
    repo.git("rm", "-q", "broken")
    repo.git("commit", "-qm", "By hand")
    assert (repo.board("adopt")["phase"], repo.files(), repo.git("status", "--short")) == ("green", {"b"}, "")


def test_a_task_that_is_taken_off_the_branch_is_not_merged_again_unasked(repo):
    repo.run(task("a"), task("b", None, "a"))
    repo.git("branch", "--force", "crew/job", "crew/job^")
    assert ("no longer on the run's branch" in row(repo.board("integrate"), "b")["problem"], repo.files()) == (
        True,
        {"a.txt"},
    )
    assert (repo.board("adopt")["phase"], repo.files()) == ("green", {"a.txt", "b.txt"})


def test_the_checks_see_all_of_a_repository_whose_checkout_is_sparse(repo):
    repo.configure(checks=["test -e far/away"])
    repo.has({"far/away": "", "near/by": ""})
    repo.git("sparse-checkout", "set", "near")
    assert repo.run(task("a"))["phase"] == "green"


def test_a_setup_that_the_work_breaks_is_a_failed_check(repo):
    repo.configure(setup="test ! -e b.txt", concurrency=1)
    assert repo.run(task("a"), task("b"))["failed_check"]["verdict"] == {"case": "passes_on_base", "culprit": "b"}


def test_a_file_that_differs_in_every_checkout_doesnt_make_the_tree_unclean(repo):
    repo.has({"w.bat": "a\r\n"})
    (repo.path / ".gitattributes").write_text("* text")
    repo.git("add", ".gitattributes")
    repo.git("commit", "-qm", "Attributes")
    assert repo.run(task("a", "touch a; git add a; git commit -qm a"))["phase"] == "green"


def test_an_integrator_that_cant_be_set_going_is_given_up_on(repo):
    integrator(repo, "true", auto_fix=False)
    repo.run(*RIVALS)
    shutil.rmtree(repo.home / "worktrees")
    integrator(repo, "true", setup="false")
    assert "`setup` failed" in row(repo.board("integrate", "--yes"), "b")["problem"]
