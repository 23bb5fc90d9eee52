"""What a run changed, and taking it back."""

import os
import pickle
import random
import subprocess

import pytest
import thinkfn
from agents import call, commit_all, contents, git, run

EVERYTHING = ["write", "shell"]


def state(folder):
    listing = ["find", ".", "-name", ".git", "-prune", "-o", "-printf", r"%p %y %m %l\n"]
    return contents(folder), sorted(subprocess.check_output(listing, cwd=folder).splitlines())


@pytest.mark.parametrize("is_repository", [False, True])
def test_undo_restores_what_tools_and_commands_changed(work, is_repository):
    work.has({"a": "a\n", "b": "b\n", "gone/c": "c\n", "moved/d": b"\0\1", "same": "s", "to_folder": "f", "x.sh": ""})
    (work / "link").symlink_to("a")
    if is_repository:
        commit_all(work.path)
    before = state(work.path)
    work.do(
        EVERYTHING,
        call("edit", path="a", old="a", new="A"),
        call("write", path="new/deep/e", content="e\n"),
        run("echo B >> b; echo more >> a; rm -r gone; mv moved elsewhere; touch same; chmod +x x.sh; ln -sf b link"),
        run("rm to_folder; mkdir to_folder; echo g > to_folder/g; echo t > temporary; echo h > elsewhere/h"),
        run("rm temporary"),
    )
    changed = "a b elsewhere/d elsewhere/h gone/c link moved/d new/deep/e to_folder to_folder/g x.sh"
    assert work.run.files_changed == changed.split()
    assert work.run.diff.startswith("--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n-a\n+A\n+more\n--- a/b\n")
    assert pickle.loads(pickle.dumps(work.run)).undo().restored == changed.split()
    assert state(work.path) == before
    assert work.run.undo().restored == []


def test_the_diff_applies_with_git(work):
    work.has(
        {
            "a.txt": "one\ntwo",
            "crlf.txt": "one\r\ntwo\r\n",
            "old.txt": "old\n",
            "cr.txt": "a\rb\nc\n",
            "b om": "\ufeffc\n",
        }
    )
    work.do(EVERYTHING, run("sed -i s/two/2/ a.txt crlf.txt; sed -i s/c/d/ cr.txt b*; mv old.txt new.txt"))
    after = contents(work.path)
    work.run.undo()
    subprocess.run(["git", "apply"], input=work.run.diff.encode(), cwd=work.path, check=True)
    assert contents(work.path) == after


def test_ignored_files_and_caches_are_left_out_and_git_is_left_alone(work):
    work.has({".gitignore": "*.log\n", "a": "a"})
    commit_all(work.path)
    work.do(
        [*EVERYTHING, "run:git"],
        run("echo b > a; echo x > x.log; mkdir __pycache__; echo x > __pycache__/a.pyc"),
        call("write", path="y.log", content=""),
        run("git commit -qam Second"),
    )
    assert (work.run.files_changed, "log" in work.run.diff) == (["a"], False)
    work.run.undo()
    assert ((work / "a").read_text(), git(work.path, "log", "-1", "--format=%s")) == ("a", "Second")


def test_a_command_cannot_hide_a_change_by_ignoring_the_file(work):
    work.has({"a": "a", "sub/b": "b"})
    work.do(EVERYTHING, run("printf 'a\\nsub\\n' > .gitignore; echo x | tee a sub/b"))
    assert work.run.files_changed == [".gitignore", "a", "sub/b"]


def test_undo_changes_nothing_if_a_later_edit_would_be_lost(work):
    work.has({"a": "a", "b": "b"})
    work.do(EVERYTHING, run("echo x | tee a b"))
    work.has({"b": "mine"})
    with pytest.raises(thinkfn.ConflictError, match=r"later edits would be lost in b\n"):
        work.run.undo()
    assert contents(work.path) == {"a": b"x\n", "b": b"mine"}


def test_what_someone_else_changes_during_a_run_is_not_the_runs(work):
    def meanwhile() -> None:
        """Someone edits two files."""
        work.has({"theirs": "mine", "shared": "x\nmine\n"})

    work.has({"theirs": "", "shared": ""})
    work.do(EVERYTHING, run("echo x > shared"), call("meanwhile"), run("echo y >> shared"), tools=[meanwhile])
    assert work.run.files_changed == ["shared"]
    with pytest.raises(thinkfn.ConflictError, match="shared"):
        work.run.undo()


