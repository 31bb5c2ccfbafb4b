"""Reads how a turn ended: a model's stop reason, and the status of a whole reply."""

import re
from collections.abc import Iterator
from typing import Any

from evald.errors import NoVerdict
from evald.formats.calls import error_in
from evald.formats.run_errors import provider_failure
from evald.formats.shapes import as_text
from evald.formats.steps import End, Failure, Step, Stop
from evald.records.transcript import Ending
from evald.redact import one_line, preview
from evald.subprocesses.child.provider_errors import provider_error_in

# vLLM has the first two, and its `stop_reason` is then the token that it stopped at.
STOP_KEYS = ("finish_reason", "stop_reason", "done_reason", "finishReason", "stopReason")
# Any other reason leaves the turn unfinished.
STOP_REASONS: dict[str, Ending] = {
    # OpenAI and most others; Anthropic and Bedrock; Together; TGI; Cohere; Titan; Responses, through LangChain.
    **dict.fromkeys(
        ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "finish", "completed"), "answered"
    ),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "unanswered"),
    # OpenAI; Anthropic; Bedrock; Cohere.
    **dict.fromkeys(
        ("content_filter", "refusal", "content_filtered", "guardrail_intervened", "error_toxic"), "blocked"
    ),
    # Gemini.
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"), "blocked"),
}
# LangChain joins the reasons of a stream's chunks, so a server that sends its reason twice gives "stopstop".
REPEATED_REASON = re.compile(rf"({'|'.join(STOP_REASONS)})\1{{0,3}}")

FAILED_STATUSES = ("error", "errored", "failed", "failure", "fail", "timeout", "timed_out")
# A graph's state may have a `status` of its own, such as an order's. These can only be about the run.
RUN_STATUSES = ("incomplete", "interrupted", "requires_action")
UNFINISHED_STATUSES = (
    *RUN_STATUSES,
    *("cancelled", "canceled", "aborted", "expired", "pending", "queued", "running", "in_progress"),
)
# For a reply that names its ending, and gives no reason.
END_REASONS = {
    "paused": "the run is paused",
    "blocked": "the run was blocked",
    "unanswered": "the agent stopped with no answer",
    "cut_off": "the answer is unfinished",
}


def ending_of(stop: Stop) -> Ending:
    """What a stop reason means. One that isn't known to be a proper end is `cut_off`."""
    word = stop.reason.lower().replace("-", "_").removeprefix("finishreason.")
    known = REPEATED_REASON.fullmatch(word)
    return STOP_REASONS[known[1]] if known else "cut_off"


def stop_steps(holder: dict[str, Any]) -> Iterator[Stop]:
    """The stop reason of a message, a choice or a reply, if it has one."""
    for key in STOP_KEYS:
        if holder.get(key):
            yield Stop(as_text(holder[key]), key)
            return
    if holder.get("done") is False:  # Ollama
        yield Stop("false", "`done`")


def reported_failure(reply: dict[str, Any]) -> str | None:
    """The failure that a reply reports at its top, in words."""
    status = reply.get("status")
    error = error_in(reply)
    if error and error is not True:
        return one_line(as_text(error))
    if str(status).lower() in FAILED_STATUSES or (isinstance(status, int | float) and status >= 400):
        return f"its status is {preview(status)}"
    return "it gave no reason" if error else None


def failure_steps(reply: dict[str, Any], *, is_from_provider: bool = False) -> Iterator[Failure]:
    """The failure that a reply reports. Gateways put a provider's inside an HTTP 200, and a retry may get past it."""
    if failure := reported_failure(reply):
        if is_from_provider:
            yield provider_failure(str(provider_error_in(reply) or failure))
        else:
            yield Failure(NoVerdict(f"the reply reports an error: {failure}"))


def status_steps(reply: dict[str, Any]) -> Iterator[Step]:
    """What a service says of the turn beside its answer. A `status` that means nothing here is the service's own."""
    yield from stop_steps(reply)
    status = str(reply.get("status")).lower()
    if status in UNFINISHED_STATUSES:
        yield Failure(NoVerdict(f"the answer is unfinished: its status is {status}"))
    elif reply.get("incomplete_details"):
        yield Failure(NoVerdict(f"the answer is unfinished: {one_line(as_text(reply['incomplete_details']))}"))
    elif status == "paused":
        yield End("paused", one_line(as_text(reply.get("end_reason"))) or END_REASONS["paused"], waiting=None)
    elif status == "blocked":
        yield End("blocked", one_line(as_text(reply.get("end_reason"))) or END_REASONS["blocked"])
