import pytest

from tests.support.released import extract_release


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A folder that holds the released `evald` package."""
    return extract_release(tmp_path_factory.mktemp("release"))
