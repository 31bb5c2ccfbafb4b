"""Structured logs on standard error, for evald and its libraries alike."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from evald.redact import printable, sanitize_value


def _scrub(_: Any, __: str, event: EventDict) -> EventDict:
    def safe(value: Any) -> Any:
        if isinstance(value, dict | list | tuple):
            return sanitize_value(value)
        return value if isinstance(value, int | float) else printable(str(value))

    return {key: safe(value) for key, value in event.items() if value is not None}


def configure_logs(log_format: str | None, level: str) -> None:
    renderer: Processor = structlog.processors.JSONRenderer()
    if (log_format or ("console" if sys.stderr.isatty() else "json")) == "console":
        plain_traceback = structlog.dev.plain_traceback
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=plain_traceback, sort_keys=False
        )
    steps: list[Processor] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        _scrub,
        renderer,
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=steps))
    # Libraries are heard only when something is wrong: below that they log whole URLs and every timer.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("evald").setLevel(level.upper())
    logging.captureWarnings(True)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
