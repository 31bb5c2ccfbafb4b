"""The key `extract`: where a reply of the service's own shape keeps each thing."""

from typing import Annotated, Any

from pydantic import AfterValidator

from evald.fields import ConfigModel, InvalidValue, NonEmptyStr
from evald.formats.shapes import WrongShape
from evald.redact import one_line


def _compiles(expression: str) -> str:
    import jmespath

    try:
        jmespath.compile(expression)
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        suggestion = (
            'Write a path such as `data.answer`. A key with a hyphen needs double quotes: `data."final-answer"`.'
        )
        raise InvalidValue(f"isn't valid JMESPath: {one_line(str(error), 120)}", suggestion) from None
    return expression


JmesPath = Annotated[NonEmptyStr, AfterValidator(_compiles)]


class Extract(ConfigModel):
    """Where a reply keeps each thing, in JMESPath. In a stream, each path is applied to every event."""

    output: JmesPath
    """The answer. The texts that it finds in a stream are joined. Finding nothing is an error."""
    tool_calls: JmesPath | None = None
    """The calls, as names or as objects with `name`, `arguments` and so on. Without it they are not visible."""
    model: JmesPath | None = None
    """The model's id."""
    usage: JmesPath | None = None
    """An object with token counts, such as `input_tokens` and `output_tokens`."""
    done: JmesPath | None = None
    """What is true of a stream's closing event, or "[DONE]". A stream without that event has broken off."""
    status: JmesPath | None = None
    """Where the run's status is, if the `status` at the top means something else. It may find nothing."""

    @property
    def takes_text(self) -> bool:
        """Whether the answer is the whole reply, or the whole of each event."""
        return self.output.strip() == "@"

    def blind_spots(self) -> tuple[str, ...]:
        """What these paths can't show, and the cure: one sentence for each."""
        spots = ["An answer that the model cut off looks whole unless the reply has a `finish_reason`: use `traces`."]
        if not self.done:
            spots.append("If the reply is a stream, one that ends early but cleanly looks whole: set `extract.done`.")
        return tuple(spots)

    def find(self, key: str, value: Any) -> Any:
        """What the path under one of its keys finds in a value. None if it is unset."""
        import jmespath

        if (expression := getattr(self, key)) is None:
            return None
        try:
            return jmespath.search(expression, value)
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise WrongShape(f"`extract.{key}` can't be applied: {one_line(str(error), 200)}") from None
