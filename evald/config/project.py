"""Everything that evald.yaml and its suites say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from evald.channels.base import Channel
from evald.config.case import AgnoCase, CaseConfig
from evald.config.faults import ConfigError, ConfigFault, Location
from evald.config.hooks import Hook
from evald.config.suite import Suite
from evald.config.targets import DEFAULT_JUDGE_MODEL, JudgeConfig
from evald.config.variables import UnresolvedValue
from evald.errors import EvaldError
from evald.fields import ConfigModel, Number, Pause, Texts
from evald.redact import preview
from evald.suggestions import did_you_mean

# The environment of an Agno evals file that names none.
LOCAL_ENVIRONMENT = "local"
DEFAULT_SUITES = "suites/*.yaml"


class ProjectSettings(ConfigModel):
    version: Literal[1, "1"] = 1
    suites: Texts = (DEFAULT_SUITES,)
    retention_days: Annotated[float, Field(gt=0, le=36500), Number] | None = None


class Environment(ConfigModel):
    ready_url: str | None = None
    ready_wait_seconds: Pause = 0
    setup: Hook | None = None
    teardown: Hook | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Project:
    # What the paths in evald.yaml are relative to.
    folder: Path
    settings: ProjectSettings = field(default_factory=ProjectSettings)
    environments: dict[str, Environment] = field(default_factory=dict)
    judge: JudgeConfig | None = None
    channels: Sequence[Channel] = ()
    suites: dict[str, Suite] = field(default_factory=dict)
    unresolved: Sequence[UnresolvedValue] = ()
    # Every file that was read.
    files: Sequence[Path] = ()

    def suite(self, name: str) -> Suite:
        if name not in self.suites:
            raise EvaldError(f"There is no suite named {preview(name)}. {did_you_mean(name, self.suites)}")
        return self.suites[name]

    def environment_of(self, suite: Suite) -> Environment:
        return self.environments.get(suite.environment) or Environment()

    def judge_for(self, suite: Suite, case: CaseConfig) -> JudgeConfig | None:
        if not case.needs_judge:
            return None
        if isinstance(own := suite.judges.get(case.name), JudgeConfig):
            return own
        return self.judge or (JudgeConfig(model=DEFAULT_JUDGE_MODEL) if isinstance(case, AgnoCase) else None)

    def require(self, *parts: Location) -> None:
        """Raise if one of these parts of evald.yaml has an unset variable or a malformed URL."""
        faults = [item.fault for item in self.unresolved if any(item.location[: len(part)] == part for part in parts)]
        if faults:
            raise ConfigError(faults)

    def require_to_run(self, suite: Suite, cases: Iterable[CaseConfig]) -> None:
        here = ("environments", suite.environment)
        parts: set[Location] = {(*here, key) for key in Environment.model_fields}
        faults = []
        for case in cases:
            parts.add((*here, "targets", suite.target_name(case)))
            if isinstance(own := suite.judges.get(case.name), ConfigFault):
                faults.append(own)
            elif case.needs_judge and own is None:
                parts.add(("judge",))
        if faults:
            raise ConfigError(faults)
        self.require(*parts)
