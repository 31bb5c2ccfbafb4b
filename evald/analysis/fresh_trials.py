"""Fresh trials of cases that failed. They are stored nowhere, so they change no incident and no history."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import structlog

from evald.analysis.causes import Findings
from evald.analysis.stopping_rules import Comparison, compare_with_usual
from evald.analysis.triage_budget import TriageBudget
from evald.concurrency import uninterrupted
from evald.config.case import CaseConfig
from evald.hooks.running import HookFailed
from evald.records.trials import Trial, record_of
from evald.runner.environment import run_environment_hook, wait_until_ready
from evald.runner.trial import TrialRunner

log = structlog.get_logger()
MAX_ERRORS = 3
TRIALS_WITH_NO_RECORD = 10


@asynccontextmanager
async def prepared_environment(runner: TrialRunner) -> AsyncIterator[None]:
    """Set the environment up as a run would, and tear it down afterwards. Raises NoVerdict if it isn't ready."""
    resources = runner.resources
    environment = resources.project.environment_of(resources.suite)
    await wait_until_ready(environment, resources.http, asyncio.Event())
    try:
        await run_environment_hook(resources, environment.setup, "setup", runner.facts)
        yield
    finally:
        try:
            await uninterrupted(run_environment_hook(resources, environment.teardown, "teardown", runner.facts))
        except HookFailed as error:
            log.warning("hook.failed", error=str(error))


def _target_change(found: Findings, trials: list[Trial], *, is_edited: bool) -> str | None:
    """How the target of the fresh trials differs from the one that the run asked."""
    model_of_run = found.outcome.model
    models = {trial.transcript.model for trial in trials if trial.transcript and trial.transcript.model}
    if model_of_run and models and model_of_run not in models:
        return f"the model is now {min(models)}, not {model_of_run}"
    return "its config has been edited" if is_edited else None


async def run_fresh_trials(
    runner: TrialRunner, triage_budget: TriageBudget, case: CaseConfig, found: Findings, *, target_is_edited: bool
) -> Findings:
    """Try the case until it is plainly as good as usual or plainly worse, and add the result to the findings."""
    trials: list[Trial] = []
    limit = triage_budget.trials_per_case
    if not found.usual:
        limit = min(limit, TRIALS_WITH_NO_RECORD)
    stopped = None
    while len(trials) < limit:
        if found.usual and compare_with_usual(record_of(trials), found.usual, last=False) is not Comparison.UNDECIDED:
            break
        if stopped := runner.budget_tracker.exhausted:
            break
        if not triage_budget.take_trial():
            stopped = f"the budget of {triage_budget.trials} trials is spent"
            break
        runner.budget_tracker.take_attempt()
        trials.append(await runner.run(case, len(trials) + 1))
        errors = len(trials) - len(record_of(trials))
        if errors >= min(MAX_ERRORS, limit):
            stopped = f"they got no verdict: {trials[-1].reason}"
            break
    record = record_of(trials)
    return replace(
        found,
        fresh=record,
        moved_on=_target_change(found, trials, is_edited=target_is_edited) if record else None,
        gaps=[*found.gaps, f"Fresh trials stopped, as {stopped}"] if stopped else found.gaps,
    )
