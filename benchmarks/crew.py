"""From a plan to green with agents that take no time, beside plain git doing the same tasks one by one."""

import json
import subprocess
import tempfile
from pathlib import Path

from _harness import BINARIES, environment, medians, run
from _table import print_table

AGENT = 'echo done > "$THINKFN_CREW_TASK.txt" && git add --all && git commit --quiet --message "$THINKFN_CREW_TASK"'
PLAIN_GIT = """set -e; cd repo; git worktree add --quiet -b merged ../merged
for THINKFN_CREW_TASK; do
    export THINKFN_CREW_TASK
    git worktree add --quiet -b "$THINKFN_CREW_TASK" "../$THINKFN_CREW_TASK" merged
    (cd "../$THINKFN_CREW_TASK" && sh -c "$AGENT")
    git -C ../merged merge --quiet --no-ff --no-edit "$THINKFN_CREW_TASK"
done
cd ../merged; bash -c true"""
SETTINGS = f"""[crew]
default_runner = "instant"
max_tasks = 1000
checks = ["true"]
runners.instant.argv = ["sh", "-c", {json.dumps(AGENT)}]
"""


def layers(count: int, width: int) -> list[dict[str, object]]:
    def names(layer: int) -> list[str]:
        return [f"t{layer}-{place}" for place in range(width)] if layer >= 0 else []

    return [
        {"id": name, "prompt": "Work.", "deps": names(layer - 1)} for layer in range(count) for name in names(layer)
    ]


def measure(contestant: str, files: int, tasks: list[dict[str, object]]) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        home, repo = Path(scratch), Path(scratch, "repo")

        def shell(line: str) -> str:
            return subprocess.check_output(line, shell=True, cwd=repo, env=environment("", scratch), text=True)

        for number in range(files):
            (repo / f"src/{number // 50}").mkdir(parents=True, exist_ok=True)
            (repo / f"src/{number // 50}/{number}.py").write_text(f"value = {number}\n" * 60)
        (repo / "thinkfn.toml").write_text(SETTINGS)
        (home / "plan.json").write_text(json.dumps({"branch": "merged", "tasks": tasks}))
        (home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        shell(
            "git init --quiet -b main && git add --all && git commit --quiet --message Start && git gc --quiet && sync"
        )
        if contestant == "thinkfn":
            line = 'cd repo && exec "$0" crew ../plan.json --yes 2>/dev/null'
            took = run("", "sh", "-c", line, BINARIES / "thinkfn", home=home, THINKFN_WORKTREES=str(home / "worktrees"))
        else:
            took = run("", "sh", "-c", PLAIN_GIT, "sh", *(task["id"] for task in tasks), home=home, AGENT=AGENT)
        assert shell("git ls-tree --name-only merged").count(".txt") == len(tasks)
        return {"seconds": took.seconds, "worktrees": shell("git worktree list").count("\n") - 1}


def compare(files: int, name: str, tasks: list[dict[str, object]]) -> list[object]:
    ours, plain = medians(["thinkfn", "git"], lambda contestant: measure(contestant, files, tasks), 5).values()
    ratio = ours["seconds"] / plain["seconds"]
    return [files, name, ours["seconds"], plain["seconds"], ratio, ours["worktrees"], plain["worktrees"]]


small = {"12 tasks in 3 layers": layers(3, 4), "A chain of 6": layers(6, 1)}
cases = [(files, *plan) for files in (10, 5000) for plan in small.items()]
cases += [(10, f"{count * 10} tasks in layers of 10", layers(count, 10)) for count in (5, 10, 20)]
header = ["Files", "Plan", "thinkfn, seconds", "Plain git, seconds", "Ratio", "Our worktrees", "Its worktrees"]
print_table(header, (compare(*case) for case in cases))
