"""Reads the arguments that choose and instruct the judge."""

from collections.abc import Sequence
from typing import Any

from evald import redact
from evald.config.variables import register_url_secrets
from evald.evals.errors import BadArgument, WrongType
from evald.judge.config import DEFAULT_JUDGE_MODEL, JudgeConfig
from evald.subprocesses.child.frameworks.agno_models import describe_model
from evald.subprocesses.child.plain import is_a

Guidelines = str | Sequence[str] | None
PROMPT_FIELDS = ("description", "instructions", "additional_context", "system_message")


def judge_config(model: Any, evaluator_agent: Any = None) -> JudgeConfig:
    """The judge's settings. `model` is an Agno model, a model's name, a JudgeConfig, or None for the default."""
    if evaluator_agent is not None:
        if not is_a(evaluator_agent, "agno", "Agent", "Team"):
            raise WrongType(f"`evaluator_agent` should be an Agno Agent, not a {type(evaluator_agent).__name__}.")
        for field in ("tools", "knowledge", "members"):
            if getattr(evaluator_agent, field, None):
                raise BadArgument(f"`evaluator_agent` has {field}, which evald's judge can't use. Remove them.")
        model = evaluator_agent.model or model
    try:
        config = model
        if not isinstance(config, JudgeConfig):
            config = JudgeConfig.model_validate(describe_model(model or DEFAULT_JUDGE_MODEL))
    except ValueError as error:
        raise BadArgument(str(error)) from None
    redact.register([config.api_key])
    register_url_secrets(config.url or "")
    return config


def guidelines_of(evaluator_agent: Any, **given: Guidelines) -> str | None:
    """The judge's instructions besides its task. An evaluator agent lends it its prompt."""
    prompt = {f"evaluator_agent.{field}": getattr(evaluator_agent, field, None) for field in PROMPT_FIELDS}
    lines: list[str] = []
    for argument, value in (prompt | given).items():
        texts = value if isinstance(value, list | tuple) else [value or ""]
        if not all(isinstance(text, str) for text in texts):
            raise WrongType(f"`{argument}` should be a text or a list of texts.")
        lines += [str(text) for text in texts if text]
    return "\n".join(lines) or None
