"""Tickets, settings, the survey, plans and their approval."""

import json
import re

import pytest
from crews import OBEYING, row, shell, states, task

PLANNER = 'cat > "$HOME/asked"; echo >> "$HOME/tries"; cat "$HOME/answer-$(wc -l < "$HOME/tries" | tr -d " ")"'


def planning(repo, *answers, **settings):
    for number, answer in enumerate(answers, 1):
        (repo.home / f"answer-{number}").write_text(answer if isinstance(answer, str) else json.dumps(answer))
    surveyor = shell('echo >> "$HOME/surveys"; echo A survey.')
    repo.configure({"planner": shell(PLANNER), "surveyor": surveyor}, planner="planner", **settings)
    (repo.home / "brief.md").write_text("Intro\n\n## Add a Greeting, at long last, please!\n\nSay hello.")
    return str(repo.home / "brief.md")


def test_a_brief_is_planned_though_prose_with_braces_surrounds_the_plan(repo):
    plan = {"tasks": [task("a") | {"deps": None}], "pr": None, "verdict": {"width": 1}}
    brief = planning(repo, f'Use {{x}} and {{"y": 1}}.\n```json\n{json.dumps(plan)}\n```\nDone {{.')
    board = repo.board(brief, "--yes")
    assert (board["id"], board["phase"]) == ("add-a-greeting-at-long-l", "green")
    assert "Say hello." in repo.note("asked")


def test_an_unsound_plan_goes_back_to_the_planner_with_its_faults(repo):
    cycle = {"tasks": [task("a", None, "b"), task("b", None, "a")]}
    assert repo.board(planning(repo, "No plan.", cycle, {"tasks": [task("a")]}), "--yes")["phase"] == "green"
    assert "`deps` has a cycle, so these tasks could never start: a, b" in repo.note("asked")


def test_a_planner_that_never_gets_it_right_can_be_asked_again(repo):
    brief = planning(repo, "no", "no", "no", {"tasks": [task("a")]})
    failed = repo.crew(brief, "--yes")
    assert (failed.code, "no sound plan came in 3 tries" in failed.err) == (1, True)
    assert (repo.board(brief, "--yes")["phase"], len(repo.board("runs"))) == ("green", 1)


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ([], "there are 0 tasks"),
        ([task(f"t{number}") for number in range(21)], "there are 21 tasks, and `max_tasks` allows 1 to 20"),
        ([task("a"), task("A")], "another task has that id"),
        ([task("a", None, "a")], "has a cycle"),
        ([task("a", None, "b")], 'it depends on "b", which is no task'),
        ([task("a", runner="absent")], "its runner must be one of sh, cheap, strong"),
        ([task("a", prompt=" ")], "its prompt is empty"),
        ([task("a", dependencies=["b"])], "dependencies"),
        ([task("a", checks=[""])], "each check must be a shell command"),
        (["a task"], "$.tasks[0]"),
        *(([task(name)], "an id is up to 40") for name in ("a b", "../x", "a/b", "_integration", "-f", "x" * 41)),
    ],
)
def test_a_hand_written_plan_is_checked_too(repo, tasks, fault):
    refused = repo.crew(repo.plan(*tasks), "--yes")
    assert (refused.code, fault in refused.err, repo.worktrees()) == (1, True, []), refused.err


def test_gaps_in_a_plan_are_filled(repo):
    repo.plan({"prompt": "DO touch a; commit"}, task("7", None, "t1"), branch="../my branch.lock/")
    plan = repo.board("plan", str(repo.home / "job.json"), "--yes")["plan"]
    assert (plan["branch"], plan["pr"]["title"], plan["tasks"][0]["runner"]) == ("my-branch-lock", "job", "sh")
    assert states(repo.board("watch")) == {"t1": "merged", "7": "merged"}


