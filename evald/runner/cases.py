"""Works through a run's cases, in as many lanes as its targets and judges allow."""

import asyncio
import random
import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from evald.clock import utc_now
from evald.config.case import CaseConfig
from evald.records.results import CaseDetail, CaseStatus, Outcome
from evald.records.transcript import Usage, total_usage
from evald.records.trials import ErrorSource, Trial, record_of
from evald.report.observer import Observer
from evald.runner.outage import OutageDetector
from evald.runner.policy import Conclusion, Policy
from evald.runner.trial import Permit, TrialRunner
from evald.runner.writer import ResultWriter
from evald.store.results import PlacedTrial

# A case, and its position in the run.
Item = tuple[int, CaseConfig]


@dataclass(slots=True)
class _CaseWorker:
    """Holds one trial under way and one that isn't committed yet, which bounds what a crash makes us repeat."""

    uncommitted: asyncio.Event | None = None

    async def settle(self) -> None:
        if self.uncommitted:
            await self.uncommitted.wait()


def _shown(trials: Sequence[Trial], status: CaseStatus) -> Trial | None:
    wanted = {"pass": "pass", "fail": "fail", "flaky": "fail"}.get(status, "error")
    fitting = [trial for trial in trials if trial.status == wanted] or list(trials)
    return next((trial for trial in fitting if trial.called_forbidden_tool), fitting[0] if fitting else None)


def _report(watching: dict[ErrorSource, OutageDetector], trial: Trial | None) -> None:
    """Tells each once. Only a case's first trial counts, so that one broken case can't pass for an outage."""
    while watching:
        role, outage = watching.popitem()
        if trial is None or (trial.transcript is None if role == "judge" else trial.error_source == "hook"):
            outage.report(answered=None)
        else:
            outage.report(answered=trial.error_source != role, fault=trial.reason)


