"""Finds what is valid in a case, and yet likely to give a verdict that its author didn't mean."""

from collections.abc import Iterator

from evald.checks.tools import ToolsCheck
from evald.config.case import CaseConfig
from evald.config.faults import ConfigFault
from evald.config.placeholders import unfilled_placeholders
from evald.config.suite import Suite
from evald.redact import one_line
from evald.suggestions import meant_key

PLACEHOLDERS = ("trial_id", "today")

# What is doubtful, and what to do about it.
Doubt = tuple[str, str]


def _placeholder_advice(written: str, case: CaseConfig) -> str:
    name = written.strip("{} ")
    of_context = [f"context.{key}" for key in case.context or ()]
    meant = meant_key(name, [*PLACEHOLDERS, *of_context]) or meant_key(f"context.{name}", of_context)
    if meant and meant != name:
        return f"Did you mean {{{{{meant}}}}}?"
    if name in of_context:
        return "One value of `context` can't use another."
    if name.startswith("context."):
        return f"Add `{name.removeprefix('context.')}` to the case's `context`."
    return "The placeholders are {{context.KEY}}, {{today}}, {{today+N}}, {{today-N}} and {{trial_id}}."


def _unfilled(case: CaseConfig) -> Iterator[Doubt]:
    for written in unfilled_placeholders(case):
        message = f"has {one_line(written, 80)}, which nothing fills, so it stays as text"
        yield message, _placeholder_advice(written, case)


def _expected_and_forbidden(case: CaseConfig) -> Iterator[Doubt]:
    """A turn's checks see that turn alone, so one turn may well forbid what another expects."""
    own = case.check(ToolsCheck)
    of_turns = [check for turn in case.turns if (check := turn.check(ToolsCheck))]
    pairs = [(check, [check]) for check in of_turns]
    if own:
        pairs.append((own, [own, *of_turns]))
    for forbidding, expecting in pairs:
        for entry in forbidding.forbidden_tool_calls:
            needed = (tool for check in expecting for tool in check.needed_tools)
            if not entry.arguments and (tool := next(filter(entry.names, needed), None)):
                message = f"can't pass, as it expects `{tool}` and forbids `{entry.name}`"
                yield message, "Forbid fewer tools, or only the calls with certain `arguments`."


def _lone_turns(suite: Suite) -> Iterator[ConfigFault]:
    """One warning for each target that would be sent the turns of a conversation with nothing to connect them."""
    first_by_target: dict[str, CaseConfig] = {}
    for case in suite.cases:
        if len(case.input) > 1 or case.simulated_user:
            first_by_target.setdefault(suite.target_name(case), case)
    for name, case in first_by_target.items():
        if name in suite.targets and (reason := suite.targets[name].why_turns_arrive_alone()):
            place = suite.places[case.name]
            message = f"case `{case.name}` has several turns, but each reaches the target `{name}` alone, as {reason}"
            yield ConfigFault(place.file, place.line, message, "Add one of them to its `body`.")


def warnings_of_cases(suite: Suite) -> Iterator[ConfigFault]:
    """The warnings about the cases of a suite."""
    for case in suite.cases:
        for message, suggestion in (*_unfilled(case), *_expected_and_forbidden(case)):
            place = suite.places[case.name]
            yield ConfigFault(place.file, place.line, f"case `{case.name}` {message}", suggestion)
    yield from _lone_turns(suite)
