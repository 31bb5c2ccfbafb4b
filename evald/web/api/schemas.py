"""The envelopes of the API's replies. What they carry is defined in `evald.records`."""

from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

from pydantic import Field

from evald.records.json_model import JsonModel, is_none

T = TypeVar("T")


class ParameterProblem(JsonModel):
    """What is wrong with one parameter of a request."""

    type: str
    loc: Sequence[str | int] = Field(description="The path to the parameter.")
    msg: str


class Problem(JsonModel):
    """Why a request was refused."""

    detail: str | list[ParameterProblem]


class Health(JsonModel):
    """The answer to a probe."""

    status: Literal["ok", "unavailable"]


class Meta(JsonModel):
    """Which page of a list this is, and how long the list is."""

    page: int
    limit: int
    total_count: int
    total_pages: int
    search_time_ms: float | None = Field(default=None, exclude_if=is_none, description="Only /eval-runs has it.")


class Listing(JsonModel, Generic[T]):
    """A whole list."""

    data: list[T]


class Page(Listing[T], Generic[T]):
    """One page of a list."""

    meta: Meta
