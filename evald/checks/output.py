"""The check on the answer's text, which needs no model."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from evald.checks.base import Check, CheckContext
from evald.checks.json_schema import checked_schema, schema_problem
from evald.checks.values import contrast, search
from evald.fields import ConfigModel, InvalidValue, OneOrMany, Regex, Text, Texts
from evald.records.transcript import Transcript
from evald.records.trials import Verdict
from evald.redact import preview


class OutputRules(ConfigModel):
    """What the answer's text must be. Every rule that is given must hold."""

    equals: Text | None = None
    """The whole answer, apart from spaces at its ends."""
    contains: Texts = ()
    """A text that the answer must contain, or a list of them."""
    not_contains: Texts = ()
    """A text that the answer must not contain, or a list of them."""
    matches: Annotated[tuple[Regex, ...], OneOrMany()] = ()
    """A regular expression that must be found in the answer, or a list of them."""
    json_schema: Annotated[dict[str, Any], AfterValidator(checked_schema)] | None = None
    """A JSON Schema that the answer, read as JSON, must fit."""

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        has_texts = self.contains or self.not_contains or self.matches
        if self.equals is None and self.json_schema is None and not has_texts:
            suggestion = "Give `equals`, `contains`, `not_contains`, `matches` or `json_schema`."
            raise InvalidValue("checks nothing", suggestion)
        return self

    def problems(self, output: str) -> Iterator[str]:
        """Each rule that the output breaks, in words."""
        if self.equals is not None and output.strip() != self.equals.strip():
            expected, actual = contrast(self.equals.strip(), output.strip())
            yield f"the output should equal {expected}, but is {actual}"
        for text in self.contains:
            if text not in output:
                yield f"the output should contain {preview(text)}, but is {preview(output)}"
        for text in self.not_contains:
            if text in output:
                yield f"the output should not contain {preview(text)}"
        for pattern in self.matches:
            if not search(pattern, output):
                yield f"the output should match {preview(pattern)}, but is {preview(output)}"
        if self.json_schema is not None and (problem := schema_problem(self.json_schema, output)):
            yield problem


class OutputCheck(Check):
    """Holds the answer's text to fixed rules."""

    name = "output"

    output: OutputRules | None = None
    """Rules for the answer's text, which need no judge."""

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        assert self.output
        if problems := list(self.output.problems(transcript.output)):
            return self.verdict(False, "; ".join(problems))
        return self.verdict(True, "the output is as expected")
