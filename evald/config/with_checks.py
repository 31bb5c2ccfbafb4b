"""Lets a model hold the keys of every registered check beside its own."""

import functools
import inspect
from collections.abc import Mapping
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
from evald.config.field_types import holds_secret
from evald.fields import ConfigModel

C = TypeVar("C", bound=Check)
# The field that holds the checks. It is no key of the config.
HOLDER = "given_checks"
# The key of a stored definition that marks a case of an evals file.
IN_CODE = "agno"


def _plugin_problem(name: str, check: type[Check], owners: Mapping[str, str]) -> str | None:
    """Why an installed check can't be used, if it can't. `owners` says whose each key is that is already taken."""
    keys = check.config_keys()
    if getattr(check, "name", None) != name or name.split() != [name]:
        return "needs a class whose `name` is that of its entry point, as one word"
    if not inspect.iscoroutinefunction(check.evaluate):
        return "should define `evaluate` with `async def`"
    if not keys:
        return "has no keys, so no case could ask for it"
    for key, field in keys.items():
        if key in owners:
            return f"has the key `{key}`, which is {owners[key]}"
        if holds_secret(field):
            return f"has a Secret in `{key}`, but a case's keys are stored. It should read that from the environment"
    return None


@functools.cache
def _keys_by_check(model: type["WithChecks"]) -> dict[type[Check], frozenset[str]]:
    owners = dict.fromkeys([*model.model_fields, IN_CODE], "one of a case's own")
    found = {}
    for name, check in CHECKS.items():
        problem = None if CHECKS.is_built_in(name) else _plugin_problem(name, check, owners)
        if problem:
            raise CHECKS.error(name, problem)
        found[check] = frozenset(check.config_keys())
        owners |= dict.fromkeys(found[check], f"also a key of the check `{name}`")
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
            if CHECKS.is_built_in(check.name):
                keys |= check.model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults, by_alias=True)
            else:
                # Giving a key asks for a plugin's check even with the default value, so that key must be stored.
                keys |= check.model_dump(mode=info.mode, exclude_unset=info.exclude_defaults, by_alias=True)
        return keys

    @functools.cached_property
    def checks(self) -> tuple[Check, ...]:
        """The checks that apply, each with one verdict to give, in the order that they run."""
        return tuple(part for check in self.given_checks if check.applies() for part in check.parts())

    def check(self, kind: type[C]) -> C | None:
        """Its check of that kind, if any of that check's keys was given."""
        return next((check for check in self.given_checks if isinstance(check, kind)), None)
