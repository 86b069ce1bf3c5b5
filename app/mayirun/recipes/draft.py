"""A chat's needed steps as one plain Python program, with the attached files as its inputs."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mayirun.attached_files import File, ReadOptions
from mayirun.chat import replay
from mayirun.chat.file_reading import identifier_for, variables_of
from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Refusal
from mayirun.messages import SVG, Call
from mayirun.recipe_records import InputTable, RecipeInput
from mayirun.recipes.steps import Step, imported_names, needed, steps_of
from mayirun.userdata import recipe_code
from mayirun.userdata.recipe_code import rewritten
from mayirun.worker.auto_imports import missing_imports


@dataclass(frozen=True)
class Draft:
    code: str
    inputs: list[RecipeInput]  # One for each attached file, used or not.
    kept: list[Call]
    left_out: list[tuple[Call, str]]  # With why.


def draft_of(chat: OpenChat, files: ChatFiles) -> Draft:
    history = chat.history()
    attached = list({message.file.name: message.file for message in history if message.file}.values())
    calls = replay.python_runs(history, [call.id for call in chat.repo.calls_that_ran()])
    tables = [table.variable for file in attached for table in file.tables]
    steps = steps_of(calls, files.snapshots(chat), variables_of(attached))
    kept, unbound = needed(steps, history, tables)
    if not kept:
        raise Refusal("A recipe is made of Python runs, and none has succeeded in this conversation.")
    inputs = _inputs(attached)
    blocks = [f"# Step {number}\n{_explicit(step, inputs)}" for number, step in enumerate(kept, 1)]
    body = "\n\n".join([*[f"df = {name}" for name in tables[:1] if "df" in unbound], *blocks])
    imports = [
        ast.unparse(each) for step in steps for each in step.imports if unbound & set(imported_names(each))
    ]
    imports += missing_imports(recipe_code.tree_of("\n".join([*imports, body])), variables_of(attached))
    code = "\n\n".join(filter(None, ["\n".join(dict.fromkeys(imports)), body]))
    kept_calls = [step.call for step in kept]
    ran = [
        call
        for message in history
        if not replay.is_replay(message)
        for call in message.calls
        if call.approved
    ]
    return Draft(code, inputs, kept_calls, [(call, _why(call)) for call in ran if call not in kept_calls])


def used_inputs(inputs: Sequence[RecipeInput], code: str) -> list[RecipeInput]:
    """Those that the code names, each with only the tables that it names."""
    words = recipe_code.words_in(code)
    used = [replace(each, tables=tuple(t for t in each.tables if t.variable in words)) for each in inputs]
    return [
        each if each.tables else whole
        for each, whole in zip(used, inputs, strict=True)
        if each.tables or words & {each.name, each.path_variable}
    ]


def with_columns(
    inputs: Sequence[RecipeInput], is_needed: Callable[[str, int], bool]
) -> tuple[RecipeInput, ...]:
    """`is_needed` is asked of each column, by its table's variable and its number."""

    def table(old: InputTable) -> InputTable:
        optional = (name for at, name in enumerate(old.columns) if not is_needed(old.variable, at))
        return replace(old, optional=tuple(optional))

    return tuple(replace(each, tables=tuple(map(table, each.tables))) for each in inputs)


def _inputs(attached: Sequence[File]) -> list[RecipeInput]:
    inputs: list[RecipeInput] = []
    for file in attached:
        taken = variables_of(attached) | {each.name for each in inputs}
        tables = tuple(
            InputTable(
                table.variable,
                {column.name: column.type * (column.missing < table.rows) for column in table.columns},
                table.sheet,
                table.is_relation,
            )
            for table in file.tables
        )
        name = file.variable or identifier_for(file.name, taken, "input")
        usual = ReadOptions(decimal=_shown(file, "decimal"), date_order=_shown(file, "date_order"))
        inputs.append(
            RecipeInput(name, file.name, file.options, tables, bool(file.document), _is_tidy(file), usual)
        )
    return inputs


def _shown(file: File, option: str) -> str:
    return max((getattr(table, option) for table in file.tables if option not in table.unsure), default="")


def _is_tidy(file: File) -> bool:
    return (
        file.name.lower().endswith(".csv")
        and file.options == ReadOptions()
        and not file.document
        and all(
            (table.separator, table.encoding) == (",", "utf-8")
            and table.decimal != ","
            and all(column.type != "time" for column in table.columns)
            and not (table.notes or table.doubts or table.is_relation)
            for table in file.tables
        )
    )


def _explicit(step: Step, inputs: Sequence[RecipeInput]) -> str:
    """With its files' names as variables, and with code for what the end of a run showed by itself."""
    paths = {path: each.path_variable for each in inputs for path in (each.file, f"./{each.file}")}
    named = [
        (node, paths[v]) for node, v in recipe_code.literals(step.code) if isinstance(v, str) and v in paths
    ]
    code = rewritten(step.code, named)
    for each in inputs:
        texts = recipe_code.texts_with(code, each.file)
        fill = f".replace({each.file!r}, {each.path_variable})"
        code = rewritten(code, [(text, f"{ast.get_source_segment(code, text)}{fill}") for text in texts])
    last, outputs = recipe_code.tree_of(code).body[-1], step.result.outputs
    charts = [output for output in outputs if output.image and output.file_type == SVG]
    final = next(
        (output for output in reversed(outputs) if output not in charts and output.kind != "stderr"), None
    )
    shows = isinstance(last, ast.Expr) and _called(last.value) in ("show", "display")
    if step.call.state != "finished":
        code += "\n# The rest of this step failed, and is left out."
    elif isinstance(last, ast.Expr) and final and final.kind in ("value", "display") and not shows:
        if final.kind == "value" or not any(
            _called(node) in ("show", "display") for node in ast.walk(step.tree)
        ):
            text = ast.get_source_segment(code, last) or ""
            is_bare_tuple = isinstance(last.value, ast.Tuple)
            code = rewritten(code, [(last, f"display({ast.unparse(last.value) if is_bare_tuple else text})")])
    elif final and final.kind == "value":
        name, _, value = final.text.partition(" =")
        forms = {"\n": f'{name}.to_string(), sep="\\n"', " '": f"repr({name})", ' "': f"repr({name})"}
        shown = next((form for start, form in forms.items() if value.startswith(start)), name)
        code += f'\nprint("{name} =", {shown})' * (name in recipe_code.names_in(last))
    return code + "\nplt.show()" * bool(charts and not (shows and outputs[-1] in charts))


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


def _why(call: Call) -> str:
    if call.result and call.result.undone:
        return "undone"
    if call.state != "finished":
        return "failed"
    return {"python": "not needed", "javascript": "JavaScript", "json": "an MCP call"}[call.language]
