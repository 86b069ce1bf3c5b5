"""Which of a chat's Python runs gave its results, and which others those need."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mayirun.chat import figure_sources, replay, variables
from mayirun.chat.open_chat import PAGE
from mayirun.messages import GRID, Call, Message, Result
from mayirun.prompting.code_checks import NOTEBOOK_COMMAND, assigned_names, parsed
from mayirun.userdata.recipe_code import names_in, names_in_texts
from mayirun.workspace.snapshots import Snapshots

_LOOK = r"(?:{tables})\.(?:(?:head|tail|info|sample)\(\d*\)|columns|dtypes|shape)(?:\.to_?list\(\))?"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True, eq=False)
class Step:
    call: Call
    result: Result
    code: str  # The part that completed.
    tree: ast.Module
    changes: set[str]  # The variables that it set or altered, apart from imports.

    @property
    def imports(self) -> list[ast.Import | ast.ImportFrom]:
        return [each for each in self.tree.body if isinstance(each, ast.Import | ast.ImportFrom)]


def steps_of(calls: Sequence[Call], snapshots: Snapshots, attached: set[str]) -> list[Step]:
    """`attached` names the variables of the attached files."""
    steps = []
    for call in calls:
        if call.result and (code := _plain(replay.completed(call))) and (tree := parsed(code)) and tree.body:
            imported = {name for each in ast.walk(tree) for name in imported_names(each)}
            changed = _changed(call.result, snapshots, attached)
            changes = assigned_names(code) | (names_in(tree) if changed is None else changed)
            steps.append(Step(call, call.result, code, tree, changes - imported))
    return steps


def needed(
    steps: Sequence[Step], history: Sequence[Message], tables: Collection[str]
) -> tuple[list[Step], set[str]]:
    """The steps to keep, and the names that they read and do not set."""
    cited = {
        call
        for at, message in enumerate(history)
        if message.role == "assistant" and not message.calls
        for call in figure_sources.find(message.text, history[max(0, at - PAGE) : at]).runs.values()
    }
    finished = [step for step in steps if step.call.state == "finished"]
    last_of_turns = {step.call.turn: step for step in finished}.values()
    results = [
        step
        for step in finished
        if _has_effects(step)
        or step.call.id in cited
        or (step in last_of_turns and _answers(step, tables, is_last=step is finished[-1]))
    ] or finished[-1:]
    uses = {name: _loads(each) for step in steps for each in step.tree.body for name in _functions(each)}
    kept: list[Step] = []
    wanted: set[str] = set()
    for step in reversed(steps):
        if step in results or step.changes & wanted or (kept and (step.result.changes or _only_acts(step))):
            kept.insert(0, step)
            for statement in reversed(step.tree.body):
                wanted = (wanted - _binds(statement)) | _with_uses(_loads(statement), uses)
    return kept, wanted


def imported_names(node: ast.AST) -> list[str]:
    aliases = node.names if isinstance(node, ast.Import | ast.ImportFrom) else []
    return [alias.asname or alias.name.partition(".")[0] for alias in aliases]


def _plain(code: str) -> str:
    """A notebook's commands become comments."""
    lines = code.replace("\r\n", "\n").split("\n")
    for node in ast.walk(parsed(code) or ast.Pass()):
        if isinstance(node, ast.Name) and node.id == NOTEBOOK_COMMAND:
            lines[node.lineno - 1] = re.sub(r"^\s*", r"\g<0>pass  # ", lines[node.lineno - 1])
    return "\n".join(lines).strip()


def _changed(result: Result, snapshots: Snapshots, attached: set[str]) -> set[str] | None:
    """None if that was not recorded."""
    before, after = (variables.read(snapshots, each) for each in (result.variables_before, result.variables))
    if not (before and after and after.id):
        return None
    old, new = ({(each.name, each.digest) for each in side.variables} for side in (before, after))
    loaded = (
        set() if result.told_effects else {"df", *attached}
    )  # They also differ where a run began by loading them.
    return {name for name, _ in old ^ new} - loaded


def _has_effects(step: Step) -> bool:
    draws = any(output.image or output.file_type not in ("", GRID) for output in step.result.outputs)
    return bool(draws or step.result.changes or step.result.tables)


def _answers(step: Step, tables: Collection[str], is_last: bool) -> bool:
    """Whether it showed more than a look at a table, or the echo of what a person assigned."""
    shown = [output for output in step.result.outputs if output.kind not in ("stderr", "error")]
    is_echo = [output.kind for output in shown] == ["value"] and not isinstance(step.tree.body[-1], ast.Expr)
    if not shown or (is_echo and step.call.form == "cell" and not is_last):
        return False
    look = _LOOK.format(tables="|".join(map(re.escape, ("df", *tables))))
    pattern = re.compile(rf"{look}|(?:print|display)\((?:'[^']*', )?(?:{look})\)")
    return not all(each in step.imports or pattern.fullmatch(ast.unparse(each)) for each in step.tree.body)


def _only_acts(step: Step) -> bool:
    """It shows nothing, so it was run for what a call does, such as `random.seed(1)`."""
    return not step.result.outputs and any(isinstance(each, ast.Expr) for each in step.tree.body)


def _binds(statement: ast.stmt) -> set[str]:
    """The names that are certain to have a new value after it."""
    if isinstance(statement, ast.Assign):
        targets = [
            t for each in statement.targets for t in (each.elts if isinstance(each, ast.Tuple) else [each])
        ]
        return {target.id for target in targets if isinstance(target, ast.Name)}
    return {statement.name} if isinstance(statement, _DEFINITIONS) else set(imported_names(statement))


def _loads(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    own = (
        {node.arg for node in nodes if isinstance(node, ast.arg)}
        if isinstance(statement, _DEFINITIONS)
        else set()
    )
    own = own.union(
        *(names_in(node.target) for node in nodes if isinstance(node, ast.For | ast.comprehension))
    )
    read = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
    read |= names_in_texts(statement)
    return read.union(*(names_in(node.target) for node in nodes if isinstance(node, ast.AugAssign))) - own


def _functions(statement: ast.stmt) -> set[str]:
    is_lambda = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Lambda)
    return _binds(statement) if is_lambda or isinstance(statement, _DEFINITIONS) else set()


def _with_uses(names: set[str], uses: dict[str, set[str]]) -> set[str]:
    """A function reads its variables when it is called."""
    while more := set().union(*(uses.get(name, ()) for name in names)) - names:
        names = names | more
    return names
