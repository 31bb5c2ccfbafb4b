"""What `evald audit` does."""

import json
from collections.abc import Sequence

import click

from evald.analysis.audit.judge_budget import JudgeBudget
from evald.analysis.audit.suite_audit import audit_cases
from evald.command_line.common import open_database
from evald.command_line.interrupts import run_until_stopped
from evald.command_line.selection import load_suites, select
from evald.config.settings import Settings
from evald.records.audits import CaseAudit
from evald.report.audit import print_audit
from evald.report.text import count, new_console


def _print_json(found: Sequence[CaseAudit]) -> None:
    """A case to a line, so that a large suite's report is never in memory as a whole."""
    click.echo("[")
    for number, case in enumerate(found, 1):
        click.echo(f"  {json.dumps(case.to_json())}{',' if number < len(found) else ''}")
    click.echo("]")


def audit(
    settings: Settings,
    suite_names: Sequence[str],
    *,
    tags: Sequence[str],
    names: Sequence[str],
    max_judgings: int,
    as_json: bool,
) -> list[CaseAudit]:
    """Audit the selected cases, and print and return the findings."""
    project, suites = load_suites(settings.config, suite_names)
    selection = select(suites, tags=tags, names=names)
    database = open_database(settings)
    cases = [case for _, selected in selection for case in selected]
    judged = sum(bool(check.judged_key) for case in cases for check in case.all_checks)
    budget = JudgeBudget(max_judgings)
    opening = f"Audit of {count(len(cases), 'case')}."
    if judged:
        opening += f" Budget: at most {count(max_judgings, 'judging')}, for {count(judged, 'judged check')}."
    click.echo(opening, err=True)

    found = run_until_stopped(lambda: audit_cases(project, database, selection, budget))
    if as_json:
        _print_json(found)
    else:
        print_audit(new_console(), found)
    if judged:
        click.echo(f"Spent {count(budget.used, 'judging')}.", err=True)
    return found
