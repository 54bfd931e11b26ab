import pytest

from tests.system.connections import Connections


@pytest.fixture(scope="module")
def connections(tmp_path_factory):
    return Connections(tmp_path_factory.mktemp("connections"))
