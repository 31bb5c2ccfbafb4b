"""From an input to a transcript, with a file for each type of target."""

from collections.abc import Callable
from typing import Any

from evald.config.targets import TargetConfig
from evald.targets.agentos import AgentOSTarget
from evald.targets.base import Target, TargetContext
from evald.targets.cases_file import CasesFileTarget
from evald.targets.http import HttpTarget
from evald.targets.openai import OpenAITarget
from evald.targets.python import PythonTarget

TARGETS: dict[str, Callable[[Any, TargetContext], Target]] = {
    "http": HttpTarget,
    "agentos": AgentOSTarget,
    "openai": OpenAITarget,
    "python": PythonTarget,
    "cases": CasesFileTarget,
}


def open_target(config: TargetConfig, target_context: TargetContext) -> Target:
    """The caller closes it."""
    return TARGETS[config.type](config, target_context)
