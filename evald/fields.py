"""The base of the config's models, and the kinds of value that they share."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from evald.redact import MASK, preview, printable, register

MAX_NAME_LENGTH = 200
MAX_REGEX_SIZE = 100_000
REGEX_TOKEN = re.compile(r"\\.|\[[^\[\]]*\]|\{(?P<least>[0-9]+)(?:,[0-9]*)?\}|.", re.DOTALL)


class InvalidValue(ValueError):
    """A validator's complaint, with what to do about it."""

    def __init__(self, message: str, suggestion: str) -> None:
        super().__init__(message)
        self.suggestion = suggestion


class ConfigModel(BaseModel):
    # Schemas are built on first use, because most commands need only a few of them.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


def _as_text(value: Any) -> Any:
    """People leave the quotes off `contains: 42`."""
    if isinstance(value, bool):
        raise InvalidValue(f"should be text, not {preview(value)}", "Put it in quotes.")
    return getattr(value, "spelling", str(value)) if isinstance(value, int | float) else value


def not_blank(text: str) -> str:
    if not text.strip():
        raise InvalidValue("is empty", "Give it a value, or remove the key.")
    return text


def _name(text: str) -> str:
    if len(text) > MAX_NAME_LENGTH or (not text.isprintable() and (printable(text) != text or "\n" in text)):
        raise InvalidValue(f"should be one line of at most {MAX_NAME_LENGTH} characters", "Use a plainer name.")
    return plain_name(not_blank(text))


def plain_name(text: str) -> str:
    """Names that look alike are alike, however an editor or a keyboard composed them."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text).replace("\u00a0", " ")).strip()


def tag_keys(tags: Iterable[str]) -> set[str]:
    """For comparing tags. A case tagged `Smoke` must not drop out of the smoke run in silence."""
    return {plain_name(tag).casefold() for tag in tags}


def one_or_many(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _names(value: Any) -> Any:
    """`tags: smoke, release` means two tags, as it does in a spreadsheet."""
    if isinstance(value, str):
        return [name.strip() for name in re.split(r"[,;\n]", value) if name.strip()]
    return one_or_many(value)


def _unrolled_size(pattern: str) -> int:
    """About how large a pattern is with its counted repeats written out, which is how it is compiled."""
    sizes, last = [0], 0
    for token in REGEX_TOKEN.finditer(pattern):
        if token["least"]:
            repeated = min(last * int(token["least"][:12]), MAX_REGEX_SIZE + 1)
            sizes[-1] += max(repeated - last, 0)
            last = max(repeated, last)
        elif token[0] == "(":
            sizes.append(0)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)


def checked_regex(pattern: str) -> str:
    import regex

    if _unrolled_size(pattern) > MAX_REGEX_SIZE:
        raise InvalidValue(f"repeats past the limit of {MAX_REGEX_SIZE:,} characters", "Use `+`, or smaller counts.")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise InvalidValue(
            f"isn't a valid regular expression: {error}", "Escape special characters with `\\`."
        ) from None
    return pattern


def _reference(text: str) -> str:
    if not re.fullmatch(r"[\w.]+:[\w.]+", text) or text.partition(":")[0].endswith(".py"):
        raise InvalidValue(f"should be `module:name`, not {preview(text)}", "For `run` in agent.py, write `agent:run`.")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise InvalidValue(f"should be a number, not {preview(value)}", "Write a number.")
    return value


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.strip().isprintable():
            raise InvalidValue(
                f"has an invalid header {preview(name)}", "Remove spaces from its name, and line breaks."
            )
    return {name: value.strip() for name, value in headers.items()}


def _registered(secret: str) -> str:
    secret = secret.strip()
    # A variable that isn't set is left as it was written, and messages must be able to name it.
    if "${" not in secret:
        # A server may echo `Bearer x` without its first word.
        register([secret, *secret.split()[-1:]])
    return secret


def lowercase(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text)]
NonEmptyStr = Annotated[Text, AfterValidator(not_blank)]
Name = Annotated[Text, AfterValidator(_name)]
NameList = BeforeValidator(_names)
Names = Annotated[tuple[Name, ...], NameList]
Texts = Annotated[tuple[NonEmptyStr, ...], BeforeValidator(one_or_many)]
Regex = Annotated[NonEmptyStr, AfterValidator(checked_regex)]
Reference = Annotated[str, AfterValidator(_reference)]
Number = BeforeValidator(_not_boolean)
Seconds = Annotated[float, Field(gt=0, le=10**8), Number]
Pause = Annotated[float, Field(ge=0, le=10**8), Number]
Count = Annotated[int, Field(ge=1), Number]
Concurrency = Annotated[int, Field(ge=1, le=1000), Number]
Rate = Annotated[float, Field(gt=0), Number]
Headers = Annotated[dict[str, Text], AfterValidator(_sendable)]
# A token or a key. It is masked in every log, row, page and alert, and in the JSON of its model.
Secret = Annotated[Text, AfterValidator(_registered), PlainSerializer(lambda _: MASK, when_used="json")]
