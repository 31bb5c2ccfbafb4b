"""Finds what is valid in a suite and yet unlikely to do its job."""

import re
from collections.abc import Iterator, Sequence

from evald.config.case import CaseConfig
from evald.config.faults import ConfigFault
from evald.config.placeholders import PLACEHOLDER
from evald.config.suite import SourceLocation, Suite
from evald.fields import OneOrMany, tag_keys
from evald.redact import preview
from evald.suggestions import did_you_mean

LIVE_TAG = "live"

# Criteria made of nothing but these words give the judge no fact to check.
EMPTY_WORDS = re.compile(
    r"""a|an|the|and|or|to|of|in|for|with|it|its|s|is|are|be|been|was|has|have|that|this|as|not|no|very|really|all
    |should|must|will|does|do|enough|overall|generally|basically|mostly|well|way|manner|job|expected|intended
    |(answer|response|respond|output|result|agent|assistant|model|bot|user|question|request|query|task|thing)(s|ed)?
    |reply|replies|information|something|everything|content|behaviou?r
    |(give|provide|return|produce|make|look|seem|sound|work|handle|behave|perform|help)s?|addresses
    |good|great|nice|fine|ok|okay|bad|wrong|right|best|high|quality|sense|decent|solid|excellent|satisfactory|valid
    |(helpful|useful|correct|accurate|appropriate|relevant|proper|clear|complete|acceptable|adequate|coherent)(ly)?
    |(reasonab|sensib|suitab)l[ey]|informative|meaningful|thorough|comprehensive|detailed|written""",
    re.VERBOSE,
)
DATE_PLACEHOLDER = re.compile(r"\{\{\s*today\b")
GREETING = re.compile(r"\b(how are you( doing)?|help( you| me)?) today\b", re.IGNORECASE)
RELATIVE_TO_TODAY = re.compile(
    r"""\b(today|tonight|tomorrow|yesterday|right\ now|as\ of\ now|latest|most\ recent
    |(this|last|next|past)\ (week|weekend|month|quarter|year|(mon|tues|wednes|thurs|fri|satur|sun)day)
    |current\ (date|day|time|month|year|price|weather|news|president|ceo|(stock|share)\ price|exchange\ rate)
    |what\ (day|date|time|month|year)\ is\ it|(days|weeks|months|years)\ (ago|from\ now|until))\b""",
    re.IGNORECASE | re.VERBOSE,
)


def _is_vague(criteria: str) -> bool:
    return all(EMPTY_WORDS.fullmatch(word) for word in re.findall(r"\w+", criteria.lower()))


def _standards(case: CaseConfig) -> Iterator[tuple[str, str]]:
    """Each text that the judge grades the case or one of its turns by, with its key."""
    for check in case.all_checks:
        if check.judged_key:
            texts = OneOrMany().as_list(getattr(check, check.judged_key))
            yield from ((check.judged_key, str(text)) for text in texts)


def _of_case(case: CaseConfig, place: SourceLocation) -> Iterator[ConfigFault]:
    standards = list(_standards(case))
    for key, criteria in standards:
        if key == "criteria" and _is_vague(criteria):
            message = f"case `{case.name}` has vague criteria, {preview(criteria)}, which almost any answer meets"
            yield ConfigFault(place.file, place.line, message, "Name the facts that a right answer states.")
    # A case that uses `{{today}}` anywhere moves with the date.
    if LIVE_TAG in tag_keys(case.tags) or DATE_PLACEHOLDER.search(case.definition):
        return
    goal = [case.simulated_user.goal] if case.simulated_user else []
    text = GREETING.sub("", "\n".join([*case.input, *goal, *(standard for _, standard in standards)]))
    if found := RELATIVE_TO_TODAY.search(PLACEHOLDER.sub("", text)):
        message = f"the answer to case `{case.name}` may depend on today's date ({preview(found[0])})"
        suggestion = f"Name a fixed date, use {{{{today}}}}, or give it the tag `{LIVE_TAG}`."
        yield ConfigFault(place.file, place.line, message, suggestion)


def _of_tags(suite: Suite, what: str, wanted: Sequence[str], line: int) -> Iterator[ConfigFault]:
    known = {tag for case in suite.cases for tag in case.tags}
    keys = tag_keys(known)
    if unused := [tag for tag in wanted if keys.isdisjoint(tag_keys([tag]))]:
        problem = "selects nothing, as no case" if len(unused) == len(wanted) else "names a tag in vain: no case"
        message = f"{what} {problem} has the tag {' or '.join(f'`{tag}`' for tag in unused)}"
        yield ConfigFault(suite.file, line, message, did_you_mean(unused[0], sorted(known)))


def lint_suite(suite: Suite) -> Iterator[ConfigFault]:
    """The warnings about a suite that is valid."""
    for schedule, line in zip(suite.settings.schedules, suite.schedule_lines, strict=True):
        yield from _of_tags(suite, f"the schedule {preview(schedule.name or schedule.cron)}", schedule.tags, line)
    if watch := suite.settings.on_model_change:
        yield from _of_tags(suite, "`on_model_change`", watch.tags, 1)
    for case in suite.cases:
        yield from _of_case(case, suite.places[case.name])
