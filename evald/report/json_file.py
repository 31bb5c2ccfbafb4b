"""`--json-output`."""

import json
from typing import TextIO

from evald.report.batch import RunBatch


def write_json(batch: RunBatch, file: TextIO) -> None:
    """A case to a line, so that a large run is never held whole."""
    file.write(f'{{"summary": {json.dumps(batch.summary)},\n"cases": [')
    for index, case in enumerate(batch.cases()):
        file.write(f"{',' if index else ''}\n{json.dumps(case)}")
    file.write(f'\n],\n"runs": {json.dumps([run.to_json() for run in batch.runs])}}}\n')
