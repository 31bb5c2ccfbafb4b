import pytest

from tests.support.variants import open_variants


@pytest.fixture(scope="session")
def variants(shop):
    """It asks for `shop` to join that xdist group, so that one worker imports the frameworks."""
    with open_variants() as opened:
        yield opened