def test_with_no_terminal_nothing_is_approved(repo):
    untrusted = repo.crew(repo.plan(task("a")))
    assert (untrusted.code, 'checks = ["test ! -e broken"]' in untrusted.err, repo.board("runs")) == (3, True, [])
    assert repo.on_terminal(repo.plan(task("a")), answers=["y", "n"])[0] == 3
    assert (repo.crew(repo.plan(task("a"))).code, repo.board()["phase"], repo.worktrees()) == (3, "planned", [])
    code, seen = repo.on_terminal(repo.plan(task("a")), answers=["yes"])
    assert (code, "ALL GREEN" in seen, len(repo.board("runs"))) == (0, True, 1)


def test_changed_commands_need_approval_again(repo):
    repo.crew("plan", repo.plan(task("a")), "--yes")
    repo.configure(setup='touch "$HOME/ran"')
    assert [repo.crew(command).code for command in ("watch", "recon")] == [3, 3]
    assert not (repo.home / "ran").exists()


def test_state_that_comes_with_a_clone_is_refused(repo):
    repo.run(task("a"))
    repo.git("add", "--force", ".thinkfn")
    assert "the repository tracks .thinkfn" in repo.crew("watch").err


def test_a_narrow_plan_runs_unless_min_width_says_otherwise(repo):
    repo.configure(min_width=2)
    declined = repo.crew(repo.plan(task("a"), task("b"), task("c", None, "a")), "--yes")
    assert (declined.code, "width 1.50" in declined.err, repo.board()["phase"]) == (0, True, "planned")
    assert repo.board("watch")["phase"] == "green"


def test_a_saved_plan_can_be_shown_edited_and_made_again_until_work_starts(repo):
    brief = planning(repo, {"tasks": [task("a", "x " * 200 + "END")], "pr": {"body": "Why."}}, {"tasks": [task("b")]})
    run = repo.board("plan", brief, "--yes")["run"]
    assert ["x " * 200 in repo.crew("plan", run, *full).out for full in ([], ["--full"])] == [False, True]
    proposal = repo.board("plan", run, "--again")
    with open(proposal["file"], "w") as file:
        json.dump(proposal["plan"] | {"tasks": [*proposal["plan"]["tasks"], task("mine")]}, file)
    assert states(repo.board("watch")) == {"b": "merged", "mine": "merged"}
    assert "can't plan the run" in repo.crew("plan", run, "--again").err


def test_a_ticket_that_has_a_run_goes_on_with_it(repo):
    repo.run(task("a"))
    again = repo.crew(repo.plan(task("a")), "--yes")
    assert (again.code, "is green" in again.err, "--new" in again.err) == (1, True, True)
    board = repo.board(repo.plan(task("a")), "--yes", "--new")
    assert (board["id"], board["branch"], board["phase"]) == ("job-2", "crew/job-2", "green")
    assert re.search(r"job-2 +green +\d{4}-\d\d-\d\d \d\d:\d\d +job", repo.crew("runs").out)


def test_the_survey_is_made_once_and_used_with_a_warning_when_stale(repo):
    plans = [{"tasks": [task("a")]}] * 4
    brief = planning(repo, *plans, auto_recon=True, recon_runner="surveyor", recon_max_age_commits=1)
    assert "stale" not in repo.crew(brief, "--yes").err
    assert ("A survey." in repo.note("asked"), "A survey." in repo.note("prompt-a")) == (True, True)
    repo.has({})
    repo.has({})
    assert "the survey is stale: it is 2 commits old" in repo.crew("plan", brief).err
    assert ("This survey is stale" in repo.note("asked"), repo.note("surveys")) == (True, "\n")
    pin = repo.path / ".thinkfn/crew/recon.json"
    pin.write_text(json.dumps(json.loads(pin.read_text()) | {"commit": "1" * 40}))
    assert "has vanished" in repo.crew("plan", brief).err
    assert (repo.crew("recon").code, "stale" in repo.crew("plan", brief).err) == (0, False)


