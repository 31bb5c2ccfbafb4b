"""An event in words, for the channels that people read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from evald.records.changes import in_words
from evald.records.incidents import Event, EventType
from evald.redact import one_line

Tone = Literal["bad", "good", "neutral"]

MAX_CASES_SHOWN = 200
MAX_CHANGES_SHOWN = 10
# The places where a mention, a link, a tag, a code fence or a card's {{DATE()}} would begin.
LIVE_SPOTS = re.compile(r"(?<=[@`<])(?=\S)|(?<=:)(?=//)|(?<=www)(?=\.)|(?<=\])(?=\()|(?<=\{)(?=\{)", re.IGNORECASE)
ZERO_WIDTH_SPACE = "\u200b"

HEADLINES: dict[EventType, tuple[str, Tone]] = {
    "cases.failed": ("{cases} started to fail", "bad"),
    "cases.errored": ("no verdict again for {cases}", "bad"),
    "cases.recovered": ("{cases} recovered", "good"),
    "cases.still_failing": ("{cases} still failing", "bad"),
    "cases.removed": ("{cases} removed while failing", "neutral"),
    "model.changed": ("the model changed, and the run failed", "bad"),
    "run.errored": ("the run ended in an error", "bad"),
    "run.recovered": ("cases can be graded again", "good"),
    "config.rejected": ("the new config was rejected, and the old one stays in force", "bad"),
    "notify.test": ("test message", "neutral"),
}


@dataclass(frozen=True, slots=True)
class TruncatedList:
    """The first lines of a longer list."""

    noun: str
    shown: Sequence[str]
    total: int

    @property
    def lines(self) -> list[str]:
        left_out = self.total - len(self.shown)
        return [*self.shown, *([f"… and {_count(left_out, f'more {self.noun}')}"] if left_out else [])]

    def shorter(self) -> "TruncatedList":
        return replace(self, shown=self.shown[:-1])


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertMessage:
    """Its texts are inert, but each channel must still keep its own markup out of them."""

    title: str
    tone: Tone
    facts: Sequence[str]
    cases: TruncatedList
    changes: TruncatedList
    # Labels and URLs, which are evald's own.
    links: dict[str, str]

    @property
    def paragraphs(self) -> list[str]:
        changes = ["What changed:", *self.changes.lines] if self.changes.total else []
        return ["\n".join(lines) for lines in (self.facts, self.cases.lines, changes) if lines]

    @property
    def text(self) -> str:
        """The whole message as plain text: the title, the paragraphs and the links."""
        links = "\n".join(f"{label}: {url}" for label, url in self.links.items())
        return "\n\n".join([self.title, *self.paragraphs, links])

    def cut_until(self, fits: Callable[["AlertMessage"], bool]) -> "AlertMessage":
        """Whole lines go, from the end of whichever list is longer."""
        message = self
        while (message.cases.shown or message.changes.shown) and not fits(message):
            if sum(map(len, message.cases.shown)) >= sum(map(len, message.changes.shown)):
                message = replace(message, cases=message.cases.shorter())
            else:
                message = replace(message, changes=message.changes.shorter())
        return message


def utf16_length(text: str) -> int:
    """An emoji counts twice. It is never less than the number of characters, so it is safe for either count."""
    return len(text.encode("utf-16-le")) // 2


def escaped_to_fit(text: str, escape: Callable[[str], str], limit: int) -> str:
    """Cut before it is escaped, so that no escape is cut in half."""
    while utf16_length(escape(text)) > limit:
        text = text[:-2] + "…"
    return escape(text)


def _inert(text: str, limit: int) -> str:
    return LIVE_SPOTS.sub(ZERO_WIDTH_SPACE, one_line(text, limit))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _headline(event: Event, cases: int) -> tuple[str, Tone]:
    if event.type == "model.changed" and event.data["summary"]["status"] == "PASS":
        return "the model changed, and the run passed", "good"
    if event.type == "cases.still_failing" and not cases:
        return "runs still end in an error", "bad"
    if event.type == "cases.removed" and event.data["suite_removed"]:
        return "the suite was removed, which closes its incidents", "neutral"
    words, tone = HEADLINES[event.type]
    return words.format(cases=_count(cases, "case")), tone


def _facts(event: Event) -> list[str]:
    data = event.data
    facts = [_inert(data["reason"], 400)] if data.get("reason") else []
    if (faults := len(data.get("faults", ()))) > 1:
        facts.append(f"… and {_count(faults - 1, 'more fault')}, which `evald validate` lists.")
    if summary := data["summary"]:
        facts.append(f"{summary['passed']} of {_count(summary['total'], 'case')} passed.")
    if event.type in ("cases.recovered", "cases.removed", "run.recovered") and data["still_open"]:
        facts.append(f"{_count(data['still_open'], 'case')} still failing.")
    if since := data.get("since"):
        facts.append(f"Open since {_minute(since)}.")
    return facts


def _minute(moment: str) -> str:
    return f"{moment[:16].replace('T', ' ')} UTC"


def _case_line(case: dict[str, Any]) -> str:
    # A flaky case's reason is that of its one failure, which says nothing of a recovery.
    reason = f": {_inert(case['reason'], 300)}" if case["reason"] and case["status"] != "flaky" else ""
    evidence = f" ({case['evidence']})" if case.get("evidence") else ""
    return f"• {_inert(case['name'], 200)}{reason}{evidence}"


def message_of(event: Event) -> AlertMessage:
    data = event.data
    cases, changes = data["cases"], data["changes"]
    case_count = len(cases) + data["cases_omitted"]
    headline, tone = _headline(event, case_count)
    subject = f"{_inert(data['suite'], 50)} on {_inert(data['environment'], 40)}" if data["suite"] else "evald"
    links = {"Open the run" if data["run_id"] else "Open evald": data["url"]}
    if good := data["last_good_run"]:
        links[f"Last good run, {_minute(good['finished_at'])}"] = good["url"]
    # An outage is one fact, and its cases would only repeat it.
    case_lines = [] if event.type == "run.errored" else [_case_line(case) for case in cases[:MAX_CASES_SHOWN]]
    change_lines = [f"• {_inert(in_words(change), 300)}" for change in changes[:MAX_CHANGES_SHOWN]]
    ungraded = [f"{_count(case_count, 'case')} could not be graded."] if case_count and not case_lines else []
    return AlertMessage(
        title=f"{subject}: {headline}",
        tone=tone,
        facts=_facts(event) + ungraded,
        cases=TruncatedList("case", case_lines, case_count if case_lines else 0),
        changes=TruncatedList("change", change_lines, len(changes) + data["changes_omitted"]),
        links=links,
    )
