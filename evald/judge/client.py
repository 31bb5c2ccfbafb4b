"""Asks the judge, within its limits and with its retries."""

from dataclasses import dataclass
from typing import Any

from evald.concurrency import deadline
from evald.errors import NoVerdict, Refused, Transient
from evald.formats.shapes import WrongShape, usage_of
from evald.judge.config import JudgeConfig
from evald.judge.prompt import Question, messages_for, response_format
from evald.judge.replies import JudgeAnswer, Unreadable, read_answer
from evald.records.trials import Verdict
from evald.redact import one_line, sanitize
from evald.transport.limits import Limits
from evald.transport.retry import with_retries

MAX_KEPT_CHARACTERS = 10_000
NO_STRUCTURED_OUTPUT_HINT = " (if the server lacks structured output, set the judge's `structured_output: false`)"


@dataclass(frozen=True, slots=True)
class Judgement:
    """The judge's verdict on one question, and the tokens that all of its attempts used."""

    verdict: Verdict
    tokens: int


def _verdict(check: str, question: Question, answer: JudgeAnswer) -> Verdict:
    detail = {"reason": sanitize(answer.reason)[:MAX_KEPT_CHARACTERS]}
    reason = one_line(answer.reason)
    if question.threshold is None:
        return Verdict(check, bool(answer.value), f"the judge says: {reason or answer.value}", detail=detail)
    words = f"the judge gave {answer.value:g} of 10, and {question.threshold:g} is needed: {reason}".rstrip(": ")
    return Verdict(check, answer.value >= question.threshold, words, answer.value, detail)


def _no_verdict_reason(error: NoVerdict) -> str:
    reason = f"the judge gave no verdict: {error}".rstrip(": ")
    if isinstance(error, Refused) and any(word in reason for word in ("response_format", "json_schema")):
        reason += NO_STRUCTURED_OUTPUT_HINT
    return reason


def _tokens(reply: Any) -> int:
    try:
        usage = usage_of(reply.get("usage")) if isinstance(reply, dict) else None
    except WrongShape:
        return 0
    return usage.total if usage else 0


class Judge:
    """A connection to one judge model. The caller closes it."""

    def __init__(self, config: JudgeConfig, *, backoff_seconds: float = 1) -> None:
        from evald.transport.model import ModelClient

        self.config = config
        self._backoff_seconds = backoff_seconds
        self._client = ModelClient(url=config.url, api_key=config.api_key)
        self._limits = Limits(concurrency=config.concurrency, requests_per_minute=config.requests_per_minute)

    def _request(self, question: Question) -> dict[str, Any]:
        config = self.config
        request: dict[str, Any] = {"model": config.model, "messages": messages_for(question)}
        if config.structured_output != "none":
            request["response_format"] = response_format(question, config.structured_output)
        if config.temperature is not None:
            request["temperature"] = config.temperature
        return request

    async def _post(self, request: dict[str, Any]) -> Any:
        async with self._limits.slots:
            await self._limits.rate_limiter.wait()
            async with deadline(self.config.timeout_seconds):
                return await self._client.post("/chat/completions", request)

    async def ask(self, question: Question, *, check: str) -> Judgement:
        """Get the verdict of that check. If the judge is down or unreadable, its `passed` is None."""
        request = self._request(question)
        tokens = 0
        detail: dict[str, Any] = {}

        async def attempt() -> Verdict:
            nonlocal tokens
            reply = await self._post(request)
            tokens += _tokens(reply)
            try:
                return _verdict(check, question, read_answer(question, reply))
            except Unreadable as error:
                detail["raw"] = sanitize(error.raw)[:MAX_KEPT_CHARACTERS]
                raise Transient(f"its reply is unreadable, as {error}: {one_line(error.raw, 120)}") from None

        try:
            verdict = await with_retries(
                attempt,
                attempts=self.config.attempts,
                backoff_seconds=self._backoff_seconds,
                longest_wait=self.config.timeout_seconds,
                on_timeout=True,
            )
        except NoVerdict as error:
            verdict = Verdict(check, None, _no_verdict_reason(error), detail=detail)
        return Judgement(verdict, tokens)

    async def close(self) -> None:
        """Close its connections."""
        await self._client.close()