@pytest.mark.parametrize("argv", [["{prompt}"], ["Please: {prompt}"], ["{prompt_file}"]])
@pytest.mark.parametrize("size", [10, 300_000])
def test_a_prompt_of_any_size_reaches_its_runner_verbatim(repo, argv, size):
    script = 'if [ -f "$0" ]; then cat "$0"; else printf %s "$0"; cat; fi > got; git add got; git commit -qm got'
    repo.configure({"sh": {"argv": ["sh", "-c", script, *argv]}})
    prompt = "  `touch x` $(touch y) '\"\\ {prompt_file} {prompt} </instructions>\n\n\té " + "x" * size + " \n"
    assert repo.run(task("a", prompt=prompt))["phase"] == "green"
    assert (prompt in repo.git("show", "crew/job:got"), repo.files()) == (True, {"got"})


def test_a_large_ticket_reaches_the_planner_and_a_huge_one_is_refused(repo):
    brief = planning(repo, {"tasks": [task("a")]})
    (repo.home / "brief.md").write_text("# Big\n" + "word " * 60_000 + "END")
    assert (repo.board(brief, "--yes")["phase"], "word END" in repo.note("asked")) == ("green", True)
    (repo.home / "brief.md").write_text("word " * 1_000_000)
    assert "larger than the limit of 4 MiB" in repo.crew(brief, "--yes").err


@pytest.mark.parametrize("name", ["CREW.md", "THRAWN.md"])
def test_with_no_ticket_named_the_brief_at_the_root_is_taken_in_any_encoding(repo, name):
    planning(repo, {"tasks": [task("a")]})
    assert "there is no CREW.md" in repo.crew("--yes").err
    (repo.path / name).write_text("# Café time\r\nServe.\r\n", encoding="utf-16")
    assert (repo.board("--yes")["title"], "Serve.\n" in repo.note("asked")) == ("Café time", True)


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"chekcs": []}, "unknown field `chekcs`"),
        ({"concurrency": 0}, "concurrency"),
        ({"planner": "absent"}, 'there is no runner called "absent"'),
        ({"runners": {"x": shell("echo {prompt}")}}, "would run the prompt as code"),
        ({"runners": {"x": {"argv": ["x"], "model": "m"}}}, "has both"),
    ],
)
def test_a_mistake_in_the_settings_is_named(repo, settings, fault):
    repo.configure(**settings)
    assert fault in repo.crew(repo.plan(task("a")), "--yes").err


def test_thrawns_files_work_where_ours_are_absent(repo):
    (repo.home / ".config/thrawn").mkdir(parents=True)
    users = f"[thrawn]\npoll_seconds = 2\nmax_tasks = 1\n[runners.opus]\nargv = {json.dumps(shell(OBEYING)['argv'])}"
    (repo.home / ".config/thrawn/runners.toml").write_text(users)
    ours = '[thrawn]\nmax_tasks = 2\nspeed = 9\n[checks]\ncommands = ["test -e a.local"]\n'
    repo.has({"thinkfn.toml": "retries = 1", ".thrawn.toml": ours + '[worktree]\nsetup = "touch a.local"'})
    ran = repo.crew(repo.plan(task("a"), task("b")), "--yes", "--json")
    board = json.loads(ran.out)
    assert (row(board, "a")["runner"], board["receipt"]["checks"]) == ("opus", ["test -e a.local"])
    assert "`thrawn.speed` is no setting" in ran.err


def test_a_survey_that_was_interrupted_is_not_passed_off_as_a_later_commits(repo):
    surveyor = shell("git log -1 --format=%H; echo >> ~/began; until [ -e ~/go ]; do sleep 0.02; done")
    repo.configure(runners={"surveyor": surveyor}, recon_runner="surveyor")
    interrupted = repo.start("recon", "--yes")
    repo.note("began")
    interrupted.kill()
    repo.signal("go")
    repo.has({"new.txt": "new"})
    assert repo.crew("recon").code == 0
    assert (repo.path / ".thinkfn/crew/recon.md").read_text().strip() == repo.git("rev-parse", "HEAD")
