import pytest

from tests.node.support import StandInHost


@pytest.fixture
def host(tmp_path):
    return StandInHost(tmp_path)
