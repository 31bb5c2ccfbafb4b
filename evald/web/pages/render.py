"""Fills a template. Everything put into one is escaped, and cleaned of secrets and control characters."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evald import __version__
from evald.clock import iso, utc_now
from evald.records.changes import Change
from evald.redact import printable
from evald.web import formatting
from evald.web.links import Links

FOLDER = Path(__file__).parents[1]
# Inline, so that the sign-in page needs no second route that is open to all.
STYLE = (FOLDER / "static/style.css").read_text(encoding="utf-8")
STYLE_HASH = "sha256-" + base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
GLYPHS = {
    "pass": "✓",
    "fail": "✕",
    "error": "!",
    "flaky": "~",
    "skipped": "–",
    "cancelled": "–",
    "queued": "…",
    "running": "…",
}


def _shown(value: object) -> object:
    if value is None:
        return ""
    # Markup is a subclass of str, and is evald's own.
    return printable(value) if type(value) is str else value


@cache
def _templates(root: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (
        formatting.amount,
        formatting.as_json,
        formatting.clipped,
        formatting.counted,
        formatting.duration,
        formatting.percent,
        formatting.run_status,
        Change.in_words,
        iso,
    )
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters["distance"] = lambda moment: formatting.distance(moment, now=utc_now())
    environment.globals |= {"links": Links(root), "glyphs": GLYPHS, "style": Markup(STYLE), "version": __version__}
    return environment


def render(request: Request, template: str, status_code: int = 200, /, **context: Any) -> HTMLResponse:
    """The reply that is this template, filled with the context."""
    service = request.app.state.service
    page = _templates(service.root).get_template(f"{template}.html")
    return HTMLResponse(page.render(context, has_token=bool(service.settings.api_token)), status_code)
