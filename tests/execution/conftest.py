import pytest

from mayirun.execution.jobs import Limits
from tests.execution.harness import Chat
from tests.support.executors import new_executor


@pytest.fixture
def new_chat(tmp_path):
    """Makes a chat with an executor of its own."""
    made = []

    def make(sandbox="auto", python=None, **limits):
        made.append(new_executor(Limits(**limits), sandbox=sandbox, python=python))
        return Chat(made[-1], tmp_path)

    yield make
    for executor in made:
        executor.close()


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """One chat for a module, so that its tests share a worker and its imports."""
    executor = new_executor(Limits())
    yield Chat(executor, tmp_path_factory.mktemp("data"))
    executor.close()
