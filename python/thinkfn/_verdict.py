"""What `ensure` may return, besides a bool."""

import json
from collections.abc import Iterator


def require_meaningful(verdict: object, value: object, value_as_json: str) -> None:
    """Refuses a result that Python takes as true, though the check may have failed or never run."""
    if verdict is value:
        return
    if hasattr(verdict, "__await__"):
        getattr(verdict, "close", lambda: None)()
        raise TypeError("ensure= must be a plain function, not an async one")
    holds_verdicts = isinstance(verdict, (list, tuple)) and any(item is False for item in verdict)
    # Text from the value itself, as `str.strip` gives, asks only that there be some.
    is_reason = isinstance(verdict, str) and json.dumps(verdict, ensure_ascii=False)[1:-1] not in value_as_json
    if holds_verdicts or is_reason or isinstance(verdict, (Iterator, BaseException)):
        raise TypeError(
            f"ensure= returned {verdict!r:.100}, which would count as true\n"
            "hint: return a bool, or raise ValueError(reason) to tell the model why"
        )
