"""An audit's findings for a terminal, with what to fix first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from rich.console import Console

from evald.records.audits import CaseAudit, CheckAudit
from evald.report.text import count, print_wrapped

MAX_NAMES_SHOWN = 5
MAX_SURVIVORS_SHOWN = 3
MAX_FINDINGS_SHOWN = 30

# The lines of one finding. Cases that have the same one, as from a suite's defaults, share its entry.
Finding = tuple[str, ...]


def _first_few(items: Sequence[str], limit: int, separator: str) -> str:
    more = f"{separator}and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + more


def _survivors(check: CheckAudit) -> str:
    return f"Survived: {_first_few(check.survived, MAX_SURVIVORS_SHOWN, '; ')}."


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _unable_to_fail(case: CaseAudit) -> list[Finding]:
    return [(check.check, _survivors(check), check.advice or "") for check in case.checks if check.can_fail is False]


def _partly_blind(case: CaseAudit) -> list[Finding]:
    return [(check.check, _survivors(check)) for check in case.checks if check.can_fail and check.survived]


def _not_audited(case: CaseAudit) -> list[Finding]:
    if case.reason:
        return [(_sentence(case.reason),)]
    return [(each.check, _sentence(each.reason)) for each in case.not_auditable]


def _section(
    console: Console, title: str, style: str, cases: Sequence[CaseAudit], find: Callable[[CaseAudit], list[Finding]]
) -> None:
    has_one_suite = len({case.suite for case in cases}) == 1
    names: dict[Finding, list[str]] = defaultdict(list)
    for case in cases:
        for finding in dict.fromkeys(find(case)):
            names[finding].append(case.name if has_one_suite else f"{case.suite}/{case.name}")
    if not names:
        return
    console.print()
    print_wrapped(console, title, 0, style)
    previous = None
    for (first, *details), alike in list(names.items())[:MAX_FINDINGS_SHOWN]:
        if alike != previous:
            print_wrapped(console, _first_few(alike, MAX_NAMES_SHOWN, ", "), 2, "bold")
        previous = alike
        print_wrapped(console, first, 4)
        for line in details:
            print_wrapped(console, line, 6)
    if len(names) > MAX_FINDINGS_SHOWN:
        print_wrapped(console, f"And {len(names) - MAX_FINDINGS_SHOWN} more, which --json lists.", 2)


def _totals(cases: Sequence[CaseAudit]) -> str:
    outcomes = Counter(case.can_fail for case in cases)
    partly = sum(bool(case.can_fail and case.not_auditable) for case in cases)
    parts = {
        "with a check that can't fail": outcomes[False],
        "can fail on every check": outcomes[True] - partly,
        "audited in part": partly,
        "not audited": outcomes[None],
    }
    return f"{count(len(cases), 'case')}: {', '.join(f'{n} {what}' for what, n in parts.items() if n)}."


def _catch_rate(cases: Sequence[CaseAudit]) -> str | None:
    counts = [case.judge for case in cases if case.judge]
    caught = sum(each.caught for each in counts)
    decided = caught + sum(each.survived for each in counts)
    undecided = sum(each.undecided for each in counts)
    if not decided:
        return None
    rate = f"The judge caught {caught} of {count(decided, 'damaged transcript')} ({caught / decided:.0%})"
    return f"{rate}, and gave no verdict on {undecided} more." if undecided else f"{rate}."


def print_audit(console: Console, cases: Sequence[CaseAudit]) -> None:
    """Print the checks that can't fail, those that missed something, what wasn't audited, and the totals."""
    _section(console, "Can't fail", "bold red", cases, _unable_to_fail)
    _section(console, "Can fail, but let some damage through", "bold yellow", cases, _partly_blind)
    _section(console, "Not auditable", "bold", cases, _not_audited)
    console.print()
    print_wrapped(console, _totals(cases), 0)
    if rate := _catch_rate(cases):
        print_wrapped(console, rate, 0)
