"""Keeping from the person the calls that cannot be read, repeat the last one, or pass the step limit."""

from collections.abc import Sequence

from mayirun.chat.reply import Proposal
from mayirun.chat.room import Room
from mayirun.messages import Call, Result
from mayirun.settings import Settings

REPEATED = "Not run: this is the same code as last time."


def screen(
    room: Room, calls: Sequence[tuple[Call, Proposal]], earlier: Sequence[Call], settings: Settings
) -> str:
    """Settles such calls. Returns why control goes back to the person, or nothing if the turn goes on."""
    if len({call.message for call in earlier}) >= settings.max_steps:
        return f"The model used its {settings.max_steps} steps for this turn (max_steps)."
    previous = [call for call in earlier if call.message == earlier[-1].message]
    # Code may well be sent again after other code has run, or if it never ran.
    seen = {
        (call.language, call.code.strip()) for call in previous[-1:] if call.policy or call.state == "skipped"
    }
    told_before = any(call.result and REPEATED in call.result.notes for call in earlier)
    repeats = 0
    for call, proposal in calls:
        if proposal.problem:
            room.settle(call, "unreadable", Result(notes=(proposal.problem,)))
        elif (call.language, call.code.strip()) in seen:
            room.settle(call, "skipped", Result(notes=(REPEATED,)))
            repeats += 1
        else:
            seen = set()
    if told_before and repeats == len(calls):
        return "The model keeps sending the same code, so it is your turn."
    return ""
