from tests.execution.conftest import chat, new_chat

__all__ = ["chat", "new_chat"]
