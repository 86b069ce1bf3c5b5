"""Settling, before the person is asked, calls that are plainly faulty, repeated or too many."""

from collections.abc import Sequence

from mayirun.chat.open_chat import OpenChat
from mayirun.messages import Call, Note, Result
from mayirun.prompting import code_checks
from mayirun.settings import Settings

REPEATED = Note("Not run: this is the same code as last time.", "repeated")
SENT_BACK = Note("Not run: it was sent back to the model.", "sent_back")


def check_calls(chat: OpenChat, calls: Sequence[Call], earlier: Sequence[Call], settings: Settings) -> str:
    """Settles such calls. Returns why control goes back to the person, or nothing if the turn goes on."""
    if len({call.message for call in earlier}) >= settings.max_steps:
        return f"The model used its {settings.max_steps} steps for this turn (max_steps)."
    previous = [call for call in earlier if call.message == earlier[-1].message]
    # Code may well be sent again after other code has run, or if it never ran.
    seen = {
        (call.tool, call.code.strip())
        for call in previous[-1:]
        if call.approved or (call.state == "skipped" and not _was_sent_back(call))
    }
    told_before = any(call.result and call.result.has_note("repeated") for call in earlier)
    # Only once in a turn, so that a model which insists is heard. Another Python may have another syntax.
    may_send_back = len(calls) == 1 and not settings.python and not any(map(_was_sent_back, earlier))
    repeats = 0
    for call in (call for call in calls if call.state == "waiting"):
        if (call.tool, call.code.strip()) in seen:
            chat.repo.save_result(call, "skipped", Result(notes=(REPEATED,)))
            repeats += 1
        elif may_send_back and (fault := _fault(chat, call)):
            chat.repo.save_result(call, "skipped", Result(notes=(SENT_BACK, Note(f"Hint: {fault}", "hint"))))
        else:
            seen = set()
    if told_before and repeats == len(calls):
        return "The model keeps sending the same code, so it is your turn."
    return ""


def _was_sent_back(call: Call) -> bool:
    return bool(call.result and call.result.has_note("sent_back"))


def _fault(chat: OpenChat, call: Call) -> str:
    if call.language != "python" or not call.complete or call.form == "recipe":
        return ""
    files = [message.file for message in chat.history() if message.file]
    return code_checks.find(call.code, [table for file in files for table in file.tables])
