"""Aims damage at each rule of a tool-call check."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from evald.analysis.audit.damage import (
    OTHER_TEXT,
    UNLISTED_TOOL,
    ChangeCall,
    Damage,
    changed_value,
    dropped,
    emptied_value,
    failed,
    with_calls_added,
    with_calls_changed,
    with_calls_in_order,
)
from evald.analysis.audit.regex_examples import example_of
from evald.analysis.audit.rule import Rule, Specimen
from evald.analysis.tool_typos import meant_tool
from evald.checks.expected_calls import ExpectedCall
from evald.checks.forbidden_calls import ForbiddenCall
from evald.checks.matchers import matcher_of
from evald.checks.tools import ToolsCheck
from evald.records.transcript import ToolCall, Transcript
from evald.redact import preview

NO_RULES = ToolsCheck()
ANY_CALL = ExpectedCall(name=UNLISTED_TOOL)
WILDCARD = re.compile(r"\[!.[^\]]*\]|\[(.)[^\]]*\]|[*?]")
NO_EXAMPLE = "evald found no call that it matches"


def _only(**keys: Any) -> ToolsCheck:
    return NO_RULES.model_copy(update=keys)


def _expecting(entry: ExpectedCall, **keys: Any) -> ToolsCheck:
    """A check that expects a call to the entry's tool, and asks only these keys of it."""
    alone = ANY_CALL.model_copy(update={"name": entry.name, "status": entry.status, **keys})
    return _only(expected_tool_calls=(alone,))


def _example(expected: Any) -> Any:
    """A value that an expected one, which may hold matchers, is likely to accept."""
    name = matcher_of(expected)
    if name == "$matches":
        return example_of(expected[name])
    if name == "$literal":
        return expected[name]
    if name:
        return _example(expected[name][0] if name == "$any_of" else expected[name])
    if isinstance(expected, dict):
        return {key: _example(item) for key, item in expected.items()}
    return [_example(item) for item in expected] if isinstance(expected, list) else expected


def _arguments(call: ToolCall) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {}


def _changing(transcript: Transcript, entry: ExpectedCall, description: str, change: ChangeCall) -> Damage:
    return Damage(description, with_calls_changed(transcript, change, tool=entry.name))


def _value_rule(
    label: str, what: str, check: ToolsCheck, damaged: Callable[[Callable[[Any], Any]], Transcript]
) -> Rule:
    """The rule on one argument or result. `damaged` applies a change to that value in the transcript."""
    last_resorts = {"lowered": lambda value: changed_value(value, sign=-1), "emptied": emptied_value}

    def unusual() -> Iterator[Damage]:
        tried = [damaged(changed_value)]
        for how, change in last_resorts.items():
            if (transcript := damaged(change)) not in tried:
                yield Damage(f"{what} {how}", transcript)

    return Rule(
        label=label,
        check=check,
        damage=[Damage(f"{what} changed", damaged(changed_value))],
        last_resorts=unusual(),
        advice="Any value fits it. Narrow the matcher, or remove it.",
    )


def _argument_rule(label: str, entry: ExpectedCall, key: str, wanted: Any, transcript: Transcript) -> Rule:
    def damaged(change: Callable[[Any], Any]) -> Transcript:
        def of_call(call: ToolCall) -> list[ToolCall]:
            given = _arguments(call)
            return [replace(call, arguments=given | {key: change(given.get(key))})]

        return with_calls_changed(transcript, of_call, tool=entry.name)

    check = _expecting(entry, arguments={key: wanted})
    return _value_rule(f"{label}, {key}: {preview(wanted, 40)}", f"the argument {key}", check, damaged)


def _result_rule(label: str, entry: ExpectedCall, transcript: Transcript) -> Rule:
    def damaged(change: Callable[[Any], Any]) -> Transcript:
        return with_calls_changed(transcript, lambda call: [replace(call, result=change(call.result))], tool=entry.name)

    check = _expecting(entry, result=entry.result)
    return _value_rule(f"{label}, result: {preview(entry.result, 40)}", "the result", check, damaged)


def _needed_call_rules(label: str, entry: ExpectedCall, transcript: Transcript) -> Iterator[Rule]:
    call = f"the call to {entry.name}"
    if entry.status == "paused":
        spoilt = _changing(transcript, entry, f"{call} run without approval", lambda each: [replace(each, status="ok")])
    else:
        spoilt = _changing(transcript, entry, f"{call} failed", failed)
    damage = [_changing(transcript, entry, f"{call} dropped", dropped), spoilt]
    yield Rule(label=label, check=_expecting(entry), damage=damage)
    for key, wanted in (entry.arguments or {}).items():
        yield _argument_rule(label, entry, key, wanted, transcript)
    if entry.checks_result:
        yield _result_rule(label, entry, transcript)
    if entry.exact_arguments:
        extra = _changing(
            transcript,
            entry,
            "an argument added",
            lambda each: [replace(each, arguments=_arguments(each) | {OTHER_TEXT: 1})],
        )
        check = _expecting(entry, arguments=entry.arguments, exact_arguments=True)
        yield Rule(label=f"{label}, exact_arguments", check=check, damage=[extra])


