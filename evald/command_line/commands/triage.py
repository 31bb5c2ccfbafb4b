"""`evald triage`, which finds out why a run's cases failed."""

from pathlib import Path

import click

from evald.analysis.triage_budget import TriageBudget
from evald.command_line.common import config_option, json_option, start

AMOUNT = click.IntRange(0, 1_000_000)
DEFAULTS = TriageBudget()


@click.command(short_help="Find out why a run's cases failed.", context_settings={"show_default": True})
@click.argument("run")
@click.option("--name", "names", multiple=True, help="Only the case with this name. Repeatable.")
@click.option(
    "--trials", type=click.IntRange(0, 1000), default=DEFAULTS.trials_per_case, help="Fresh trials of one case."
)
@click.option(
    "--max-trials", type=AMOUNT, default=DEFAULTS.trials, help="Fresh trials in all. 0 leaves the agent alone."
)
@click.option("--max-judgings", type=AMOUNT, default=DEFAULTS.judgings, help="Judgings of stored answers in all.")
@click.option(
    "--suite",
    "evals_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The Agno evals file that the run came from, if it isn't in evals/ or in this folder.",
)
@json_option
@config_option
def command(
    run: str,
    names: tuple[str, ...],
    trials: int,
    max_trials: int,
    max_judgings: int,
    evals_file: Path | None,
    as_json: bool,
) -> None:
    """Give each failed case of RUN a cause, its evidence and a next step.

    It judges stored answers again and runs fresh trials, within a budget. It opens and closes no incident.
    RUN is a run's id, or the start of it. `evald history` lists them.
    """
    from evald.command_line.triage import triage

    triage_budget = TriageBudget(trials_per_case=trials, trials=max_trials, judgings=max_judgings)
    triage(start(), run, triage_budget, names=names, evals_file=evals_file, as_json=as_json)
