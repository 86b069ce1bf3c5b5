"""Code that the person typed. Pressing Run approves it, and no model is asked."""

from mayirun.chat.code_summary import telling_line
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.errors import Refusal
from mayirun.messages import TOOL_NAMES


def run_cell(chat: OpenChat, service: ChatService, language: str, code: str, shown_policy: str) -> None:
    """`shown_policy` is the fingerprint of the policy that the cell showed.

    Where the gate wants more shown than a cell can, the code waits on a card. After a refusal nothing is stored.
    """
    if language not in TOOL_NAMES:
        raise Refusal("Choose Python or JavaScript.")
    if not code.strip():
        raise Refusal("Type some code first.")
    with chat.change():
        info = chat.repo.create()
        another_waits = chat.repo.offered() is not None
        service.offer(chat, language, code, "cell", quiet=True)
        call = chat.repo.offered()
        assert call
        if not info.title:
            chat.repo.update(title=telling_line(service.files.secrets.masker(chat.owner).mask(call.code)))
        chat.update_sidebar()
        if not another_waits and service.gate.covers_cell(info, shown_policy, call):
            service.turns.start_run(chat, call, chat.owner)
