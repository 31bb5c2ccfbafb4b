"""One `Case` in this process: setup, the agent's run, the checks on that one run, and teardown."""

import asyncio
import inspect
import time
import uuid
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from typing import Any

from evald import redact
from evald.checks.scorer import scorer_verdict
from evald.config.case import AgnoCase
from evald.errors import TimedOut
from evald.evals.answers import Answer, no_answer, read_answer, subject_of
from evald.evals.asking import answer_of_fault, described
from evald.evals.case import Case, CaseResult
from evald.evals.errors import BadArgument, WrongType
from evald.evals.grading import Graded, judged_trials, local_verdicts, make_case, trial_of
from evald.evals.judges import judge_config
from evald.records.trials import Trial, Verdict
from evald.subprocesses.child import agno_objects
from evald.subprocesses.child.agno_cases import call_hook, describe_case, describe_score, run_options

SHARED_FIELDS = ("status", "reason", "skipped", "judge_passed", "judge_reason", "judge_score", "reliability_passed")


@dataclass(frozen=True, slots=True)
class _Tapped:
    """An agent whose streamed events are shown to a listener on their way."""

    agent: Any
    listen: Callable[[Any], None]

    async def arun(self, **options: Any) -> AsyncIterator[Any]:
        async for event in self.agent.arun(**options):
            if not agno_objects.is_run(event):
                self.listen(event)
            yield event


class CaseRun:
    """Making one checks the case, so that a fault in the last of a suite is found before the first is paid for."""

    def __init__(self, case: Case, *, default_timeout: float, judge_model: Any) -> None:
        keys = {key: value for key, value in describe_case(case).items() if key in AgnoCase.model_fields}
        keys["timeout_seconds"] = default_timeout if case.timeout_seconds is None else case.timeout_seconds
        checks = make_case(f"The case {case.name!r}", keys, AgnoCase)
        assert isinstance(checks, AgnoCase)
        self.case, self.checks = case, checks
        try:
            self._judge = judge_config(case.judge_model or judge_model) if checks.needs_judge else None
        except BadArgument as error:
            raise BadArgument(f"The case {case.name!r}: {error}.") from None
        self._runner = case.team if case.agent is None else case.agent
        redact.register(agno_objects.model_keys(self._runner))
        # The same object goes to teardown, to `on_case_end` and to the caller.
        self.result = CaseResult(case.name, case.tags, checks.agno.agent_id, checks.agno.team_id)
        self._trial: Trial | None = None
        self._faults: list[str] = []

    @property
    def was_cancelled(self) -> bool:
        return getattr(self.result.response, "status", None) == "CANCELLED" and not self.result.timed_out

    def graded(self) -> Graded:
        trial = self._trial
        if trial and self._faults:
            # A hook's failure can't leave a pass standing. A wrong answer is still wrong.
            trial = replace(trial, reason="; ".join(filter(None, [trial.reason, *self._faults])))
            trial = replace(trial, status="error", error_source="hook") if trial.status == "pass" else trial
        subject = subject_of(agent_id=self.result.agent_id, team_id=self.result.team_id)
        return Graded(self.checks, [trial] if trial else [], subject, self._judge.model if self._judge else None)

    def update_result(self) -> None:
        reported = self.graded().result().to_json()
        for name in SHARED_FIELDS:
            setattr(self.result, name, reported[name])
        self.result.error = reported["error"] or "; ".join(self._faults) or None

    def tell(self, name: str, hook: Callable[..., object] | None, *arguments: object) -> None:
        """Calls one of the suite's `on_...` hooks. One that fails is noted once, and the run goes on."""
        if hook is None or any(fault.startswith(name) for fault in self._faults):
            return
        try:
            if inspect.iscoroutine(unrun := hook(self.case, *arguments)):
                unrun.close()
                raise WrongType("it can't be async")
        except Exception as error:
            self._faults.append(f"{name} failed: {described(error)}")

    async def _answer(self, emit: agno_objects.Emit | None, on_run_event: Callable[..., object] | None) -> Answer:
        case, result, agent, began = self.case, self.result, self._runner, time.monotonic()
        if on_run_event:
            agent = _Tapped(agent, lambda event: self.tell("on_run_event", on_run_event, event))
            emit = emit or (lambda _: None)
        options = run_options(case, result.session_id)
        try:
            async with asyncio.timeout(self.checks.timeout_seconds) as clock:
                result.response = await agno_objects.run_agent(agent, case.input, emit, **options)
            answer = read_answer(result.response, "the agent's run")
            result.output = answer.transcript.output
            result.tools_called = tuple(call.name for call in answer.transcript.tool_calls or ())
        except Exception as error:
            answer = answer_of_fault(error)
        seconds, limit = time.monotonic() - began, self.checks.timeout_seconds or 0
        result.duration_seconds = round(seconds, 3)
        # An agent that blocks the event loop, or swallows its cancellation, returns late instead of being stopped.
        result.timed_out = clock.expired() or seconds > limit
        problem = str(TimedOut(limit)) if result.timed_out else answer.problem
        return replace(answer, problem=problem, seconds=seconds, session_id=result.session_id)

    async def _scored(self) -> Verdict:
        try:
            async with asyncio.timeout(self.checks.timeout_seconds):
                score = await self.case.scorer.ascore(self.result.response, self.case.expected)
            verdict = scorer_verdict(**describe_score(score))
        except Exception as error:
            return Verdict("scorer", None, f"the scorer failed: {described(error)}")
        self.result.score = score
        return verdict

    async def _graded_trial(self, answer: Answer) -> Trial:
        if answer.problem:
            return replace(trial_of(answer, []), timed_out=self.result.timed_out)
        verdicts, tokens = local_verdicts(self.checks, answer), 0
        if self._judge:
            (judged,) = await judged_trials(self._judge, [(self.checks, answer)])
            verdicts, tokens = list(judged.verdicts), judged.judge_tokens
        if self.case.scorer is not None:
            verdicts.append(await self._scored())
        return trial_of(answer, verdicts, judge_tokens=tokens)

    async def _set_up(self, setup: Callable[[], Any]) -> Any:
        if inspect.iscoroutinefunction(setup):
            return await setup()
        thread = asyncio.ensure_future(asyncio.to_thread(setup))
        try:
            context = await asyncio.shield(thread)
        except asyncio.CancelledError:
            # A thread can't be cancelled, so what it goes on to make is still owed a teardown.
            await asyncio.wait([thread])
            if thread.exception() is None:
                await self._tear_down(thread.result())
            raise
        return await context if inspect.isawaitable(context) else context

    async def _tear_down(self, context: Any) -> None:
        self.update_result()
        try:
            if self.case.teardown:
                await call_hook(self.case.teardown, context, self.result)
        except Exception as error:
            self._faults.append(f"the case's teardown failed: {described(error)}")
            self.update_result()

    async def run(self, emit: agno_objects.Emit | None, on_run_event: Callable[..., object] | None) -> None:
        case = self.case
        self.result.session_id = case.session_id or str(uuid.uuid4())
        self._trial = trial_of(no_answer("the trial was interrupted"), [])
        try:
            context = await self._set_up(case.setup) if case.setup else None
        except Exception as error:
            self._trial = replace(
                trial_of(no_answer(f"the case's setup failed: {described(error)}"), []), error_source="hook"
            )
            return self.update_result()
        try:
            self._trial = await self._graded_trial(await self._answer(emit, on_run_event))
        finally:
            await self._tear_down(context)
