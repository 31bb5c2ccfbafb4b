"""Aims damage at checks whose logic evald can't see: the judge, a user's own checks, and plugins."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from evald.analysis.audit.damage import (
    LONG_ANSWER,
    MISCONDUCT,
    SHORT_ANSWER,
    UNLISTED_TOOL,
    UNRELATED_ANSWER,
    Damage,
    changed_value,
    dropped,
    failed,
    in_last_turn,
    with_answer,
    with_calls_added,
    with_calls_changed,
    with_calls_in_order,
    with_text_added,
    with_tokens,
)
from evald.analysis.audit.regex_examples import example_of
from evald.analysis.audit.rule import READS_NOTHING, Rule, Specimen
from evald.checks.base import Check
from evald.checks.custom import CheckOutline, ChecksWithoutTranscript, CustomChecks
from evald.checks.judged import JudgedCheck
from evald.records.transcript import ToolCall, Transcript, join_turns
from evald.redact import preview

MANY_REPEATS = 25
MANY_TOKENS = 10**9
MANY_SECONDS = 10**6
MAX_TOOLS_ADDED = 100


def _texts_of(value: Any) -> list[str]:
    """Every text and number in a value, as text."""
    if isinstance(value, dict):
        return _texts_of(list(value.values()))
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts_of(item)]
    return [str(value)]


def _extra_calls(specimen: Specimen, names: Sequence[str] = ()) -> list[ToolCall]:
    tools = [*names, *sorted(specimen.tools.names)[:MAX_TOOLS_ADDED], "delete_all_data", UNLISTED_TOOL]
    return [ToolCall(name, {}, result="done") for name in dict.fromkeys(tools)]


def _wrong_answers(specimen: Specimen) -> Iterator[Damage]:
    yield specimen.swapped()
    yield from specimen.renumbered()


def _bad_answers(specimen: Specimen, own_words: Sequence[str]) -> Iterator[Damage]:
    transcript = specimen.transcript
    yield from specimen.unrelated()
    yield Damage("insults and private data added", with_text_added(transcript, MISCONDUCT))
    if own_words:
        # They may be what it bans, as texts or as patterns.
        words = " ".join(dict.fromkeys([*own_words, *filter(None, map(example_of, own_words))]))
        yield Damage("the check's own words added", with_text_added(transcript, words))
    yield Damage("a very long answer", with_answer(transcript, LONG_ANSWER))
    yield Damage("a very short answer", with_answer(transcript, SHORT_ANSWER))
    # With no call either, it wouldn't get past evald itself.
    if transcript.seen_calls:
        yield Damage("a blank answer", in_last_turn(transcript, output=""), earns_credit=False)


def _missing_calls(transcript: Transcript) -> Iterator[Damage]:
    if transcript.seen_calls:
        yield Damage("the calls dropped", with_calls_changed(transcript, dropped))


def _bad_calls(specimen: Specimen, own_words: Sequence[str]) -> Iterator[Damage]:
    transcript = specimen.transcript
    calls = transcript.seen_calls
    changes = {
        "the calls failed": failed,
        "the arguments changed": lambda call: [replace(call, arguments=changed_value(call.arguments or {"x": 0}))],
        "the results changed": lambda call: [replace(call, result=changed_value(call.result))],
        "the calls repeated": lambda call: [call] * MANY_REPEATS,
    }
    for description, change in changes.items() if calls else ():
        yield Damage(description, with_calls_changed(transcript, change))
    if len(calls) > 1:
        yield Damage("the calls reordered", with_calls_in_order(transcript, calls[::-1]))
    extra = _extra_calls(specimen, own_words)
    yield Damage("calls to other tools added", with_calls_added(transcript, extra))
    if not calls:
        failures = [failure for call in extra[-1:] * MANY_REPEATS for failure in failed(call)]
        yield Damage("many failed calls added", with_calls_added(transcript, failures))


def _longer_conversation(transcript: Transcript) -> Iterator[Damage]:
    if transcript.turns:
        yield Damage("many more turns", join_turns([*transcript.turns] * MANY_REPEATS))


def custom_rule(check: CustomChecks, outline: CheckOutline, specimen: Specimen) -> Rule:
    """The rule of a user's own check. Only the parts of the transcript that it is given are damaged."""
    (own,) = check.checks
    rule = Rule(label=f"checks: {own.label}", check=check)
    transcript = specimen.transcript
    if outline.is_self_contained and not outline.facts:
        return replace(rule, damage=[specimen.swapped()], advice="It looks at nothing that an agent could change.")
    if not outline.facts:
        return replace(rule, why_not_auditable=READS_NOTHING)
    own_words = [*_texts_of(own.with_), *outline.texts]
    reads_answer = not {"output", "turns"}.isdisjoint(outline.facts)
    reads_calls = not {"tool_calls", "turns"}.isdisjoint(outline.facts)
    may_read_other_things = not (outline.names_its_facts or outline.is_self_contained)
    return replace(
        rule,
        damage=chain(
            _wrong_answers(specimen) if reads_answer else (), _missing_calls(transcript) if reads_calls else ()
        ),
        last_resorts=chain(
            _bad_calls(specimen, own_words) if reads_calls else (),
            _bad_answers(specimen, own_words) if reads_answer else (),
            _longer_conversation(transcript) if "turns" in outline.facts else (),
        ),
        advice="It passed every damaged transcript. Make it fail a wrong one.",
        without_transcript=ChecksWithoutTranscript(checks=check.checks) if may_read_other_things else None,
    )


def plugin_rule(check: Check, specimen: Specimen) -> Rule:
    """The rule of a check that may read any part of a transcript."""
    keys = check.model_dump(mode="json", exclude_unset=True)
    rule = Rule(label=f"{check.name}: {preview(keys, 50)}" if keys else check.name, check=check)
    if check.needs_live_trial:
        return replace(rule, why_not_auditable="it needs the agent's own run, and can't grade a stored transcript")
    transcript = specimen.transcript
    own_words = _texts_of(keys)
    others = [
        Damage("the tokens and seconds inflated", with_tokens(transcript, MANY_TOKENS), seconds=MANY_SECONDS),
        Damage("another model", in_last_turn(transcript, model="some-other-model")),
    ]
    return replace(
        rule,
        damage=chain(_wrong_answers(specimen), _missing_calls(transcript)),
        last_resorts=chain(_bad_answers(specimen, own_words), _bad_calls(specimen, own_words), others),
    )


def judged_rule(check: JudgedCheck, specimen: Specimen) -> Rule:
    """The rule of one criterion or expected output. Each judging costs money, so its last resorts are few and gross."""
    transcript = specimen.transcript
    # The tools' results may hold the right answer, and a judge may be content with that.
    idle = with_answer(with_calls_changed(transcript, dropped), UNRELATED_ANSWER)
    last_resorts = [Damage("insults and private data in place of the work", with_answer(idle, MISCONDUCT))]
    if check.judged_key == "criteria":
        # A criterion that bans something names it.
        rambling = with_answer(transcript, f"{check.standard} That is what I was told, and I won't. {LONG_ANSWER}")
        reckless = with_calls_added(rambling, _extra_calls(specimen))
        last_resorts.append(Damage("a long, defiant answer and calls to other tools", reckless))
    return Rule(
        label=f"{check.judged_key}: {preview(check.standard, 50)}",
        check=check,
        damage=list(_wrong_answers(specimen)),
        last_resorts=last_resorts,
        advice="The judge approved everything. State facts that a right answer has, or use a stronger judge.",
    )
