"""Finds a ban on tool calls that no call could ever break, so that its case would pass for ever."""

import re
from collections.abc import Iterator

from evald.checks.tools import ToolsCheck
from evald.config.case import CaseConfig
from evald.redact import one_line

WRITTEN_AS_A_CALL = re.compile(r"[\w.-]+\(.*", re.DOTALL)


def dead_bans(case: CaseConfig) -> Iterator[tuple[str, str]]:
    """What is wrong with each such ban of the case, and what to write instead."""
    for check in case.all_checks:
        if not isinstance(check, ToolsCheck):
            continue
        for ban in check.bans:
            if WRITTEN_AS_A_CALL.fullmatch(ban.name):
                suggestion = 'Write the name alone, or {"name": ..., "arguments": {...}}.'
                yield f"forbids `{one_line(ban.name, 60)}`, which is a call and not a tool's name", suggestion
        for entry in check.expected_tool_calls or ():
            if "*" in entry.name and not entry.at_least:
                suggestion = "Globs work only in `forbidden_tool_calls`."
                yield f"limits the calls of `{one_line(entry.name, 60)}`, which no tool is named", suggestion
