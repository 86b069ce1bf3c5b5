"""A recipe's inputs: whether new files fit them, and the code that runs the recipe on those files."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from mayirun.attached_files import File, ReadOptions, Table
from mayirun.errors import Refusal
from mayirun.messages import Tool
from mayirun.recipe_records import InputTable, RecipeInput
from mayirun.userdata import recipe_code

T = TypeVar("T")

MAX_DIFFERENCES = 8  # that are named
# Next month's amounts may have decimals where this month's were whole.
_HOLDS = {
    **dict.fromkeys(("integer", "number"), "numbers"),
    **dict.fromkeys(("date", "datetime"), "dates"),
    "time": "times of day",
    "boolean": "true or false",
}


def holds(column_type: str) -> str:
    return _HOLDS.get(column_type, column_type)


def inputs_of(tool: Tool) -> tuple[RecipeInput, ...]:
    return tool.recipe.inputs if tool.recipe else ()


def assigned(tool: Tool, named: Mapping[str, T], unnamed: Sequence[T]) -> dict[str, T]:
    """Files by their inputs' names. Those that are given without one take the free inputs in order."""
    names = [each.name for each in inputs_of(tool)]
    free = [name for name in names if name not in named]
    if len(unnamed) > len(free):
        raise Refusal(f"That is too many files; the inputs of {tool.name} are: {', '.join(names) or 'none'}.")
    return {**named, **dict(zip(free, unnamed, strict=False))}


def script(
    tool: Tool,
    files: Mapping[str, File],
    values: Mapping[str, object],
    attached: Sequence[File],
    is_new_chat: bool = True,
) -> str:
    """An input that is not among `files` takes the attached file that has its first file's name."""
    used, bound, differences = recipe_code.words_in(tool.code), {}, list[str]()
    borrowed = set[str]()  # Names that the recipe needs, and that belong to another of the chat's files.
    for wanted in inputs_of(tool):
        same_name = (file for file in attached if file.name == wanted.file and file not in files.values())
        if not (file := files.get(wanted.name) or next(same_name, None)):
            raise Refusal(f"The recipe needs a file for its input {wanted.name}, such as {wanted.file}.")
        differences += _differences(wanted, file)
        bound[wanted.path_variable] = repr(file.name)
        if wanted.is_text:
            bound[wanted.name] = file.variable
        for table in wanted.tables:
            if found := _table_for(table, wanted, file):
                bound[table.variable] = _source(found, file, table.variable, is_new_chat)
        others = [other for other in attached if other.name != file.name and other.has_variables]
        taken = {each.variable for other in others for each in other.tables or (other,)}
        borrowed |= taken & used & {wanted.name, *(table.variable for table in wanted.tables)}
    if differences:
        more = len(differences) - MAX_DIFFERENCES
        listed = " ".join(differences[:MAX_DIFFERENCES]) + f" There are {more} more differences." * (more > 0)
        raise Refusal(f"Nothing was run. {listed} Correct the file, or edit the recipe.")
    bound = {name: value for name, value in bound.items() if name in used and name != value}
    lines = [f"{name} = {value}" for name, value in bound.items()]
    if any(value.removesuffix(".copy()") in bound for value in bound.values()):  # They swap names.
        lines = [f"{', '.join(bound)} = {', '.join(bound.values())}"]
    lines += ["", recipe_code.with_values(tool.code, values)]
    if not is_new_chat and (names := ", ".join(sorted(borrowed & bound.keys()))):
        lines = [f"_before = {names}", *lines, "", f"{names} = _before", "del _before"]
    return "\n".join([f"# Recipe: {tool.name}", *lines])


def options_for(wanted: RecipeInput, file: File) -> ReadOptions:
    """How the recipe needs the file to be read."""
    usual = {
        name: value
        for table in file.tables
        for name in table.unsure
        if (value := getattr(wanted.usual, name)) and value != getattr(table, name)
    }
    return replace(
        file.options, **usual | {name: value for name, value in vars(wanted.options).items() if value}
    )


def _source(table: Table, file: File, variable: str, is_new_chat: bool) -> str:
    """In a chat that is under way, code may have changed the table's own variable."""
    if is_new_chat or table.is_relation:
        return table.variable + ".copy()" * (table.variable != variable and not table.is_relation)
    return f"as_attached({file.name!r}{f', {table.sheet!r}' * (len(file.tables) > 1)})"


def _table_for(table: InputTable, wanted: RecipeInput, file: File) -> Table | None:
    """A sheet that is alone in both files may have any name."""
    if len(file.tables) == 1 and table.variable == wanted.name:
        return file.tables[0]
    return next((each for each in file.tables if each.sheet == table.sheet), None)


def _differences(wanted: RecipeInput, file: File) -> Iterator[str]:
    if (wanted.tables or wanted.is_text) and file.problem:
        yield f"{file.name} could not be read: {file.problem}"
    elif wanted.is_text and not file.document:
        yield f"{file.name} is not a document, as {wanted.file} was."
    elif wanted.tables and not file.tables:
        yield f"{file.name} holds no table, as {wanted.file} did."
    elif (options := options_for(wanted, file)) != file.options:
        yield f"{file.name} must be read with {options.corrections}, under “Change how it is read”."
    else:
        for table in wanted.tables:
            yield from _table_differences(table, _table_for(table, wanted, file), file)


def _table_differences(wanted: InputTable, found: Table | None, file: File) -> Iterator[str]:
    if not found:
        sheets = ", ".join(f"“{table.sheet}”" for table in file.tables[:MAX_DIFFERENCES] if table.sheet)
        lacks = (
            f"lacks the sheet “{wanted.sheet}”"
            if wanted.sheet
            else "has several tables, and the recipe needs one"
        )
        yield f"{file.name} {lacks}{sheets and f' (it has {sheets})'}."
        return
    place = f"The sheet “{found.sheet}” of {file.name}" if len(file.tables) > 1 else file.name
    if found.is_relation != wanted.is_relation:
        is_or_not = "is too large for pandas" if found.is_relation else "is small, and so a pandas table"
        yield f"{place} {is_or_not}, unlike the recipe's first file."
    columns = {column.name: column for column in found.columns}
    for name, kind in wanted.required.items():
        if not (column := columns.get(name)):
            others = {other.casefold(): other for other in columns if other not in wanted.columns}
            near = "".join(
                f" (it has “{others[each]}”)"
                for each in difflib.get_close_matches(name.casefold(), others, 1)
            )
            yield f"{place} lacks the column “{name}”{near}."
        elif kind and column.missing < found.rows and holds(column.type) != holds(kind):
            yield f"{place} has {holds(column.type)} in the column “{name}”, where the recipe needs {holds(kind)}."
