"""`{{trial_id}}`, for fixtures that no other trial shares."""

import random
import re
import uuid
from typing import Any

from evald.config.case import CaseConfig

TRIAL_ID = re.compile(r"\{\{\s*trial_id\s*\}\}")


# Seeded by the system, once. Asking it for each id would hand the GIL to the database's thread twice in every trial.
_ids = random.Random()


def new_session_id() -> str:
    return str(uuid.UUID(int=_ids.getrandbits(128), version=4))


def new_trial_id() -> str:
    # Letters and digits with a letter first, so that it is safe in a regex, a URL and a table's name.
    return f"t{_ids.getrandbits(64):016x}"


def fill_trial_id(value: Any, trial_id: str) -> Any:
    if isinstance(value, str):
        return TRIAL_ID.sub(trial_id, value)
    if isinstance(value, dict):
        return {fill_trial_id(key, trial_id): fill_trial_id(item, trial_id) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fill_trial_id(item, trial_id) for item in value]
    return value


def case_for_trial(case: CaseConfig, trial_id: str) -> CaseConfig:
    if "trial_id" not in case.definition:
        return case
    return case.model_validate(fill_trial_id(case.model_dump(exclude_defaults=True), trial_id) | {"name": case.name})
