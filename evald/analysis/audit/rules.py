"""Splits any check into its rules."""

from collections.abc import Iterator
from dataclasses import replace

from evald.analysis.audit.damage import UNRELATED_ANSWER, Damage, in_last_turn, with_tokens
from evald.analysis.audit.open_rules import MANY_TOKENS, custom_rule, judged_rule, plugin_rule
from evald.analysis.audit.output_rules import output_rules
from evald.analysis.audit.rule import Rule, Specimen
from evald.analysis.audit.tool_rules import tool_rules
from evald.checks.base import Check, CheckContext
from evald.checks.custom import CustomChecks, outline_of
from evald.checks.ending import EndingCheck
from evald.checks.judged import JudgedCheck
from evald.checks.output import OutputCheck
from evald.checks.performance import PerformanceCheck
from evald.checks.tools import ToolsCheck


def _ending_rule(check: EndingCheck, specimen: Specimen) -> Rule:
    transcript = specimen.transcript
    answered = in_last_turn(transcript, ends="answered", end_reason=None, output=transcript.output or UNRELATED_ANSWER)
    return Rule(label=f"ends: {check.ends}", check=check, damage=[Damage("the turn answered instead", answered)])


def _limit_rules(check: PerformanceCheck, specimen: Specimen) -> Iterator[Rule]:
    transcript = specimen.transcript
    for key, limit in check.model_dump(exclude_none=True).items():
        rule = Rule(label=f"{key}: {limit:g}", check=PerformanceCheck.model_validate({key: limit}))
        if key != "max_seconds":
            inflated = with_tokens(transcript, max(MANY_TOKENS, int(2 * limit)))
            yield replace(rule, damage=[Damage("the tokens inflated", inflated)])
        elif limit < specimen.timeout_seconds:
            yield replace(rule, damage=[Damage("the seconds inflated", transcript, seconds=specimen.timeout_seconds)])
        else:
            yield replace(rule, why_not_auditable=f"the timeout of {specimen.timeout_seconds:g} s ends a trial first")


async def rules_of(check: Check, specimen: Specimen, context: CheckContext) -> list[Rule]:
    """The check's rules, each with its damage. Raises NoVerdict if the check can't be looked into."""
    if isinstance(check, OutputCheck):
        return list(output_rules(check, specimen))
    if isinstance(check, ToolsCheck):
        return list(tool_rules(check, specimen))
    if isinstance(check, PerformanceCheck):
        return list(_limit_rules(check, specimen))
    if isinstance(check, EndingCheck):
        return [_ending_rule(check, specimen)]
    if isinstance(check, CustomChecks):
        return [custom_rule(check, await outline_of(check.checks[0], context), specimen)]
    if isinstance(check, JudgedCheck):
        return [judged_rule(check, specimen)]
    return [plugin_rule(check, specimen)]
