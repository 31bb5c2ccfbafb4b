"""`--json-output`."""

import json
from typing import TextIO

from evald.report.batch import RunBatch


def write_json(batch: RunBatch, file: TextIO) -> None:
    """Write the summary, the cases and the runs. Each case has a line, so that a large run is never held whole."""
    file.write(f'{{"summary": {json.dumps(batch.summary.to_json())},\n"cases": [')
    separator = ""
    for case in batch.cases():
        file.write(f"{separator}\n{json.dumps(case.to_json())}")
        separator = ","
    runs = [run.report().to_json() for run in batch.runs]
    file.write(f'\n],\n"runs": {json.dumps(runs)}}}\n')
