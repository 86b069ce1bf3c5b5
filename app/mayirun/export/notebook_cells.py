"""Which part of a run a notebook repeats.

A notebook has no sandbox, so it repeats only what completed. The statement at which a run failed may be the very one
that the sandbox refused, and one that timed out might never end.
"""

import ast
import re
from dataclasses import dataclass
from typing import get_args

from mayirun.chat.gate import MAX_CODE
from mayirun.chat.mcp_calls import GET_TOOL
from mayirun.chat.replay import first_unfinished_line
from mayirun.messages import Call, Result, RunState

# mayirun passes over these, where IPython would install a package or load an extension.
_IGNORED = re.compile(r"^([ \t]*)((?:%|!?[ \t]*(?:python3? -m )?pip3? +install ).*)$", re.MULTILINE)
_SHELL = re.compile(r"^([ \t]*)!.*$", re.MULTILINE)


@dataclass(frozen=True)
class Cell:
    source: str = ""  # Empty if nothing is repeated.
    remark: str = ""
    whole: bool = False
    reads: frozenset[str] = frozenset()
    assigns: frozenset[str] = frozenset()


def cell_for(call: Call) -> Cell:
    outputs = (call.result or Result()).outputs
    if call.state not in get_args(RunState) or (call.result and call.result.undone):
        return Cell()
    if call.form == "replay":
        return Cell(remark="It is not run again: the cells above have made its variables.")
    if call.language != "python":
        return Cell(
            remark=f"{'An MCP call' if call.is_mcp else 'JavaScript'} is not run again in this notebook."
        )
    if GET_TOOL in call.code:
        return Cell(remark="It is not run again, since it calls an MCP tool. Its variables are missing here.")
    typed = [output.text for output in outputs if output.kind == "input"]
    code = re.sub(r"\r\n?", "\n", call.code)
    if (tree := _parsed(code)) is None:
        code = _IGNORED.sub(r"\1pass  # \2", code)
        tree = _parsed(_SHELL.sub(r"\1pass", code))
    if tree is None:
        return Cell(remark="It is not run again, since it could not be read as Python.")

    statements, remark = tree.body, ""
    if call.state != "finished":
        cut = first_unfinished_line(tree, outputs)
        statements = [statement for statement in statements if (statement.end_lineno or cut) < cut]
        if not statements:
            return Cell(remark="It is not run again, so whatever it did to variables is missing here.")
        lines = code.split("\n")
        code = "\n".join([*lines[: cut - 1], *(f"# {line}" for line in lines[cut - 1 :])])
        remark = "The statement at which it ended, and those after it, are commented out."
    if any(output.kind == "password" for output in outputs):
        return Cell(
            remark="It is not run again, since it asked for a secret. Its variables are missing here."
        )
    if typed:
        code = f"_chat.answer({', '.join(map(repr, typed))})  # What was typed in the chat.\n{code}"
    nodes = [node for statement in statements for node in ast.walk(statement)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    reads = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    reads |= {"exit" for node in nodes if isinstance(node, ast.Attribute) and node.attr == "exit"}
    assigns = frozenset(name.id for name in names if isinstance(name.ctx, ast.Store))
    return Cell(code, remark, call.state == "finished", frozenset(reads), assigns)


def _parsed(code: str) -> ast.Module | None:
    try:
        return ast.parse(code) if len(code) <= MAX_CODE else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
