import pytest

from tests.support.people import Owner


@pytest.fixture
def owner(server):
    return Owner(server)


@pytest.fixture
def ada(owner):
    return owner.guest("Ada")
