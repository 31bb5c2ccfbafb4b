"""A case's own `checks`: Python functions, commands and URLs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from evald.checks.base import Check, CheckContext, CustomCheckSite
from evald.concurrency import deadline
from evald.errors import NoVerdict
from evald.fields import InvalidValue, OneOrMany
from evald.formats.shapes import as_text
from evald.hooks.commands import run_with_input
from evald.hooks.config import Hook
from evald.records.transcript import Transcript
from evald.records.trials import Verdict
from evald.redact import one_line, preview
from evald.transport.replies import RepeatedKey, load_json

TRANSCRIPT_FACTS = ("output", "tool_calls", "turns")
FACT_NAMES = (*TRANSCRIPT_FACTS, "context", "session_id", "run_id", "suite", "environment", "hook", "case", "trial_id")
VERDICT_SHAPE = '{"passed": true or false, "reason": "..."}'


def _no_fact_names(values: dict[str, Any]) -> dict[str, Any]:
    if taken := [name for name in values if name in FACT_NAMES]:
        raise InvalidValue(f"has `{taken[0]}`, which every check is given already", "Give that value another name.")
    return values


class CustomCheck(Hook):
    """A check of your own. It has exactly one of `python`, `command` and `url`."""

    with_: Annotated[dict[str, Any], AfterValidator(_no_fact_names)] = Field(default_factory=dict, alias="with")
    """More values for the check, by name."""

    @property
    def label(self) -> str:
        """What verdicts call it. A URL's query is left out, as it may hold a key."""
        if self.url:
            parts = urlsplit(self.url)
            return f"{parts.hostname}{parts.path}"
        return self.python or one_line(" ".join(self.command or ()), 60)


def _calls(transcript: Transcript) -> list[dict[str, Any]] | None:
    # A list that may lack calls would pass a check that looks for none.
    return [call.to_json() for call in transcript.seen_calls] if transcript.shows_all_calls else None


def _facts(transcript: Transcript, context: CheckContext) -> dict[str, Any]:
    turns = [{"input": turn.input, "output": turn.output, "tool_calls": _calls(turn)} for turn in transcript.each_turn]
    return {
        "output": transcript.output,
        "tool_calls": _calls(transcript),
        "turns": turns,
        "context": dict(context.context),
        "session_id": context.session_id,
    }


def _parsed(reply: bytes) -> Any:
    text = reply.decode("utf-8-sig", errors="backslashreplace")
    try:
        return load_json(text, unique_keys=True)
    except RepeatedKey as error:
        raise NoVerdict(str(error)) from None
    except ValueError:
        return text


class CustomChecks(Check):
    """Takes the verdicts of the user's own code, which may look at anything, such as a database."""

    name = "custom"
    title = "Checks"
    has_own_time_limit = True
    needs_live_trial = True

    checks: Annotated[tuple[CustomCheck, ...], OneOrMany()] = ()
    """Checks of your own, each `{python}`, `{command}` or `{url}`. They run after the answer, and before teardown."""

    def applies(self) -> bool:
        return bool(self.checks)

    def parts(self) -> Sequence[Check]:
        return [self.model_copy(update={"checks": (check,)}) for check in self.checks]

    def _facts_of(self, transcript: Transcript, context: CheckContext) -> dict[str, Any]:
        return _facts(transcript, context)

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        (check,) = self.checks
        try:
            said = await _ask(check, self._facts_of(transcript, context), context)
            if not (isinstance(said, dict) and isinstance(said.get("passed"), bool)):
                wanted = f"True, False, None or {VERDICT_SHAPE}" if check.python else VERDICT_SHAPE
                raise NoVerdict(f"it gave {preview(said, 120)}, not {wanted}")
        except NoVerdict as error:
            return self.verdict(None, f"{check.label} gave no verdict: {error}")
        reason = as_text(said.get("reason")) or ("it passed" if said["passed"] else "it failed, and gave no reason")
        return self.verdict(said["passed"], f"{check.label}: {reason}")


class ChecksWithoutTranscript(CustomChecks):
    """The user's checks, given no part of the transcript. One that still passes doesn't need it."""

    def _facts_of(self, transcript: Transcript, context: CheckContext) -> dict[str, Any]:
        return {name: fact for name, fact in _facts(transcript, context).items() if name not in TRANSCRIPT_FACTS}


def _site(context: CheckContext) -> CustomCheckSite:
    if context.site is None:
        raise NoVerdict("only a suite's run can call it")
    return context.site


async def _ask(check: CustomCheck, of_trial: dict[str, Any], context: CheckContext) -> Any:
    """What the check says, which should be `{passed, reason}`."""
    site = _site(context)
    hook_facts = {**site.facts, "hook": "check", "case": context.case, "trial_id": context.trial_id}
    facts = hook_facts | of_trial | check.with_
    if check.python:
        arguments = {"reference": check.python, "facts": facts, "own": list(check.with_)}
        reply = await context.children.call(
            "call_check", arguments, seconds=check.timeout_seconds, python=site.python, paths=site.paths
        )
        returned = reply["returned"]
        return {"passed": returned is not False} if isinstance(returned, bool | None) else returned
    async with deadline(check.timeout_seconds):
        if check.command:
            return _parsed(await run_with_input(check.command, site.folder, hook_facts, json.dumps(facts).encode()))
        assert check.url
        return _parsed(await site.http.post_json(check.url, facts))


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckOutline:
    """What can be told of a user's check without running it."""

    # The parts of the transcript that it is given.
    facts: Sequence[str] = TRANSCRIPT_FACTS
    # The texts that are written in its code.
    texts: Sequence[str] = ()
    # False if it is given them all, whether it needs them or not.
    names_its_facts: bool = False
    # Whether it can look at nothing but what it is given.
    is_self_contained: bool = False


async def outline_of(check: CustomCheck, context: CheckContext) -> CheckOutline:
    """What a function reads and mentions. A command or a URL is given everything, and shows nothing."""
    if not check.python:
        return CheckOutline()
    site = _site(context)
    arguments = {"reference": check.python, "offered": TRANSCRIPT_FACTS}
    outline = await context.children.call(
        "outline_check", arguments, seconds=check.timeout_seconds, python=site.python, paths=site.paths
    )
    return CheckOutline(**outline)
