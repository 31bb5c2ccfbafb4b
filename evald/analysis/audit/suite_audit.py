"""Audits a suite's cases, a page of transcripts at a time, and stores the findings."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evald.analysis.audit.case_audit import CaseAuditor
from evald.analysis.audit.judge_budget import JudgeBudget
from evald.analysis.audit.rule import OtherAnswer, Specimen
from evald.analysis.known_tools import AgentKey, KnownTools, agent_key, tools_in_config
from evald.analysis.tools import LISTING_SECONDS
from evald.clock import utc_now
from evald.config.case import CaseConfig
from evald.config.project import Project
from evald.config.suite import Suite
from evald.errors import NoVerdict
from evald.records.audits import CaseAudit, CheckAudit, JudgeCounts, NotAuditable
from evald.records.trials import Trial
from evald.redact import one_line
from evald.runner.budget import BudgetTracker
from evald.runner.resources import RunResources
from evald.runner.trial import TrialRunner
from evald.store.audits import save_audits
from evald.store.database import Database
from evald.store.passes import PassPlace, called_tools, find_last_passes, passing_trials
from evald.store.runs import SuiteScope
from evald.transport.http import HttpClient

PAGE = 100
CASES_AT_ONCE = 8
# How many of a suite's answers there are to swap with.
SAMPLED_ANSWERS = 20
NO_PASS = "no passing trial is stored for this input; `evald run` stores one"


def _judge_counts(checks: Sequence[CheckAudit]) -> JudgeCounts | None:
    judged = [check for check in checks if check.is_judged]
    if not judged:
        return None
    return JudgeCounts(
        caught=sum(len(check.caught) for check in judged),
        survived=sum(len(check.survived) for check in judged),
        undecided=sum(len(check.undecided) for check in judged),
    )


def _summed_up(suite: Suite, case: CaseConfig, checks: Sequence[CheckAudit], run_id: str) -> CaseAudit:
    decided = [check.can_fail for check in checks if check.can_fail is not None]
    return CaseAudit(
        suite=suite.name,
        name=case.name,
        can_fail=all(decided) if decided else None,
        survived=[f"{check.check}: {damage}" for check in checks for damage in check.survived],
        not_auditable=[NotAuditable(check=check.check, reason=check.reason) for check in checks if check.reason],
        judge=_judge_counts(checks),
        checks=checks,
        run_id=run_id,
        audited_at=utc_now(),
    )


@dataclass(slots=True, kw_only=True)
class _SuiteAuditor:
    """Audits the cases of one suite."""

    resources: RunResources
    budget: JudgeBudget
    agents: Mapping[AgentKey, KnownTools]
    answers: Sequence[OtherAnswer]
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CASES_AT_ONCE))

    def _untried(self, case: CaseConfig, reason: str) -> CaseAudit:
        suite = self.resources.suite.name
        return CaseAudit(suite=suite, name=case.name, can_fail=None, reason=one_line(reason), audited_at=utc_now())

    async def audit(self, case: CaseConfig, place: PassPlace | None, trials: Mapping[PassPlace, Trial]) -> CaseAudit:
        suite = self.resources.suite
        trial = trials.get(place) if place else None
        if not (place and trial and trial.transcript):
            return self._untried(case, NO_PASS)
        if case.name in suite.case_errors:
            return self._untried(case, suite.case_errors[case.name])
        facts = {"run_id": place.run_id, "suite": suite.name, "environment": suite.environment}
        runner = TrialRunner(resources=self.resources, budget_tracker=BudgetTracker(None), facts=facts)
        try:
            grader = runner.grader_for_stored(case, trial)
        except NoVerdict as error:
            return self._untried(case, str(error))
        specimen = Specimen(
            transcript=trial.transcript,
            others=[answer for answer in self.answers if answer.inputs != case.input],
            tools=self.agents[agent_key(suite, case)],
            timeout_seconds=case.timeout_seconds or suite.settings.timeout_seconds,
        )
        async with self.slots:
            checks = await CaseAuditor(grader=grader, resources=self.resources, budget=self.budget).audit(specimen)
        return _summed_up(suite, case, checks, place.run_id)


async def _sample_answers(database: Database, suite: Suite) -> list[OtherAnswer]:
    """Answers from all over the suite. They don't depend on which cases are audited, so neither do the findings."""
    cases = suite.cases[:: max(len(suite.cases) // SAMPLED_ANSWERS, 1)]
    places = await database.read(find_last_passes, SuiteScope(suite.name, suite.environment), cases)
    trials = await database.read(passing_trials, list(places.values()))
    passes = [(case, trials.get(places[case.name])) for case in cases if case.name in places]
    return [OtherAnswer.of(case.input, trial.transcript.output) for case, trial in passes if trial and trial.transcript]


async def _known_tools(
    project: Project, database: Database, selection: Sequence[tuple[Suite, Sequence[CaseConfig]]]
) -> dict[AgentKey, KnownTools]:
    agents = tools_in_config(project.suites.values())
    for key in dict.fromkeys(agent_key(suite, case) for suite, cases in selection for case in cases):
        agent = agents[key]
        agent.called = await database.read(called_tools, agent.suite.environment, agent.suite.target_name(agent.case))
        if agent.forbidden:
            await agent.ask_target(project, seconds=LISTING_SECONDS)
    return agents


async def audit_cases(
    project: Project, database: Database, selection: Sequence[tuple[Suite, Sequence[CaseConfig]]], budget: JudgeBudget
) -> list[CaseAudit]:
    """The findings on each selected case, in order. No agent is asked, and no hook runs."""
    agents = await _known_tools(project, database, selection)
    audits: list[CaseAudit] = []
    for suite, cases in selection:
        places = await database.read(find_last_passes, SuiteScope(suite.name, suite.environment), cases)
        answers = await _sample_answers(database, suite)
        async with HttpClient() as http, RunResources(project, suite, http) as resources:
            auditor = _SuiteAuditor(resources=resources, budget=budget, agents=agents, answers=answers)
            for start in range(0, len(cases), PAGE):
                page = cases[start : start + PAGE]
                trials = await database.read(passing_trials, [places[c.name] for c in page if c.name in places])
                found = await asyncio.gather(*(auditor.audit(case, places.get(case.name), trials) for case in page))
                await database.write(save_audits, suite.environment, list(zip(page, found, strict=True)), places)
                audits += found
    return audits
