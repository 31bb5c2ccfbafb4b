"""The agents of an Agno evals file. A trial with hooks keeps one child from its setup to its teardown."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from evald.checks.scorer import scorer_verdict
from evald.concurrency import deadline
from evald.config.case import AgnoCase, CaseConfig
from evald.config.case_files.agno_file import children_for
from evald.config.targets import CasesFileConfig, interpreter_path
from evald.errors import NoVerdict
from evald.formats import read_reply
from evald.records.results import CaseDetail, Outcome
from evald.records.transcript import Transcript
from evald.records.trials import Trial, Verdict
from evald.subprocesses.process import Child, ChildPool
from evald.targets.base import Ask, Target, TargetContext, TargetRequest

HOOK_SECONDS = 120
SHARED_RESULT_KEYS = (
    *("passed", "output", "tools_called", "timed_out", "error", "session_id", "duration_seconds"),
    *("judge_passed", "judge_reason", "judge_score", "reliability_passed"),
)


class CasesFileTarget(Target):
    def __init__(self, config: CasesFileConfig, target_context: TargetContext) -> None:
        folder = target_context.suite_folder
        self._children = children_for(folder / config.file, interpreter_path(config.python, folder))

    def for_trial(self, case: CaseConfig) -> Target:
        assert isinstance(case, AgnoCase)
        return _CaseInChild(self._children, case)

    async def close(self) -> None:
        await self._children.close()


class _CaseInChild(Target):
    def __init__(self, children: ChildPool, case: AgnoCase) -> None:
        self._children, self._case = children, case
        self._child: Child | None = None
        self._is_set_up = self._was_interrupted = False
        self._saved_context: str | None = None
        self._holds_context: Child | None = None
        self._scored: Verdict | None = None

    async def _ready_child(self) -> Child:
        """The trial's child, or a new one if that one doesn't yield."""
        if self._child and not self._child.idle:
            self._was_interrupted = True
            await self._child.interrupt()
            if not self._child.idle:
                await self._child.kill()
                self._child = None
        self._child = self._child or await self._children.take()
        return self._child

    async def _call(self, child: Child, action: str, what: str, **arguments: Any) -> Any:
        try:
            async with deadline(max(HOOK_SECONDS, self._case.timeout_seconds or 0)):
                return await child.call(action, name=self._case.name, **arguments)
        except NoVerdict as error:
            raise NoVerdict(f"{what} failed: {error}") from None

    async def set_up(self) -> None:
        self._holds_context = await self._ready_child()
        self._saved_context = await self._call(self._holds_context, "set_up", "the case's setup")
        self._is_set_up = True

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        child = await self._ready_child()

        async def ask(request: TargetRequest) -> Transcript:
            run = await child.call(
                "ask",
                name=self._case.name,
                input=request.inputs[0],
                session_id=request.session_id,
                stream=request.on_event is not None,
                on_event=request.on_event,
            )
            return read_reply("agno", run)

        yield ask
        if self._case.agno.scorer:
            self._scored = await self._run_scorer(child)
        if not self._case.agno.hooks:
            # Held through the judging, children would pile up past the limit on concurrency.
            await self._release()

    async def score(self) -> Verdict | None:
        return self._scored

    async def _run_scorer(self, child: Child) -> Verdict:
        try:
            score = await self._call(child, "score", "the scorer")
        except NoVerdict as error:
            return Verdict("scorer", None, str(error))
        return scorer_verdict(**score)

    def _result(self, trial: Trial | None) -> dict[str, Any]:
        """The fields of Agno's CaseResult, which teardown gets."""
        ids = self._case.agno.model_dump(include={"agent_id", "team_id"})
        if trial is None:
            return ids
        outcome = Outcome(position=0, name=self._case.name, case_version="", status=trial.status, reason=trial.reason)
        result = CaseDetail("", outcome, trial=trial).to_json()
        return ids | {key: result[key] for key in SHARED_RESULT_KEYS}

    async def tear_down(self, trial: Trial | None) -> None:
        try:
            # As in Agno, a setup that failed leaves no context to tear down.
            if self._is_set_up and self._case.agno.hooks:
                child = await self._ready_child()
                saved = None if child is self._holds_context else self._saved_context
                what = "the case's teardown"
                if child is not self._holds_context and saved is None:
                    what += " (in a new process, and with no context, as that can't be pickled)"
                await self._call(child, "tear_down", what, result=self._result(trial), saved_context=saved)
        finally:
            await self._release()

    async def _release(self) -> None:
        child, self._child = self._child, None
        if child and self._was_interrupted:
            await child.kill()  # A cancelled agent's sync tool may still be running in a thread.
        elif child:
            await self._children.give_back(child)

    async def tool_names(self) -> list[str] | None:
        async with self._children.borrow() as child:
            names: list[str] | None = await child.call("tool_names", name=self._case.name)
        return names
