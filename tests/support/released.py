"""The released evald, taken from git history and run as real processes, to make databases that must be upgraded."""

import contextlib
import io
import subprocess
import tarfile

from tests.support.needs import ROOT, lacking, program

RELEASED_COMMIT = "239bf3c"


def extract_release(folder):
    """Put the released `evald` package in the folder."""
    done = subprocess.run([program("git"), "archive", RELEASED_COMMIT, "evald"], cwd=ROOT, capture_output=True)
    if done.returncode:
        lacking(f"the git history has no commit {RELEASED_COMMIT}; a shallow clone needs `git fetch --unshallow`")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


@contextlib.contextmanager
def using_release(workspace, release):
    """The commands and daemons that the workspace starts in this block are the released evald's."""
    current = workspace.env
    workspace.env = current | {"PYTHONPATH": str(release)}
    try:
        yield
    finally:
        workspace.env = current
