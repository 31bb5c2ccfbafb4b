"""What the evals share: where a result is stored, saved and shown."""

import json
import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evald.errors import EvaldError
from evald.evals.errors import BadArgument
from evald.evals.graded import GradedCase
from evald.redact import sanitize_value
from evald.report.text import new_console, plain


def check_db(db: Any) -> None:
    """Raise if the database can't be used, so that this is found before any agent or judge is called."""
    if db is not None:
        from evald.evals.storing import open_db

        open_db(db).close()


def run_id_of(db: Any, graded: Sequence[GradedCase], *, name: str, made_by: str) -> str:
    """Store the run if there is a database, and return its id. Only then is SQLAlchemy loaded."""
    if db is None:
        return str(uuid.uuid4())
    from evald.evals.storing import store

    return store(db, graded, name=name, made_by=made_by)


def write_json(path: Path, value: Any) -> None:
    """Write a results file, without secrets."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(sanitize_value(value), indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise EvaldError(f"Can't write {path}: {error.strerror}.") from None


def print_rows(console: Console | None, title: str, rows: dict[str, object]) -> None:
    """Print labels and values as a table. A row with nothing in it is left out."""
    table = Table(title=Text(title, "bold"), title_justify="left", show_header=False, min_width=len(title))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows.items():
        shown = ", ".join(value) if isinstance(value, list) else value
        if shown is not None and shown != "":
            table.add_row(label, shown if isinstance(shown, Text) else plain(shown))
    (console or new_console()).print(table)


@dataclass(kw_only=True)
class Eval:
    """The arguments that every eval takes, which say where its result goes."""

    name: str | None = None
    # A URL, or an Agno database on SQLite or PostgreSQL.
    db: Any = field(default=None, repr=False)
    print_results: bool = False
    show_spinner: bool = True
    # May hold {name} and {run_id}.
    file_path_to_save_results: str | Path | None = None
    # Prints the results. It leaves logging alone.
    debug_mode: bool = False
    # evald sends no telemetry, whatever this says.
    telemetry: bool = False

    def _results_file(self, run_id: str) -> Path | None:
        if self.file_path_to_save_results is None:
            return None
        try:
            return Path(str(self.file_path_to_save_results).format(name=self.name, run_id=run_id))
        except (LookupError, ValueError, AttributeError):
            raise BadArgument("`file_path_to_save_results` may hold only {name} and {run_id} in braces.") from None

    def _check_destinations(self) -> None:
        self._results_file("")
        check_db(self.db)

    def _spinner(self) -> AbstractContextManager[object]:
        console = new_console()
        return console.status("Evaluating") if self.show_spinner and console.is_terminal else nullcontext()

    def _store(self, graded: Sequence[GradedCase], name: str) -> str:
        return run_id_of(self.db, graded, name=name, made_by=type(self).__name__)

    def _save(self, result: Any) -> None:
        if path := self._results_file(result.run_id):
            write_json(path, asdict(result))

    def _prints_results(self, asked: bool) -> bool:
        return asked or self.print_results or self.debug_mode
