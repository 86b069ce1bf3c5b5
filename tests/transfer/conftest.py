import pytest

from tests.chat.conftest import chat, open_chat
from tests.support.model import fence

__all__ = ["chat", "open_chat"]


@pytest.fixture
def run(chat, model):
    """The model proposes some code, and the person approves it."""

    def run(code, label="python"):
        model.say(fence(code, label), "Done.")
        chat.send()
        return chat.approve()

    return run