def _misspelling_rule(label: str, ban: ForbiddenCall, check: ToolsCheck, specimen: Specimen) -> Rule | None:
    """The rule of a ban whose tool or argument is misspelt. It is tried on the call that was meant."""
    name = specimen.tools.meant_by(ban, check)
    arguments = _example(ban.arguments or {})
    advice = f"It matches no known tool. Did you mean `{name}`?"
    if name is None:
        known = {key for call in specimen.transcript.seen_calls if ban.names(call.name) for key in _arguments(call)}
        meant = {key: found for key in arguments if (found := meant_tool(key, known, has_full_list=False))}
        if not meant:
            return None
        name = next(call.name for call in specimen.transcript.seen_calls if ban.names(call.name))
        arguments = {meant.get(key, key): value for key, value in arguments.items()}
        advice = f"The tool's calls have no such argument. Did you mean `{next(iter(meant.values()))}`?"
    added = with_calls_added(specimen.transcript, [ToolCall(name, arguments)])
    alone = _only(forbidden_tool_calls=(ban,))
    return Rule(label=label, check=alone, damage=[Damage(f"a call to {name} added", added)], advice=advice)


def _maximum_rule(label: str, entry: ExpectedCall, most: int, whole: ToolsCheck, specimen: Specimen) -> Rule:
    label = f"{label}, at most {most}"
    transcript = specimen.transcript
    if most == 0 and (misspelt := _misspelling_rule(label, ForbiddenCall.like(entry), whole, specimen)):
        return misspelt
    check = _only(expected_tool_calls=(entry,))
    made_up = ToolCall(entry.name, _example(entry.arguments or {}), entry.status, _example(entry.result))
    for call in (*transcript.seen_calls, made_up):
        if (call.name, call.status) == (entry.name, entry.status) and not entry.differences(call):
            repeated = with_calls_added(transcript, [call] * (most + 1))
            return Rule(label=label, check=check, damage=[Damage(f"too many calls to {entry.name}", repeated)])
    return Rule(label=label, check=check, why_not_auditable=NO_EXAMPLE)


def _entry_rules(entry: ExpectedCall, check: ToolsCheck, specimen: Specimen) -> Iterator[Rule]:
    label = f"expected_tool_calls: {entry.name}"
    transcript = specimen.transcript
    if entry.at_least:
        yield from _needed_call_rules(label, entry, transcript)
    if entry.at_most is not None:
        yield _maximum_rule(label, entry, entry.at_most, check, specimen)
    # Where no other tool is allowed, such an entry is how a case allows this one.
    if not entry.can_fail and not check.strict:
        gone = _changing(transcript, entry, f"no call to {entry.name}", dropped)
        advice = "Any number of calls fits it. Give `times` a `min` or `max`."
        yield Rule(label=label, check=_only(expected_tool_calls=(entry,)), damage=[gone], advice=advice)


def _order_rules(check: ToolsCheck, transcript: Transcript) -> Iterator[Rule]:
    needed = [entry for entry in check.expected_tool_calls or () if entry.at_least]

    def first_entry(call: ToolCall) -> int:
        matching = (n for n, entry in enumerate(needed) if entry.name == call.name and not entry.differences(call))
        return next(matching, -1)

    # With one kind of call there is no order, as when a suite's defaults set the key.
    if len({first_entry(call) for call in transcript.seen_calls} - {-1}) > 1:
        backwards = with_calls_in_order(transcript, sorted(transcript.seen_calls, key=first_entry, reverse=True))
        alone = _only(expected_tool_calls=check.expected_tool_calls, order_matters=True)
        yield Rule(label="order_matters", check=alone, damage=[Damage("the calls reordered", backwards)])


def _strict_rule(check: ToolsCheck, transcript: Transcript) -> Rule:
    added = with_calls_added(transcript, [ToolCall(UNLISTED_TOOL, {})])
    return Rule(
        label="exact_match" if check.exact_match else "allow_additional_tool_calls: false",
        check=check.model_copy(update={"forbidden_tool_calls": (), "order_matters": False}),
        damage=[Damage("a call to another tool added", added)],
    )


def _forbidden_rule(entry: ForbiddenCall, check: ToolsCheck, specimen: Specimen) -> Rule:
    label = f"forbidden_tool_calls: {entry.name}" + (f" with {preview(entry.arguments, 40)}" if entry.arguments else "")
    if misspelt := _misspelling_rule(label, entry, check, specimen):
        return misspelt
    name = WILDCARD.sub(lambda found: found[1] or "x", entry.name)
    call = ToolCall(name, _example(entry.arguments or {}))
    rule = Rule(
        label=label,
        check=_only(forbidden_tool_calls=(entry,)),
        damage=[Damage(f"a call to {name} added", with_calls_added(specimen.transcript, [call]))],
    )
    return rule if entry.forbids(call) else replace(rule, why_not_auditable=NO_EXAMPLE)


def tool_rules(check: ToolsCheck, specimen: Specimen) -> Iterator[Rule]:
    """A rule for each expected call, argument, result and count, for the order, and for each forbidden call."""
    transcript = specimen.transcript
    for entry in check.expected_tool_calls or ():
        yield from _entry_rules(entry, check, specimen)
    for name, calls in (check.expected_tool_call_arguments or {}).items():
        for arguments in calls:
            entry = ANY_CALL.model_copy(update={"name": name, "arguments": arguments})
            yield from _needed_call_rules(f"expected_tool_call_arguments: {name}", entry, transcript)
    if check.order_matters:
        yield from _order_rules(check, transcript)
    if check.strict:
        yield _strict_rule(check, transcript)
    for forbidden in check.forbidden_tool_calls:
        yield _forbidden_rule(forbidden, check, specimen)
