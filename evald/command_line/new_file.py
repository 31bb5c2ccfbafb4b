"""Writes a file without ever replacing one."""

from pathlib import Path

from evald.errors import EvaldError


def write_new(path: Path, content: bytes) -> None:
    """Create a file and its folders. Raises EvaldError if the file exists or can't be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise EvaldError(f"Can't write {error.filename or path}: {error.strerror}.") from None
