"""`{{trial_id}}`, for fixtures that no other trial shares."""

import os
import random
import re
import uuid
from typing import Any

from evald.config.case import CaseConfig

TRIAL_ID = re.compile(r"\{\{\s*trial_id\s*\}\}")


# Seeded by the system, once. Asking it for each id would hand the GIL to the database's thread twice in every trial.
_ids = random.Random()
# The Python API may be used in forked processes, which must not all draw the same ids.
os.register_at_fork(after_in_child=_ids.seed)


def new_session_id() -> str:
    """A random UUID, for one attempt."""
    return str(uuid.UUID(int=_ids.getrandbits(128), version=4))


def new_trial_id() -> str:
    """A random id of letters and digits, which is safe in a regex, a URL and a table's name."""
    return f"t{_ids.getrandbits(64):016x}"


def fill_trial_id(value: Any, trial_id: str) -> Any:
    """The value with `{{trial_id}}` filled in, at any depth."""
    if isinstance(value, str):
        return TRIAL_ID.sub(trial_id, value)
    if isinstance(value, dict):
        return {fill_trial_id(key, trial_id): fill_trial_id(item, trial_id) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fill_trial_id(item, trial_id) for item in value]
    return value


def case_for_trial(case: CaseConfig, trial_id: str) -> CaseConfig:
    """The case with `{{trial_id}}` filled in."""
    if "trial_id" not in case.definition:
        return case
    keys = fill_trial_id(case.model_dump(exclude_defaults=True), trial_id)
    return case.model_validate(keys | {"name": case.name})
