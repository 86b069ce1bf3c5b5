"""Every legal change of a turn's state.

queued      waiting for the model's first token
streaming   the model is writing
awaiting    a card waits for the person; no thread and no connection is held
running     approved code is running
"""

from collections.abc import Mapping

from mayirun.messages import Turn, TurnState

TRANSITIONS: Mapping[TurnState, frozenset[TurnState]] = {
    "queued": frozenset({"streaming", "awaiting", "done", "stopped", "failed", "interrupted"}),
    "streaming": frozenset({"queued", "awaiting", "done", "stopped", "failed", "interrupted"}),
    "awaiting": frozenset({"queued", "running", "done", "stopped"}),
    "running": frozenset({"queued", "awaiting", "done", "stopped", "failed", "interrupted"}),
    "done": frozenset(),
    "stopped": frozenset(),
    "failed": frozenset(),
    "interrupted": frozenset(),
}


def is_active(turn: Turn | None) -> bool:
    return turn is not None and bool(TRANSITIONS[turn.state])


def is_busy(turn: Turn | None) -> bool:
    """Whether a thread is working on it."""
    return turn is not None and is_active(turn) and turn.state != "awaiting"


def can_retry(turn: Turn | None) -> bool:
    return turn is not None and not is_active(turn) and not turn.quiet and bool(turn.notice)


def check(old: TurnState, new: TurnState) -> None:
    if new != old and new not in TRANSITIONS[old]:
        raise RuntimeError(f"A turn cannot go from {old} to {new}.")
