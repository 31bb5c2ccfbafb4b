"""The JSON Schema of the files that users write, with the keys of every installed plugin."""

from collections.abc import Collection, Mapping
from types import GenericAlias
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, GetJsonSchemaHandler, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import CoreSchema
from pydantic_core.core_schema import ModelSchema

from evald.channels import CHANNELS
from evald.checks import CHECKS
from evald.config.case import CaseConfig
from evald.config.defaults import OWN_KEYS
from evald.config.descriptions import key_descriptions
from evald.config.project import Environment, ProjectSettings
from evald.config.suite import SuiteSettings
from evald.config.turns import TurnConfig
from evald.config.with_checks import WithChecks
from evald.fields import AlsoWrittenAs, ConfigModel, OneOrMany
from evald.judge.config import JudgeConfig
from evald.targets import TARGETS

Schema = dict[str, Any]
FileKind = Literal["config", "suite", "case"]

# What may stand in evald.yaml in place of a number or a keyword.
VARIABLE = {"type": "string", "pattern": r"\$\{"}


class _ForEditors(GenerateJsonSchema):
    """Gives each key its description, and no title."""

    def model_schema(self, schema: ModelSchema) -> Schema:
        generated = super().model_schema(schema)
        descriptions = key_descriptions(schema["cls"])
        for key, definition in generated.get("properties", {}).items():
            if key in descriptions:
                definition["description"] = descriptions[key]
        return generated

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _ChosenByType:
    """Turns a tuple of models into a choice by `type`, so that an editor reports the faults of that type alone."""

    def __init__(self, kind: str, names: list[str]) -> None:
        self._kind = kind
        self._names = names

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Schema:
        models = handler(schema)["prefixItems"]
        branches = [
            {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": model}
            for name, model in zip(self._names, models, strict=True)
        ]
        choice = {"enum": self._names, "description": f"The type of {self._kind}, which decides its other keys."}
        return {"type": "object", "required": ["type"], "properties": {"type": choice}, "allOf": branches}


def _any_of_registry(kind: str, registry: Mapping[str, type[BaseModel]]) -> Any:
    models = GenericAlias(tuple, tuple(registry.values()))
    return Annotated[models, _ChosenByType(kind, list(registry))]


def _extended(model: type[ConfigModel], name: str, about: str, /, **keys: Any) -> type[BaseModel]:
    """The model with the keys that its loader checks by itself."""
    return create_model(name, __base__=model, __doc__=about, **keys)


def _with_check_keys(
    model: type[WithChecks], name: str, without: Collection[str] = (), **annotations: Any
) -> type[BaseModel]:
    """A plain model with the model's own keys and those of every check. `annotations` replace those of some keys."""
    descriptions = key_descriptions(model)
    for check in CHECKS.values():
        descriptions |= key_descriptions(check)
    if "name" in descriptions:
        descriptions["name"] += " Default: the first words of its input, and a hash."
    keys: dict[str, Any] = {}
    for key, field in model.config_keys().items():
        if key in without:
            continue
        annotation = Annotated[field.annotation, *field.metadata, None]  # type: ignore[name-defined]
        # A check's key is needed only by a case that has that check, and the loader makes up a name.
        is_needed = key in model.model_fields and field.is_required() and key != "name"
        options: dict[str, Any] = {} if is_needed else {"default_factory": lambda: None}
        if not field.is_required() and field.default_factory is None:
            options = {"default": field.default}
        keys[key] = (annotations.get(key, annotation), Field(description=descriptions.get(key), **options))
    return _extended(ConfigModel, name, str(model.__doc__), **keys)


def _case_model() -> type[BaseModel]:
    turn: Any = Annotated[_with_check_keys(TurnConfig, "Turn"), AlsoWrittenAs(type="string")]
    return _with_check_keys(CaseConfig, "Case", turns=Annotated[GenericAlias(tuple, (turn, ...)), OneOrMany()])


def _suite_model(case: Any) -> type[BaseModel]:
    entry = Annotated[case, AlsoWrittenAs(type="string")]
    about_cases = "The cases, and paths of CSV, JSON, YAML or evals files that hold more."
    cases = (Annotated[tuple[entry, ...], OneOrMany()], Field(description=about_cases))
    about_defaults = "Keys that each case gets. Lists of checks add to a case's own, and its other keys win."
    defaults = (_with_check_keys(CaseConfig, "Defaults", OWN_KEYS) | None, Field(None, description=about_defaults))
    about = "Cases, their target, and when and how they run."
    return _extended(SuiteSettings, "Suite", about, defaults=defaults, cases=cases)


def _config_model() -> type[BaseModel]:
    target = _any_of_registry("target", TARGETS)
    channel = _any_of_registry("channel", CHANNELS)
    targets: Any = (
        GenericAlias(dict, (str, target)),
        Field({}, description="The agents and models under test, by name."),
    )
    environment: Any = _extended(Environment, "Environment", str(Environment.__doc__), targets=targets)
    return _extended(
        ProjectSettings,
        "Config",
        "evald.yaml: where agents run, who judges them, and who is alerted.",
        environments=(
            GenericAlias(dict, (str, environment)),
            Field({}, description="The places where tests may run, by name."),
        ),
        judge=(JudgeConfig | None, Field(None, description="The model that grades `criteria` and `expected_output`.")),
        notify=(
            Annotated[GenericAlias(tuple, (channel, ...)), OneOrMany()],
            Field((), description="The channels that get alerts."),
        ),
    )


def _allow_variables(definition: Schema) -> None:
    for key, schema in definition.get("properties", {}).items():
        options = schema.get("anyOf", [schema])
        if any(option.get("type") in ("integer", "number", "boolean") or "enum" in option for option in options):
            labels = {label: schema.pop(label) for label in ("description", "default") if label in schema}
            definition["properties"][key] = {"anyOf": [schema, VARIABLE], **labels}


def _definitions(model: type[BaseModel]) -> dict[str, Schema]:
    _, schema = models_json_schema([(model, "validation")], schema_generator=_ForEditors)
    definitions: dict[str, Schema] = schema["$defs"]
    return definitions


def _config_definitions() -> dict[str, Schema]:
    definitions = _definitions(_config_model())
    for definition in definitions.values():
        _allow_variables(definition)
    for channel in CHANNELS.values():
        # The loader names a channel after its type.
        required = definitions.get(channel.__name__, {}).get("required", [])
        if "name" in required:
            required.remove("name")
    return definitions


def json_schema(kind: FileKind | None = None) -> Schema:
    """The schema of one kind of file. With no kind, it fits both evald.yaml and a suite, which has `cases`."""
    definitions: dict[str, Schema] = {}
    if kind != "config":
        case = _case_model()
        definitions |= _definitions(case if kind == "case" else _suite_model(case))
        definitions["Case"]["anyOf"] = [{"required": ["input"]}, {"required": ["turns"]}]
    if kind in (None, "config"):
        definitions |= _config_definitions()
    head = {"$schema": GenerateJsonSchema.schema_dialect}
    if kind:
        return head | definitions.pop(kind.capitalize()) | {"$defs": definitions}
    is_suite = {"anyOf": [{"required": [key]} for key in ("cases", "defaults", "target", "environment", "schedules")]}
    choice = {"if": is_suite, "then": {"$ref": "#/$defs/Suite"}, "else": {"$ref": "#/$defs/Config"}}
    return head | {"title": "evald.yaml, or a suite", "type": "object", **choice, "$defs": definitions}