def test_a_file_that_was_too_large_to_save_is_named(work):
    work.has({"large": b"x" * (17 << 20), "small": "old"})
    work.do(EVERYTHING, run("echo new | tee large small; head -c 17M /dev/zero > made"))
    with pytest.warns(RuntimeWarning, match=r"wasn't saved: large$"):
        undone = work.run.undo()
    assert (undone.restored, undone.unsaved) == (["made", "small"], ["large"])


def test_a_file_that_stops_being_ignored_is_not_taken_for_a_new_one(work):
    work.has({".gitignore": "*.db\ndata/\n", "x.db": "mine", "sub/y.db": "mine", "data/z": "mine"})
    before = contents(work.path)
    work.do(EVERYTHING, run("echo > .gitignore"), run("touch sub/new"))
    assert (work.run.undo().restored, contents(work.path)) == ([".gitignore", "sub/new"], before)


@pytest.mark.parametrize(
    ("moves", "kept"),
    [
        (["mv big big2", "mv big2 big3"], "big3"),
        (["mv big app/a.py"], "app/a.py"),
        (["mv app core"], "core/local.db"),
        (["mv results seen", "mv seen other"], "other/r"),
    ],
)
def test_undo_never_removes_the_only_copy_of_a_file_that_was_moved(work, moves, kept):
    work.has({".gitignore": "app/local.db\nresults/\n", "big": b"x" * (17 << 20), "app/a.py": "a"})
    work.has({"app/local.db": "data", "results/r": "result"})
    subprocess.run("find . -type f | xargs touch -d yesterday", shell=True, cwd=work.path, check=True)
    before = set(contents(work.path).values())
    work.do(EVERYTHING, *map(run, moves))
    with pytest.warns(RuntimeWarning, match=kept):
        work.run.undo()
    assert before - set(contents(work.path).values()) <= ({b"a"} if kept == "app/a.py" else set())


@pytest.mark.parametrize("version", ["2", "4"])
def test_a_committed_file_is_not_ignored(work, version):
    work.has({".gitignore": "lib/\n", "src/lib/kept.py": "old", "src/lib/other.py": "old", "a" * 200: ""})
    commit_all(work.path)
    git(work.path, "add", "-f", "src/lib/kept.py")
    git(work.path, "update-index", "--index-version", version)
    found, _ = work.do(EVERYTHING, call("search", pattern="old"), run("rm src/lib/*"))
    assert found == "src/lib/kept.py:1: old\n(not searched: src/lib/other.py (ignored))"
    assert work.run.undo().restored == work.run.files_changed == ["src/lib/kept.py"]


def test_a_new_file_with_a_secret_name_is_undone_and_not_copied(work):
    work.do(EVERYTHING, run("echo hunter2 > .env"), run("true"))
    assert (work.run.diff, work.run.undo().restored) == ("Files /dev/null and b/.env differ\n", [".env"])


def test_more_changes_than_the_kernel_will_queue_are_all_found(work):
    work.do(EVERYTHING, run("true"), run("seq 6000 | xargs touch"))
    assert len(work.run.files_changed) == 6000


def test_random_commands_over_several_runs_are_undone_in_turn(work):
    dice, runs = random.Random(5), []
    paths = ["a", "b", "a/a", "a/b", "b/a", "a/a/c"]
    forms = [
        "echo {n} > {0}",
        "mkdir -p {0}; echo {n} > {0}/c",
        "rm -r {0}",
        "mv -T {0} {1}",
        "cp -rT {0} {1}",
        "ln -sT {1} {0}",
    ]
    work.has({"a/a/c": "first", "b": "second"})
    for _ in range(12):
        before = contents(work.path)
        lines = [
            "; ".join(dice.choice(forms).format(*dice.sample(paths, 2), n=dice.random()) for _ in range(3))
            for _ in range(3)
        ]
        work.do(EVERYTHING, *map(run, lines))
        runs.append((work.run, before))
    for done, before in reversed(runs):
        done.undo()
        assert contents(work.path) == before
    assert sorted(os.listdir(work.path)) == ["a", "b"]
