"""What it takes to run earlier steps again: the part of each that completed."""

import ast
import re
from collections.abc import Sequence

from mayirun.errors import Refusal
from mayirun.messages import Call, Message, Output
from mayirun.prompting.code_checks import parsed

_STOPPED_AT = re.compile(r'^Traceback .*\n  File "<run \d+>", line (\d{1,9})$', re.MULTILINE)


def script(history: Sequence[Message], order: Sequence[str]) -> str:
    """Every Python step of a branch that has not been undone."""
    if not (steps := list(filter(None, map(completed, python_runs(history, order))))):
        raise Refusal("No earlier Python step succeeded, so there is nothing to run again.")
    return "\n\n".join(f"# Step {number}\n{code}" for number, code in enumerate(steps, 1))


def python_runs(history: Sequence[Message], order: Sequence[str]) -> list[Call]:
    """`order` names those that ran here, as they ran."""
    calls = [call for message in history if not is_replay(message) for call in message.calls]
    ran = [call for call in calls if call.language == "python" and call.approved]
    return sorted(ran, key=lambda call: order.index(call.id) if call.id in order else -1)


def is_replay(message: Message) -> bool:
    return any(call.form == "replay" for call in message.calls)


def completed(call: Call) -> str:
    if not call.result or call.result.undone:
        return ""
    if call.state == "finished":
        return call.code
    code = re.sub(r"\r\n?", "\n", call.code)
    cut = first_unfinished_line(tree, call.result.outputs) if (tree := parsed(code)) else 1
    return "\n".join(code.split("\n")[: cut - 1]).rstrip()


def first_unfinished_line(tree: ast.Module, outputs: tuple[Output, ...]) -> int:
    errors = "\n".join(output.text for output in outputs if output.kind == "error")
    stopped = int(next(reversed(_STOPPED_AT.findall(errors)), 1))
    cut = stopped
    # Backwards, since statements can share a line.
    for statement in reversed(tree.body):
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        if first <= cut <= (statement.end_lineno or first):
            cut = first
    return cut
