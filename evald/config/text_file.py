"""Reads a file that a user wrote."""

from pathlib import Path

from evald.config.faults import ConfigError, ConfigFault

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 50


def read_text(file: Path) -> str:
    """The text of a UTF-8 file. Raises ConfigError if it is unreadable, too large or in another encoding."""

    def refusal(line: int, message: str, suggestion: str) -> ConfigError:
        return ConfigError([ConfigFault(file, line, message, suggestion)])

    advice = 'Save it as UTF-8: in Excel, "CSV UTF-8".' if file.suffix.lower() == ".csv" else "Save it as UTF-8."
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise refusal(1, f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB", "Split it.")
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise refusal(1, f"the file can't be read: {error.strerror}", "Check its path and permissions.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refusal(line, "the file isn't UTF-8 text", advice) from None
    if "\0" in text:
        raise refusal(text.count("\n", 0, text.index("\0")) + 1, "the file isn't UTF-8 text", advice)
    return text
