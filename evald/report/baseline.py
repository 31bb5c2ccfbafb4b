"""`--baseline`: an earlier `--json-output`, whose failures can't fail this run."""

import json
from pathlib import Path

from evald.errors import EvaldError


def known_failures(file: Path) -> set[tuple[str | None, str]]:
    """The suite and name of each case that didn't pass. Agno's own report has no suites, so there it is None."""
    try:
        cases = json.loads(file.read_bytes())["cases"]
        return {(case.get("suite"), case["name"]) for case in cases if not case["passed"]}
    except OSError as error:
        raise EvaldError(f"The baseline {file} can't be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise EvaldError(f"The baseline {file} isn't a report that `evald run --json-output` wrote.") from None
