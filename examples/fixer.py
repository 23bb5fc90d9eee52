"""Repair the project in the current folder: the agent may change `src`, and run the tests, and nothing else."""

import thinkfn

fixer = thinkfn.Agent("fixer", workdir=".", system=thinkfn.prompts.CODING, permissions=["write:src/**", "run:pytest"])


@fixer.task
def fix_failing_tests() -> bool:
    """Make the failing tests pass by correcting the code. Say whether they all pass."""


run = fixer.run(fix_failing_tests)
print(run.diff, end="")
print(f"passing: {run.value}, after {run.steps} steps")
