"""Lets a model hold the keys of every registered check beside its own."""

import functools
from typing import Any, Self, TypeVar

from pydantic import (
    Field,
    InstanceOf,
    ModelWrapValidatorHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import InitErrorDetails, PydanticCustomError

from evald.checks import CHECKS
from evald.checks.base import Check
from evald.fields import ConfigModel

C = TypeVar("C", bound=Check)
# The field that holds the checks. It is no key of the config.
HOLDER = "given_checks"


@functools.cache
def _keys_by_check(model: type["WithChecks"]) -> dict[type[Check], frozenset[str]]:
    found = {}
    for name, check in CHECKS.items():
        keys = frozenset(check.config_keys())
        if getattr(check, "name", None) != name or name.split() != [name]:
            raise CHECKS.error(name, "needs a class whose `name` is that of its entry point, as one word")
        if taken := keys.intersection(model.model_fields):
            raise CHECKS.error(name, f"has the key `{min(taken)}`, which is one of a case's own")
        if not keys and not CHECKS.is_built_in(name):
            raise CHECKS.error(name, "has no keys, so no case could ask for it")
        found[check] = keys
    return found


@functools.cache
def _check_keys(model: type["WithChecks"]) -> frozenset[str]:
    return frozenset().union(*_keys_by_check(model).values())


def _details_of(failure: ValidationError) -> list[InitErrorDetails]:
    """Its errors, in the form that they can be raised again in."""
    return [
        InitErrorDetails(
            type=PydanticCustomError(error["type"], error["msg"], error.get("ctx")),
            loc=error["loc"],
            input=error["input"],
        )
        for error in failure.errors(include_url=False)
    ]


class WithChecks(ConfigModel):
    """A mapping whose keys are partly its own, and partly those of checks. Each check validates its own keys."""

    # Each check of which a key was given, whether or not it applies.
    given_checks: tuple[InstanceOf[Check], ...] = Field(default=(), exclude=True)

    @classmethod
    def config_keys(cls) -> dict[str, FieldInfo]:
        keys = {key: field for key, field in cls.model_fields.items() if key != HOLDER}
        for check in _keys_by_check(cls):
            keys |= check.config_keys()
        return keys

    @model_validator(mode="wrap")
    @classmethod
    def _split_keys(cls, data: Any, validate_own: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate_own(data)
        errors: list[InitErrorDetails] = []
        if HOLDER in data:
            errors.append(InitErrorDetails(type="extra_forbidden", loc=(HOLDER,), input=data[HOLDER]))
        checks = []
        for check, keys in _keys_by_check(cls).items():
            if keys.isdisjoint(data):
                continue
            try:
                checks.append(check.model_validate({key: value for key, value in data.items() if key in keys}))
            except ValidationError as failure:
                errors += _details_of(failure)
        check_keys = _check_keys(cls)
        own = {key: value for key, value in data.items() if key not in check_keys}
        try:
            model = validate_own(own | {HOLDER: checks})
        except ValidationError as failure:
            errors = _details_of(failure) + errors
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return model

    @model_serializer(mode="wrap")
    def _join_keys(self, dump_own: SerializerFunctionWrapHandler, info: SerializationInfo) -> dict[str, Any]:
        keys: dict[str, Any] = dump_own(self)
        for check in self.given_checks:
            keys |= check.model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults, by_alias=True)
        return keys

    def check(self, kind: type[C]) -> C | None:
        """Its check of that kind, if any of that check's keys was given."""
        return next((check for check in self.given_checks if isinstance(check, kind)), None)
