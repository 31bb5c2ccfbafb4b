"""The targets and judges of one run, opened when first needed and closed together."""

import asyncio
from dataclasses import dataclass
from typing import Self

from evald.checks.judge import Judge
from evald.concurrency import uninterrupted
from evald.config.case import CaseConfig
from evald.config.project import Project
from evald.config.suite import Suite
from evald.config.targets import JudgeConfig, TargetConfig
from evald.targets import open_target
from evald.targets.base import Target, TargetContext
from evald.transport.http import HttpClient
from evald.transport.limits import Limits


@dataclass(frozen=True, slots=True)
class OpenTarget:
    config: TargetConfig
    target: Target
    limits: Limits


class RunResources:
    def __init__(self, project: Project, suite: Suite, http: HttpClient) -> None:
        self.project, self.suite, self.http = project, suite, http
        self._targets: dict[str, OpenTarget] = {}
        self._judges: dict[JudgeConfig, Judge] = {}

    def target_for(self, case: CaseConfig) -> OpenTarget:
        name = self.suite.target_name(case)
        if name not in self._targets:
            config = self.suite.targets[name]
            target_context = TargetContext(
                http=self.http, config_folder=self.project.folder, suite_folder=self.suite.file.parent
            )
            limits = Limits(concurrency=config.concurrency, requests_per_minute=config.requests_per_minute)
            self._targets[name] = OpenTarget(config, open_target(config, target_context), limits)
        return self._targets[name]

    def judge_for(self, case: CaseConfig) -> Judge | None:
        if (config := self.project.judge_for(self.suite, case)) is None:
            return None
        if config not in self._judges:
            self._judges[config] = Judge(config, backoff_seconds=self.suite.settings.retry.backoff_seconds)
        return self._judges[config]

    async def _close(self) -> None:
        closing = [each.target.close() for each in self._targets.values()]
        await asyncio.gather(*closing, *(judge.close() for judge in self._judges.values()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await uninterrupted(self._close())
