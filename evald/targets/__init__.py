"""Targets turn an input into a transcript. Each type is one class in one file, found through TARGETS."""

from evald.registry import Registry
from evald.targets.base import Target

TARGETS = Registry(
    "evald.targets",
    Target,
    {
        "http": "evald.targets.http:HttpTarget",
        "agentos": "evald.targets.agentos:AgentOSTarget",
        "openai": "evald.targets.openai:OpenAITarget",
        "python": "evald.targets.python:PythonTarget",
    },
)
