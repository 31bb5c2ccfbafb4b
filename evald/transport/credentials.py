"""Where keys are kept, and which names hold one."""

import os
import re
from pathlib import Path

from evald import redact
from evald.errors import Unavailable

SENSITIVE_NAME = re.compile(
    r"""(?: (?:^|[-_]) (?:key|auth|authorization|cookie|credentials?|sig|signature)
          | [-_] (?:pass|pat|key_base)
          | (?:api|access|secret|private)key | token | secret | password | passwd | passphrase  # as in PGPASSWORD
        ) (?:[-_]?[0-9]+)? $""",
    re.IGNORECASE | re.VERBOSE,
)
DOCKER_SECRETS = Path("/run/secrets")
MAX_KEY_BYTES = 2**16


def register_credential(text: str) -> None:
    """Mask the value of a header or a variable that holds a secret, unless it is a template."""
    if "{{" not in text:
        # A server may echo `Bearer x` without its first word.
        redact.register([text.strip(), *text.split()[-1:]])


def find_secret_file(name: str) -> Path | None:
    """The file that NAME_FILE names, else the systemd credential of that name, else the Docker secret."""
    if named := os.environ.get(f"{name}_FILE"):
        return Path(named)
    folders = [DOCKER_SECRETS]
    if systemd_credentials := os.environ.get("CREDENTIALS_DIRECTORY"):
        folders.insert(0, Path(systemd_credentials))
    for folder in folders:
        for file in (folder / name, folder / name.lower()):
            if os.path.isfile(file):  # noqa: PTH113 - never raises
                return file
    return None


def default_key(name: str) -> str | None:
    """The key in that variable, or else in its secret file, which is read anew each time. Raises Unavailable."""
    if key := os.environ.get(name, "").strip():
        return key
    file = find_secret_file(name)
    if file is None:
        return None
    try:
        with file.open("rb") as opened:
            return opened.read(MAX_KEY_BYTES).decode("utf-8-sig").strip() or None
    except (OSError, UnicodeDecodeError) as error:
        problem = getattr(error, "strerror", "it isn't UTF-8 text")
        raise Unavailable(f"the file of {name}, {redact.preview(str(file), 200)}, can't be read: {problem}") from None