@dataclass(slots=True, kw_only=True)
class CaseRunner:
    trials: TrialRunner
    writer: ResultWriter
    observer: Observer
    policy_for: Callable[[CaseConfig], Policy]
    # The trials that an interrupted start of this run stored for a position.
    earlier_trials: Callable[[int], Awaitable[list[Trial]]]
    target_versions: dict[str, str]
    # Once set, the trials under way end and no more begin.
    draining: asyncio.Event
    _outages: dict[tuple[str, str], OutageDetector] = field(default_factory=lambda: defaultdict(OutageDetector))

    async def run(self, items: Sequence[Item]) -> None:
        suite = self.trials.resources.suite
        together: dict[str, list[Item]] = defaultdict(list)
        alone: dict[str, list[Item]] = defaultdict(list)
        # Queues are taken from their ends.
        for item in reversed(items):
            group = alone if item[1].has_hooks or self.observer.one_at_a_time else together
            group[suite.target_name(item[1])].append(item)
        async with asyncio.TaskGroup() as workers:
            for queue in together.values():
                for _ in range(self._worker_count(queue)):
                    workers.create_task(self._work_through(queue))
        for queue in sorted(alone.values(), key=lambda queue: queue[-1][0]):
            await self._work_through(queue)

    def _worker_count(self, queue: Sequence[Item]) -> int:
        resources = self.trials.resources
        count = resources.target_for(queue[0][1]).config.concurrency
        judged = next((case for _, case in queue if case.needs_judge), None)
        if judged and (judge := resources.judge_for(judged)):
            count += judge.config.concurrency
        return min(count, len(queue))

    async def _work_through(self, queue: list[Item]) -> None:
        worker, resources = _CaseWorker(), self.trials.resources
        while queue and not self.draining.is_set():
            name = resources.suite.target_name(queue[-1][1])
            # The turn comes before the choice of a case, so that an outage is known to every case not yet sent.
            permit = await Permit.take(resources.target_for(queue[-1][1]))
            try:
                outage = self._outages["target", name]
                is_up = await outage.admit()
                if not queue or self.draining.is_set():
                    if is_up:
                        outage.report(answered=None)
                    break
                if any(each.suspected for each in self._outages.values()):
                    drawn = random.randrange(len(queue))
                    queue[drawn], queue[-1] = queue[-1], queue[drawn]
                await self._run_case(queue.pop(), worker, permit, outage, is_up)
            finally:
                permit.end()
        await worker.settle()

    async def _run_case(
        self, item: Item, worker: _CaseWorker, permit: Permit, outage: OutageDetector, is_up: bool
    ) -> None:
        position, case = item
        trials, policy = await self.earlier_trials(position), self.policy_for(case)
        if not is_up:
            await self._give_up(item, worker, trials, f"the target is down: {outage.last_fault}", "target")
            return
        # Those that have admitted the case, and wait to hear how its first trial went.
        watching: dict[ErrorSource, OutageDetector] = {"target": outage}
        try:
            if judge := self._judge_model(case):
                judging = self._outages["judge", judge]
                if not await judging.admit():
                    await self._give_up(item, worker, trials, f"not run, as {judging.last_fault}", "judge")
                    return
                watching["judge"] = judging
            if trials and (conclusion := policy.conclude(trials)):
                await self._store(worker, None, self._result(item, trials, conclusion))
                return
            version = self.target_versions[self.trials.resources.suite.target_name(case)]
            while self.trials.budget_tracker.take_attempt():
                self.observer.trial_started(case, len(trials) + 1)
                trials.append(trial := await self.trials.run(case, len(trials) + 1, permit))
                _report(watching, trial)
                conclusion = policy.conclude(trials, cut_short=trial.error_source == "target" and outage.suspected)
                result = self._result(item, trials, conclusion) if conclusion else None
                await self._store(worker, PlacedTrial(position, case.version, version, trial), result)
                if conclusion or self.draining.is_set():
                    return
                permit = await Permit.take(self.trials.resources.target_for(case))
            await self._give_up(item, worker, trials, self.trials.budget_tracker.exhausted, None)
        finally:
            permit.end()
            _report(watching, None)

    async def _store(self, worker: _CaseWorker, trial: PlacedTrial | None, result: CaseDetail | None) -> None:
        previous, worker.uncommitted = worker.uncommitted, self.writer.submit(trial, result)
        if self.observer.one_at_a_time:
            await worker.settle()  # so that its result is shown before the next case starts
        elif previous and trial:
            await previous.wait()
        elif not trial:
            await asyncio.sleep(0)  # Giving up on a long queue never waits, and would starve the event loop.

    async def _give_up(
        self,
        item: Item,
        worker: _CaseWorker,
        trials: Sequence[Trial],
        reason: str | None,
        error_source: ErrorSource | None,
    ) -> None:
        """Unless the trials so far decide the case, it is an error, or skipped when no one is to blame."""
        conclusion = self.policy_for(item[1]).conclude(trials, cut_short=True) if trials else None
        if conclusion and conclusion.status != "error":
            result = self._result(item, trials, conclusion)
        else:
            result = self._result(
                item, trials, Conclusion("error" if error_source else "skipped"), reason, error_source
            )
        await self._store(worker, None, result)

    def _judge_model(self, case: CaseConfig) -> str | None:
        judge = self.trials.resources.project.judge_for(self.trials.resources.suite, case)
        return judge.model if judge else None

    def _result(
        self,
        item: Item,
        trials: Sequence[Trial],
        conclusion: Conclusion,
        reason: str | None = None,
        error_source: ErrorSource | None = None,
    ) -> CaseDetail:
        (position, case), suite = item, self.trials.resources.suite
        shown, record = _shown(trials, conclusion.status), record_of(trials)
        answers = [trial.transcript for trial in trials if trial.transcript]
        seconds = [trial.duration_seconds for trial in trials if trial.transcript]
        usage = total_usage([answer.usage for answer in answers]) or Usage()
        outcome = Outcome(
            position=position,
            name=case.name,
            case_version=case.version,
            status=conclusion.status,
            reason=reason or (shown.reason if shown else None),
            evidence=conclusion.evidence,
            finding=conclusion.finding,
            error_source=error_source or (shown.error_source if shown else None),
            record=record,
            muted=case.mute is not None and case.is_muted(utc_now()),
            trials=len(trials),
            trials_passed=record.count("P"),
            attempts=sum(trial.attempts for trial in trials),
            target=suite.target_name(case),
            target_version=self.target_versions[suite.target_name(case)],
            model=shown.transcript.model if shown and shown.transcript else None,
            judge_model=self._judge_model(case),
            checks=" ".join(case.checks),
            duration_seconds=round(statistics.median(seconds), 4) if seconds else None,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            shown_trial=shown.number if shown else None,
        )
        return CaseDetail(suite.name, outcome, case.tags, shown)
