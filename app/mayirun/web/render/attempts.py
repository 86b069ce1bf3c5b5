"""Which failed attempts fold under the run that made them good, and which of the model's words go with them.

Only messages up to `REACH` apart bear on each other, so each can be drawn from its neighbours alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from mayirun.messages import Call, Message, Note, Output, Result

REACH = 20  # messages
_FAILED_STATES = ("failed", "timed_out", "unreadable", "skipped")
_Failures = list[tuple[int, Call]]  # Each with its message's place in the history.


@dataclass(frozen=True)
class FoldedCall:
    """Results, effects and word of lost variables never fold: they stay where the call was."""

    call: Call
    results: list[Output]
    errors: list[Output]
    losses: list[Note]
    other_notes: list[Note]
    leaves_something: bool

    @classmethod
    def of(cls, call: Call) -> "FoldedCall":
        result = call.result or Result()
        # Warnings alone are no result, and go with the error.
        has_results = any(output.kind not in ("error", "stderr") for output in result.outputs)
        results = [output for output in result.outputs if has_results and output.kind != "error"]
        errors = [output for output in result.outputs if not has_results or output.kind == "error"]
        losses = [note for note in result.notes if note.kind in ("variables_lost", "variables_missing")]
        others = [note for note in result.notes if note not in losses]
        return cls(call, results, errors, losses, others, bool(results or losses or result.has_effects))


@dataclass(frozen=True)
class Attempt:
    """What one reply gives to a fold."""

    message: Message
    calls: list[FoldedCall]
    with_words: bool


@dataclass(frozen=True)
class Folds:
    under: dict[str, list[Attempt]] = field(default_factory=dict)  # By the id of the call that worked.
    calls: dict[str, FoldedCall] = field(default_factory=dict)  # By their own id.
    words: set[int] = field(default_factory=set)  # The messages whose words are in a fold.

    def takes_whole(self, message: Message) -> bool:
        """Whether it leaves nothing in its own place."""
        has_words = message.id not in self.words and bool(message.text or message.thinking or message.notes)
        stays = any(c.id not in self.calls or self.calls[c.id].leaves_something for c in message.calls)
        return bool(message.calls) and not (has_words or stays)


def can_fold(message: Message) -> bool:
    """Whether it may give something to a fold, or hold one."""
    return any(call.state in ("finished", *_FAILED_STATES) for call in message.calls)


def find_folds(history: Sequence[Message]) -> Folds:
    folds = Folds()
    failed: _Failures = []
    for at, message in enumerate(history):
        if message.role == "app":  # The person's own run is made good only by its retry after an install.
            _fold_calls(folds, history, at, [])
        else:
            # A new request or an answer ends the attempts.
            in_reach = [(place, call) for place, call in failed if message.calls and at - place <= REACH]
            failed = _fold_calls(folds, history, at, in_reach)
    return folds


def _fold_calls(folds: Folds, history: Sequence[Message], at: int, failed: _Failures) -> _Failures:
    """Adds the folds of the message at this place. Returns the failures that nothing has made good yet."""
    for call in history[at].calls:
        if call.state in _FAILED_STATES and not (call.is_mcp and call.approved):  # That may have acted.
            failed = [*failed, (at, call)]
        elif call.state == "finished" and (made_good := [each for each in failed if _follows(call, each[1])]):
            failed = [each for each in failed if each not in made_good]
            _add_fold(folds, call, history[made_good[0][0] : at + 1], [failure for _, failure in made_good])
    return failed


def _follows(call: Call, failure: Call) -> bool:
    """Another call of the same reply was written before the failure was known, unless it is that code again."""
    return call.message != failure.message or call.position == failure.position


def _add_fold(folds: Folds, worked: Call, messages: Sequence[Message], failures: Sequence[Call]) -> None:
    """The words before the first attempt stay, since they lead up to the run that worked just as well."""
    calls = defaultdict(list)
    for call in failures:
        folds.calls[call.id] = FoldedCall.of(call)
        calls[call.message].append(folds.calls[call.id])
    attempts = folds.under[worked.id] = []
    for message in messages:
        is_between = message is not messages[0] and (message.id in calls or message.id == worked.message)
        with_words = is_between and message.id not in folds.words
        if with_words:
            folds.words.add(message.id)
        if with_words or message.id in calls:
            attempts.append(Attempt(message, calls.get(message.id, []), with_words))
