import pytest

from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Limits
from tests.execution.harness import Chat


@pytest.fixture
def new_chat(tmp_path):
    """Makes a chat with an executor of its own."""
    made = []

    def make(sandbox="auto", python=None, **limits):
        made.append(LocalExecutor(Limits(**limits), sandbox=sandbox, python=python))
        return Chat(made[-1], tmp_path)

    yield make
    for executor in made:
        executor.close()


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """One chat for a module, so that its tests share a worker and its imports."""
    executor = LocalExecutor(Limits())
    yield Chat(executor, tmp_path_factory.mktemp("data"))
    executor.close()
