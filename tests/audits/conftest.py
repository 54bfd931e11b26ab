import pytest

from tests.audits.support import some_audits


@pytest.fixture
def audits():
    return some_audits()
