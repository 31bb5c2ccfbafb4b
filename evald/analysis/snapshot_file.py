"""Writes snapshots as a suite's file."""

import re
from collections.abc import Sequence
from textwrap import indent
from typing import Any

import yaml

from evald.analysis.snapshot import CaseSnapshot
from evald.records.runs import Run


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML quotes what YAML 1.1 would misread. Under 1.2, which evald reads, `1e3` and `0o7` are numbers too.
    needs_quotes = re.match(r"[-+.\d]", text) or not text.isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"' if needs_quotes else None)


_Dumper.add_representer(str, _text)


def _dump(value: Any, *, flow: bool | None) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=1000)


def snapshot_yaml(run: Run, settings: dict[str, Any], snapshots: Sequence[CaseSnapshot]) -> str:
    """The text of a suite's file that has these settings, and a case for each snapshot."""
    parts = [
        f"# The tool calls of run {run.id[:8]}. They are what the agent did, which may not be what it should do.\n",
        "# Drop the arguments that may vary, and add `order_matters: true` where the order counts.\n",
        _dump(settings, flow=False),
        "cases:",
    ]
    for snapshot in snapshots:
        remark = "" if snapshot.outcome.passed else "# The case that this comes from did not pass.\n"
        parts.append("\n" + indent(remark + _dump([snapshot.keys], flow=None), "  "))
    return "".join(parts)
