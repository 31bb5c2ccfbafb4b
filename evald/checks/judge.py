"""The checks that a model decides: `criteria` and `expected_output`."""

from dataclasses import dataclass
from typing import Any

from evald.checks.judge_prompt import Question, Unreadable, messages_for, read_answer, response_format
from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.config.targets import JudgeConfig
from evald.errors import NoVerdict, Refused, Transient
from evald.formats.shapes import WrongShape, usage_of
from evald.records.transcript import Transcript
from evald.records.trials import Verdict
from evald.redact import one_line, sanitize
from evald.transport.limits import Limits
from evald.transport.retry import with_retries

MAX_KEPT_CHARACTERS = 10_000


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    tokens: int


def questions_for(case: CaseConfig, transcript: Transcript) -> list[Question]:
    common: dict[str, Any] = {"inputs": case.input, "transcript": transcript}
    questions = []
    if case.criteria:
        threshold = case.judge_threshold if case.judge_mode == "numeric" else None
        questions.append(Question(check="criteria", standard=case.criteria, threshold=threshold, **common))
    if case.expected_output:
        threshold = case.judge_threshold
        questions.append(Question(check="accuracy", standard=case.expected_output, threshold=threshold, **common))
    return questions


def _verdict(question: Question, value: bool | float, reason: str) -> Verdict:
    detail = {"reason": sanitize(reason)[:MAX_KEPT_CHARACTERS]}
    if question.threshold is None:
        return Verdict(question.check, bool(value), f"the judge says: {one_line(reason) or value}", detail=detail)
    words = f"the judge gave {value:g} of 10, and {question.threshold:g} is needed: {one_line(reason)}".rstrip(": ")
    return Verdict(question.check, value >= question.threshold, words, value, detail)


def _tokens(reply: Any) -> int:
    try:
        usage = usage_of(reply.get("usage")) if isinstance(reply, dict) else None
    except WrongShape:
        return 0
    return usage.total if usage else 0


class Judge:
    def __init__(self, config: JudgeConfig, *, backoff_seconds: float = 1) -> None:
        from evald.transport.model import ModelClient

        self.config, self._backoff_seconds = config, backoff_seconds
        self._client = ModelClient(url=config.url, api_key=config.api_key)
        self._limits = Limits(concurrency=config.concurrency, requests_per_minute=config.requests_per_minute)

    async def ask(self, question: Question) -> Judgement:
        """Never raises: a judge that is down or unreadable gives a verdict whose `passed` is None."""
        config, tokens = self.config, 0
        request: dict[str, Any] = {"model": config.model, "messages": messages_for(question)}
        if config.structured_output != "none":
            request["response_format"] = response_format(question, config.structured_output)
        if config.temperature is not None:
            request["temperature"] = config.temperature
        detail: dict[str, Any] = {}

        async def attempt() -> Verdict:
            nonlocal tokens
            async with self._limits.slots:
                await self._limits.pace.wait()
                async with deadline(config.timeout_seconds):
                    reply = await self._client.post("/chat/completions", request)
            tokens += _tokens(reply)
            try:
                return _verdict(question, *read_answer(question, reply))
            except Unreadable as error:
                detail["raw"] = sanitize(error.raw)[:MAX_KEPT_CHARACTERS]
                raise Transient(f"its reply is unreadable, as {error}: {one_line(error.raw, 120)}") from None

        try:
            verdict = await with_retries(
                attempt,
                attempts=config.attempts,
                backoff_seconds=self._backoff_seconds,
                longest_wait=config.timeout_seconds,
                on_timeout=True,
            )
        except NoVerdict as error:
            reason = f"the judge gave no verdict: {error}".rstrip(": ")
            if isinstance(error, Refused) and any(word in str(error) for word in ("response_format", "json_schema")):
                reason += " (if the server lacks structured output, set the judge's `structured_output: false`)"
            verdict = Verdict(question.check, None, reason, detail=detail)
        return Judgement(verdict, tokens)

    async def close(self) -> None:
        await self._client.close()
