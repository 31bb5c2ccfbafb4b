"""A suite's `defaults`: keys that each of its cases gets, before the case is validated."""

from collections.abc import Iterable, Iterator
from typing import Any

from evald.config.case import CaseConfig
from evald.config.case_references import STEP_KEYS, mappings_under
from evald.config.faults import ConfigFault
from evald.config.merging import CASE_MERGES, merged
from evald.config.suite import THE_SUITE
from evald.config.validation import SourceFile
from evald.config.yaml_file import line_of, with_items, with_keys

OWN_KEYS = ("name", "input", "turns")
# A case of an evals file brings its own agent, its own options for the run, and its own hooks.
NOT_FOR_CASES_IN_CODE = ("target", "context", "setup", "teardown", "simulated_user")
# Two ways to say one thing, so a case's own overrides both.
STRICTNESS_KEYS = ("exact_match", "allow_additional_tool_calls")
JUDGE_KEYS = ("judge_mode", "judge_threshold")
# Stands in for the checks that are still to come, so that their absence isn't a fault.
ANY_CHECK = {"max_seconds": 1}


def _only_tunes(output: Any) -> bool:
    """Whether an `output` says how its rules are applied, and has none."""
    return isinstance(output, dict) and list(output) == ["ignore_case"]


def _as_a_case(defaults: dict[str, Any]) -> dict[str, Any]:
    """The defaults with what they leave to each case filled in, so that they can be validated as one."""
    rest: dict[str, Any] = {"name": "any", "input": "any", "turns": []}
    rest |= {key: value for key, value in ANY_CHECK.items() if defaults.get(key) is None}
    if _only_tunes(defaults.get("output")):
        rest["output"] = with_keys(defaults["output"], {"equals": "any"})
    return with_keys(defaults, rest)


def _has_paths(keys: dict[str, Any], among: Iterable[str] = STEP_KEYS) -> bool:
    """Whether there is a command or a function, which is found from some folder."""
    return any("url" not in step for key in among for _, step in mappings_under(keys, key))


def has_own_paths(case: dict[str, Any]) -> bool:
    """Whether a case or one of its turns names a command or a function."""
    return _has_paths(case) or any(_has_paths(turn) for _, turn in mappings_under(case, "turns"))


class CaseDefaults:
    """The defaults of one suite. They are validated once, so that a fault in them isn't reported for each case."""

    def __init__(self, source: SourceFile, line: int, data: Any) -> None:
        """`data` is the value of `defaults`, which is at that line of the source."""
        self._source = source
        self._line = line
        # As they are written, whether or not they are valid.
        self.written: dict[str, Any] = data if isinstance(data, dict) else {}
        self._keys: dict[str, Any] = self.written if self._is_valid(data) else ANY_CHECK

    def _is_valid(self, data: Any) -> bool:
        if data is None:
            return True
        faults_before = len(self._source.faults)
        if isinstance(data, dict):
            for key in OWN_KEYS:
                if key in data:
                    self._source.add(self._line_of(key), f"`{key}` can't have a default", "Give each case its own.")
            data = _as_a_case(data)
        self._source.validate(CaseConfig, data, subject="`defaults`", line=self._line, neighbour=THE_SUITE)
        return len(self._source.faults) == faults_before

    def _line_of(self, key: str) -> int:
        return line_of(self.written, (key,), self._line)

    def applied_to(self, case: dict[str, Any]) -> dict[str, Any]:
        """The keys of a case, with the defaults among them."""
        return self._apply(self._keys, case) if self._keys else case

    def applied_to_case_in_code(self, case: dict[str, Any]) -> dict[str, Any]:
        """The same for a case of an evals file, which has a value even for each key that its author left out."""
        if not self._keys:
            return case
        fields = CaseConfig.config_keys()
        left_out = [key for key in fields if key in case and case[key] in (fields[key].default, [])]
        defaults = {key: value for key, value in self._keys.items() if key not in NOT_FOR_CASES_IN_CODE}
        return self._apply(defaults, {key: value for key, value in case.items() if key not in left_out})

    def warnings_for_cases_in_code(self, file_name: str) -> Iterator[ConfigFault]:
        """A warning for each default that the cases of that evals file don't get."""
        for key in NOT_FOR_CASES_IN_CODE:
            if key in self._keys:
                message = f"the default `{key}` doesn't apply to the cases of {file_name}, which are written in Python"
                suggestion = "Set it on those cases, or give that file a suite of its own."
                yield ConfigFault(self._source.file, self._line_of(key), message, suggestion)

    def gives_paths_to(self, case: dict[str, Any]) -> bool:
        """Whether the case gets a command or a function from them."""
        inherited = [key for key in STEP_KEYS if key in self._keys and (key == "checks" or key not in case)]
        return _has_paths(self._keys, inherited)

    def _apply(self, defaults: dict[str, Any], case: dict[str, Any]) -> dict[str, Any]:
        if any(key in case for key in STRICTNESS_KEYS):
            defaults = {key: value for key, value in defaults.items() if key not in STRICTNESS_KEYS}
        keys = merged(defaults, case, CASE_MERGES.get)
        if _only_tunes(keys.get("output")) and not case.get("output"):
            del keys["output"]
        if isinstance(turns := case.get("turns"), list):
            keys["turns"] = with_items(turns, [self._tuned(turn) for turn in turns])
        return keys

    def _tuned(self, turn: Any) -> Any:
        """A turn gets no default check, as the case's own see every turn. It does get the keys that tune a check."""
        if not isinstance(turn, dict):
            return turn
        defaults = {}
        if turn.get("criteria") or turn.get("expected_output"):
            defaults = {key: self._keys[key] for key in JUDGE_KEYS if key in self._keys}
        output = self._keys.get("output") or {}
        if turn.get("output") and "ignore_case" in output:
            defaults["output"] = {"ignore_case": output["ignore_case"]}
        return merged(defaults, turn, CASE_MERGES.get)
