"""Cases, their target, and when and how they run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, field_validator

from evald.config.case import CaseConfig
from evald.config.faults import ConfigFault
from evald.config.targets import JudgeConfig, TargetConfig
from evald.cron import Cron
from evald.fields import (
    Concurrency,
    ConfigModel,
    Count,
    InvalidValue,
    Name,
    Names,
    NonEmptyStr,
    Number,
    Pause,
    Seconds,
    Text,
    one_or_many,
    plain_name,
    tag_keys,
)
from evald.redact import preview
from evald.suggestions import did_you_mean

MAX_TRIALS = 1000
Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS), Number]


class Retry(ConfigModel):
    attempts: Count = 3
    backoff_seconds: Pause = 1
    on_timeout: bool = False


class Confirm(ConfigModel):
    max_trials: Trials = 24
    floor: Annotated[float, Field(ge=0, lt=1), Number] = 0.5


class Schedule(ConfigModel):
    cron: Text
    timezone: Text = "UTC"
    tags: Names = ()
    name: Name | None = None
    enabled: bool = True

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, expression: str) -> str:
        try:
            Cron(expression).in_words()
        except ValueError as error:
            suggestion = 'Write minute, hour, day, month and weekday, such as "0 6 * * mon-fri", or @daily.'
            raise InvalidValue(f"{preview(expression)} isn't a cron expression: {error}", suggestion) from None
        return " ".join(expression.split())

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ValueError, LookupError, OSError):
            zones = sorted(available_timezones())
        if same := [zone for zone in zones if zone.casefold() == name.strip().replace(" ", "_").casefold()]:
            return same[0]
        raise InvalidValue(f"{preview(name)} isn't an IANA time zone", did_you_mean(name, zones))

    @property
    def key(self) -> str:
        """What tells it from the suite's other schedules, across restarts."""
        return self.name or " ".join([self.cron, self.timezone, *sorted(self.tags)])

    @property
    def times(self) -> Cron:
        return Cron(self.cron, self.timezone)


class OnModelChange(ConfigModel):
    tags: Names = ()
    poll_seconds: Seconds = 60


class Budget(ConfigModel):
    max_attempts: Count | None = None
    max_tokens: Count | None = None


def _switch(value: Any) -> Any:
    """`true` stands for a mapping of defaults, and `false` for none."""
    if isinstance(value, str):
        value = {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value)
    return {} if value is True else None if value is False else value


class SuiteSettings(ConfigModel):
    name: Name | None = None
    environment: Name | None = None
    target: NonEmptyStr | None = None
    timeout_seconds: Seconds = 120
    retry: Retry = Field(default_factory=Retry)
    trials: Trials = 1
    min_pass_rate: Annotated[float, Field(gt=0, le=1), Number] = 1
    confirm: Annotated[Confirm | None, BeforeValidator(_switch)] = Field(default_factory=Confirm)
    schedules: Annotated[tuple[Schedule, ...], BeforeValidator(one_or_many)] = ()
    on_model_change: Annotated[OnModelChange | None, BeforeValidator(_switch)] = None
    budget: Budget | None = None
    heartbeat_url: str | None = None
    # For Agno evals files, which have no target to say so. Agno runs their cases one at a time.
    python: NonEmptyStr | None = None
    concurrency: Concurrency = 1


@dataclass(frozen=True, slots=True)
class SourceLocation:
    file: Path
    line: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite:
    name: str
    file: Path
    environment: str
    settings: SuiteSettings
    cases: Sequence[CaseConfig] = ()
    # The environment's targets, and one for each Agno evals file.
    targets: dict[str, TargetConfig] = field(default_factory=dict)
    # By case name: where it is written, and the judge of an Agno case that brings its own.
    places: dict[str, SourceLocation] = field(default_factory=dict)
    judges: dict[str, JudgeConfig | ConfigFault] = field(default_factory=dict)
    schedule_lines: Sequence[int] = ()

    def select(self, *, tags: Collection[str] = (), names: Collection[str] = ()) -> list[CaseConfig]:
        """The cases that have any of the tags, and are among the names. Either may be left out."""
        wanted_tags, wanted_names = tag_keys(tags), set(map(plain_name, names))
        return [
            case
            for case in self.cases
            if (not tags or not wanted_tags.isdisjoint(tag_keys(case.tags)))
            and (not names or case.name in wanted_names)
        ]

    def target_name(self, case: CaseConfig) -> str:
        return case.target or self.settings.target or ""

    def folder_of(self, case: CaseConfig) -> Path:
        """What the paths in a case are relative to."""
        return (self.places[case.name].file if case.name in self.places else self.file).parent
