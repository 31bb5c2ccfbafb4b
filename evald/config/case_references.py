"""Checks what a case's keys refer to outside the case: a target, the judge, a URL."""

from collections.abc import Collection, Iterator
from typing import Any

from evald.checks import CHECKS
from evald.config.faults import Location
from evald.config.validation import SourceFile
from evald.config.variables import url_problem
from evald.config.yaml_file import line_of
from evald.redact import preview
from evald.suggestions import did_you_mean, list_choices

# The keys that hold a command, a function or a URL.
STEP_KEYS = ("setup", "teardown", "checks")


def mappings_under(keys: dict[str, Any], key: str) -> Iterator[tuple[Location, dict[str, Any]]]:
    """The mapping that a key holds, or each of those in its list, with its location. They may not be valid."""
    value = keys.get(key)
    if isinstance(value, dict):
        yield (key,), value
    elif isinstance(value, list):
        yield from (((key, index), item) for index, item in enumerate(value) if isinstance(item, dict))


class CaseReferences:
    """What the cases of one suite may refer to. It reads keys as they are written, so that all faults show at once."""

    def __init__(self, targets: Collection[str] | None, *, has_judge: bool) -> None:
        """`targets` is None if the environment is at fault, and nothing can be said of its targets."""
        self._targets = targets
        judged = [check.judged_key for check in CHECKS.values() if check.judged_key]
        self._keys_without_judge = [] if has_judge else [*judged, "simulated_user"]

    def check_target(self, name: Any, source: SourceFile, line: int) -> None:
        """Note a fault if there is no such target."""
        if self._targets is not None and getattr(name, "spelling", str(name)) not in self._targets:
            source.add(line, f"unknown target {preview(name)}", did_you_mean(str(name), self._targets))

    def note_missing_target(self, source: SourceFile) -> None:
        """Note that the suite leaves some of its cases without a target."""
        if self._targets is not None:
            source.add(1, "the suite names no `target`", list_choices(self._targets))

    def check(self, keys: dict[str, Any], source: SourceFile, line: int) -> None:
        """Note the faults of a case, or of a suite's `defaults`."""
        if keys.get("target") is not None:
            self.check_target(keys["target"], source, line_of(keys, ("target",), line))
        self._check_judge_and_urls(keys, source, line)
        for _, turn in mappings_under(keys, "turns"):
            self._check_judge_and_urls(turn, source, line)

    def _check_judge_and_urls(self, keys: dict[str, Any], source: SourceFile, line: int) -> None:
        for key in self._keys_without_judge:
            if keys.get(key):
                instead = "write out the `turns`" if key == "simulated_user" else "use `output` checks"
                suggestion = f"Add `judge: {{model: ...}}` to evald.yaml, or {instead}, which need no model."
                source.add(line_of(keys, (key,), line), f"`{key}` needs a judge, and none is set", suggestion)
        for key in STEP_KEYS:
            if key not in keys:
                continue
            for location, step in mappings_under(keys, key):
                if "url" in step and (problem := url_problem(step["url"])):
                    message = f"the URL in `{key}` {problem}"
                    source.add(line_of(keys, location, line), message, "Write https://host/path.")
