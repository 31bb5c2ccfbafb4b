"""Looks into the type annotations of config keys."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from evald.fields import REGISTERS_SECRET


def _walk(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin not in (Annotated, Union, UnionType) and annotation is not NoneType:
        yield origin or annotation
    for argument in get_args(annotation):
        yield from _walk(argument)


def parts_of(field: FieldInfo) -> list[Any]:
    """Every type and marker in a field's annotation, outermost first."""
    return [*_walk(field.annotation), *field.metadata]


def main_type(field: FieldInfo) -> Any:
    """The outermost type of a field, such as `tuple` for an optional tuple of texts."""
    return next(_walk(field.annotation), NoneType)


def model_in(annotation: Any) -> type[BaseModel] | None:
    """The first model in an annotation, at any depth."""
    for part in _walk(annotation):
        if isinstance(part, type) and issubclass(part, BaseModel):
            return part
    return None


def is_mapping(field: FieldInfo) -> bool:
    """Whether the key's value is written as a mapping."""
    return main_type(field) is dict or model_in(main_type(field)) is not None


def holds_secret(field: FieldInfo, *, inside: tuple[type[BaseModel], ...] = ()) -> bool:
    """Whether the key is a `Secret`, or has one at any depth. `inside` are the models that are already searched."""
    for part in parts_of(field):
        if part is REGISTERS_SECRET:
            return True
        is_new_model = isinstance(part, type) and issubclass(part, BaseModel) and part not in inside
        if is_new_model and any(holds_secret(each, inside=(*inside, part)) for each in part.model_fields.values()):
            return True
    return False
