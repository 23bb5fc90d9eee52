"""A scripted model for a function that reads durations."""

import subprocess

from crews import THINKFN

ANSWERS = {"1h 30m": 90, "45m00": 45, "2h 0m": 120, "0h 0m": 0, "10h 1m": 601, "3h 5m": 185}


def draft(body, *imports):
    return {"value": {"can_write": True, "reason": "", "imports": imports, "body": body}}


def script(model, first, *later, calls=None, answers=ANSWERS):
    """Each later draft answers the request that quotes the last line of the one before."""
    calls = calls or [{"text": text} for text in list(answers)[:5]]
    quoted = [f"{before['value']['body'].splitlines()[-1]}\\n</input" for before in (first, *later)]
    drafts = [*zip(quoted, later), ("Write the body", first)]  # noqa: B905
    known = [(f"\\n{text}\\n</input", {"value": answer}) for text, answer in answers.items()]
    model.play(when=[*drafts, ("Choose five calls", {"value": calls}), *known])


def write(*arguments):
    done = subprocess.run([THINKFN, "write", *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr
