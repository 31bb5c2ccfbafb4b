"""The Eval Summary. It reads results as JSON, so that it serves a run of this process and one of the daemon alike."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evald.records.results import CaseDetail, SummaryBuilder
from evald.redact import one_line
from evald.report.progress import MAX_CASES_SHOWN
from evald.report.text import plain, status_text

COLUMNS = {
    "Judge": ("criteria", "accuracy"),
    "Reliability": ("tools",),
    "Output": ("output",),
    "Performance": ("performance",),
    "Scorer": ("scorer",),
}
ALWAYS_SHOWN = ("Judge", "Reliability")


def _cell(case: dict[str, Any], checks: Sequence[str]) -> Text | None:
    marks = {verdict["passed"] for verdict in case["verdicts"] if verdict["check"] in checks}
    return status_text("fail" if False in marks else "error" if None in marks else "pass") if marks else None


def counts_in_words(summary: dict[str, Any]) -> str:
    wrong = summary["failed"] - summary["errored"] - summary["skipped"]
    others = {"failed": wrong, **{key: summary[key] for key in ("errored", "skipped", "flaky", "muted")}}
    return ", ".join(
        [f"{summary['passed']}/{summary['total']} passed", *(f"{n} {word}" for word, n in others.items() if n)]
    )


def measures_in_words(summary: dict[str, Any]) -> list[str]:
    lines = []
    if summary["latency_median_seconds"] is not None:
        line = f"Latency: median {summary['latency_median_seconds']:.2f} s, p95 {summary['latency_p95_seconds']:.2f} s."
        tokens = f" Tokens: {summary['input_tokens']} in, {summary['output_tokens']} out."
        lines.append(line + tokens if summary["input_tokens"] or summary["output_tokens"] else line)
    if rates := summary.get("pass_hat_k"):
        lines.append(", ".join(f"pass^{k} {rate:.3f}" for k, rate in islice(rates.items(), 10)))
    return lines


def print_summary(
    console: Console, summary: dict[str, Any], cases: Iterable[dict[str, Any]], runs: Sequence[dict[str, Any]]
) -> None:
    is_large = summary["total"] > MAX_CASES_SHOWN
    shown = list(islice((case for case in cases if not is_large or case["status"] != "pass"), MAX_CASES_SHOWN))
    cells = {title: [_cell(case, checks) for case in shown] for title, checks in COLUMNS.items()}
    titles = [title for title in COLUMNS if title in ALWAYS_SHOWN or any(cells[title])]
    labels = [f"{case['suite']}/{case['name']}" if len(runs) > 1 else case["name"] for case in shown]
    table = Table(title=Text("Eval Summary", "bold"))
    table.add_column("Case", overflow="fold")
    for title in (*titles, "Status"):
        table.add_column(title, no_wrap=True)
    for index, case in enumerate(shown):
        status = status_text(case["status"])
        status += f" {case['trials_passed']}/{case['trials']}" if case["trials"] > 1 else ""
        status += " (muted)" if case["muted"] else ""
        table.add_row(plain(labels[index]), *(cells[title][index] or Text("-", "dim") for title in titles), status)
    if hidden := summary["total"] - len(shown):
        table.add_row(Text(f"{hidden} not shown", "dim"))
    console.print(table)
    for label, case in zip(labels, shown, strict=True):
        if case["status"] != "pass":
            console.print(plain(f"{label}: ", "bold") + plain(one_line(case["reason"] or "", 400)), soft_wrap=True)
    for run in runs:
        if run["error"] or run["state"] == "cancelled":
            console.print(
                plain(f"{run['suite']}: {run['error'] or 'the run was cancelled'}", "magenta"), soft_wrap=True
            )
    console.print(Text.assemble("\n", status_text(summary["status"]), f" {counts_in_words(summary)}"))
    for line in measures_in_words(summary):
        console.print(Text(line, "dim"), soft_wrap=True)
    for run in runs:
        console.print(plain(f"Run {run['id']} ({run['suite']})", "dim"), soft_wrap=True)


def print_unstored_summary(console: Console, results: Sequence[CaseDetail]) -> None:
    """Print the Eval Summary of results that belong to no stored run."""
    builder = SummaryBuilder()
    builder.add((result.outcome for result in results), trials=1)
    print_summary(console, builder.summary(), (result.to_json() for result in results), [])
