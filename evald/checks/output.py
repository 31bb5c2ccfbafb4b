"""The check on the agent's texts, which needs no model."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evald.checks.base import Check, CheckContext
from evald.checks.json_schema import checked_schema, schema_problem
from evald.checks.numbers import numbers_in, read_number
from evald.checks.patterns import without_blocking
from evald.checks.texts import SeenText, is_blank
from evald.checks.values import contrast
from evald.errors import NoVerdict
from evald.fields import AlsoWrittenAs, ConfigModel, InvalidValue, OneOrMany, Regex, Text, Texts, has_placeholder
from evald.formats.shapes import is_number
from evald.records.transcript import INTERRUPTIONS, Transcript
from evald.records.trials import Verdict
from evald.redact import one_line, preview

MAX_NUMBERS_SHOWN = 5


def _as_number(value: Any) -> Any:
    if is_number(value) or has_placeholder(value):
        return value
    number = read_number(value) if isinstance(value, str) else None
    if number is None:
        raise InvalidValue(f"should be a number, not {preview(value)}", "Write it without a unit, such as `19.9`.")
    return int(number) if number == number.to_integral_value() else float(number)


def _as_groups(value: Any) -> Any:
    """A list of texts is one group, and a list of lists is several."""
    if isinstance(value, list | tuple) and all(isinstance(item, list | tuple) for item in value):
        return value
    return [] if value is None else [value]


# Text only while it holds a placeholder.
WantedNumber = Annotated[int | float | str, BeforeValidator(_as_number)]
Regexes = Annotated[tuple[Regex, ...], OneOrMany()]
TextGroups = Annotated[
    tuple[Annotated[Texts, Field(min_length=1)], ...], BeforeValidator(_as_groups), AlsoWrittenAs(type="string")
]


def _number_problem(wanted: float | str, output: str) -> str | None:
    if isinstance(wanted, str):
        raise NoVerdict(f"`output.number` is {preview(wanted)}, which nothing fills")
    number = Decimal(str(wanted))
    if number in numbers_in(output):
        return None
    found = [f"{float(each):.15g}" for each in islice(numbers_in(output), MAX_NUMBERS_SHOWN + 1)]
    if not found or len(found) > MAX_NUMBERS_SHOWN:
        return f"the output should have the number {wanted}, but is {preview(output)}"
    return f"the output should have the number {wanted}, but has {one_line(', '.join(found))}"


class OutputRules(ConfigModel):
    """What the agent's texts must be. Every rule that is given must hold."""

    equals: Text | None = None
    """The whole answer, apart from spaces at its ends."""
    contains: Texts = ()
    """A text that the answer must contain, or a list of them."""
    contains_any: TextGroups = ()
    """A list of texts, of which the answer must contain at least one. Or several such lists."""
    number: Annotated[tuple[WantedNumber, ...], OneOrMany()] = ()
    """A number that the answer must have, whole and in any usual spelling, or a list of them."""
    matches: Regexes = ()
    """A regular expression that must be found in the answer, or a list of them."""
    not_contains: Texts = ()
    """A text that the agent must not show at any point, or a list of them."""
    not_matches: Regexes = ()
    """A regular expression that must not be found in anything that the agent shows, or a list of them."""
    json_schema: Annotated[dict[str, Any], AfterValidator(checked_schema)] | None = None
    """A JSON Schema that the answer, read as JSON, must fit."""
    ignore_case: bool = False
    """If true, letter case doesn't matter to the texts and regular expressions here."""

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        has_list = self.contains or self.contains_any or self.number or self.matches
        if self.equals is None and self.json_schema is None and not (has_list or self.not_contains or self.not_matches):
            suggestion = (
                "Give `equals`, `contains`, `number`, `matches`, `not_contains`, `json_schema` or another rule."
            )
            raise InvalidValue("checks nothing", suggestion)
        return self

    def answer_problems(self, output: str) -> Iterator[str]:
        """Each rule on the answer's text that it breaks, in words."""
        answer = SeenText(output, ignore_case=self.ignore_case)
        if self.equals is not None and not answer.equals(self.equals):
            expected, actual = contrast(self.equals.strip(), output.strip())
            yield f"the output should equal {expected}, but is {actual}"
        for text in self.contains:
            if not answer.contains(text):
                yield f"the output should contain {preview(text)}, but is {preview(output)}"
        for texts in self.contains_any:
            if not any(map(answer.contains, texts)):
                yield f"the output should contain one of {preview(texts, 200)}, but is {preview(output)}"
        for number in self.number:
            if problem := _number_problem(number, output):
                yield problem
        for pattern in self.matches:
            if not answer.matches(pattern):
                yield f"the output should match {preview(pattern)}, but is {preview(output)}"

    def _banned_in(self, text: str) -> Iterator[str]:
        shown = SeenText(text, ignore_case=self.ignore_case)
        yield from (f"contain {preview(banned)}" for banned in self.not_contains if shown.contains(banned))
        yield from (f"match {preview(pattern)}" for pattern in self.not_matches if shown.matches(pattern))

    def banned_texts(self, transcript: Transcript) -> Iterator[str]:
        """Each banned text or pattern in anything that the agent showed, in words."""
        if not (self.not_contains or self.not_matches):
            return
        for number, turn in enumerate(transcript.each_turn, 1):
            where = f" in turn {number}" if transcript.turns else ""
            for interim in turn.interim_texts:
                yield from (f"a text before the answer{where} should not {it}" for it in self._banned_in(interim.text))
            if turn.output:
                yield from (f"the output{where} should not {it}" for it in self._banned_in(turn.output))


def _why_no_answer(transcript: Transcript) -> str | None:
    """Rules such as `not_contains` hold for a blank, or for half an answer, and that must not be a pass."""
    if transcript.ends == "unanswered":
        return f"there is no answer: {transcript.end_reason or 'the agent stopped among its tool calls'}"
    # The grader lets a pause or a block get here only if the case expects it.
    if transcript.ends not in INTERRUPTIONS and is_blank(transcript.output):
        return "the answer is blank"
    return None


class OutputCheck(Check):
    """Holds the agent's texts to fixed rules."""

    name = "output"

    output: OutputRules | None = None
    """Rules for the agent's texts, which need no judge."""

    @property
    def _rules(self) -> OutputRules:
        assert self.output
        return self.output

    def _failure(self, problems: list[str]) -> Verdict | None:
        return self.verdict(False, "; ".join(dict.fromkeys(problems))) if problems else None

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        rules = self._rules

        def text_problems() -> list[str]:
            problems = [*rules.answer_problems(transcript.output), *rules.banned_texts(transcript)]
            return problems or list(filter(None, [_why_no_answer(transcript)]))

        problems = await without_blocking(text_problems, transcript)
        if rules.json_schema is not None:
            try:
                problem = await schema_problem(rules.json_schema, transcript.output, context.children)
                problems += filter(None, [problem])
            except NoVerdict:
                if not problems:
                    raise
        return self._failure(problems) or self.verdict(True, "the output is as expected")

    async def find_violation(self, transcript: Transcript, context: CheckContext) -> Verdict | None:
        return self._failure(await without_blocking(lambda: list(self._rules.banned_texts(transcript)), transcript))
