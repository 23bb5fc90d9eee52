"""Openings for an agent's system prompt, to pass as `system=`."""

from . import _native

__all__ = ["ANALYSIS", "CODE_REVIEW", "CODING", "PRESETS"]

PRESETS: dict[str, str] = dict(_native.presets())
"""Each of them, by name."""

CODING = PRESETS["CODING"]
"""A small change that has been tested."""
CODE_REVIEW = PRESETS["CODE_REVIEW"]
"""Findings, worst first and with evidence, and no edits."""
ANALYSIS = PRESETS["ANALYSIS"]
"""An investigation that changes nothing, and gives its sources."""
