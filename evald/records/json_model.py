"""The base of the models that evald's JSON is made from: API replies, reports and webhook bodies."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, WithJsonSchema

from evald.clock import iso

Timestamp = Annotated[
    datetime,
    PlainSerializer(iso, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
# A plain `float` would write a score of 8 as 8.0.
JsonNumber = Annotated[int | float, WithJsonSchema({"type": "number"})]


class JsonModel(BaseModel):
    """One JSON shape that users see.

    Stored rows and other versions' replies are read with these models too, so a new field needs a default.
    """

    # Schemas are built on first use, because most commands need only a few of them.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> dict[str, Any]:
        """The model as plain JSON values."""
        return self.model_dump(mode="json")


def is_none(value: object) -> bool:
    """For `Field(exclude_if=...)`, where a key is absent instead of null."""
    return value is None
