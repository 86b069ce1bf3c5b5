import pytest

from mayirun.runtimes.jobs import Limits
from mayirun.runtimes.pool import Runtimes
from tests.runtimes.harness import Chat


@pytest.fixture
def new_chat(tmp_path):
    """Makes a chat with runtimes of its own."""
    made = []

    def make(sandbox="auto", python=None, **limits):
        made.append(Runtimes(Limits(**limits), sandbox=sandbox, python=python))
        return Chat(made[-1], tmp_path)

    yield make
    for runtimes in made:
        runtimes.close()


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """One chat for a module, so that its tests share a worker and its imports."""
    runtimes = Runtimes(Limits())
    yield Chat(runtimes, tmp_path_factory.mktemp("data"))
    runtimes.close()
