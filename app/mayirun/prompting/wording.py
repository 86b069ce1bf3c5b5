"""Results and attached files, put into words for a model. The phrases are in prompts.toml."""

import functools
import html
import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any, Literal

from mayirun.attached_files import Column, Contents, Document, File, Table
from mayirun.messages import Call, Passage, Result

Detail = Literal["sample", "columns", "name"]
DETAILS: tuple[Detail, ...] = ("sample", "columns", "name")

MAX_COLUMNS = 60
MAX_CHANGES = 10
MAX_VALUES = 12  # of a text column
SAMPLE_ROWS = 2
MAX_WHOLE = 2500  # characters of a table that is given whole


@functools.cache
def _phrases() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("prompts.toml").read_text(encoding="utf-8"))


def say(section: str, name: str, /, **values: object) -> str:
    phrase: str = _phrases()[section][name]
    return phrase.format(**values) if values else phrase


def lines(*texts: str, gap: str = "\n") -> str:
    return gap.join(text for text in texts if text)


def output_budget(window: int, calls: Iterable[Call] = ()) -> int:
    """Characters that the model is given of each result of one reply."""
    return max(300, min(8000, window // 2) // max(1, len({call.position for call in calls})))


def fenced(text: str, label: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{label}\n{text}\n{fence}"


def fenced_call(call: Call) -> str:
    if call.is_mcp:
        written = json.dumps({"name": call.tool, "arguments": call.arguments}, ensure_ascii=False)
        return f"<tool_call>{written}</tool_call>"
    python = "run-python" if call.form == "fence" else "python"
    return fenced(call.code, "run-js" if call.language == "javascript" else python)


def completed_tag(call: Call, budget: int) -> str:
    def escape(text: str) -> str:
        return html.escape(text, quote=False).replace('"', "&quot;")

    output, errors = _streams(call.result or Result(), budget)
    errors = lines(errors, _remarks(call))
    # The model learns from its own input, so only what could end the attribute is escaped there.
    code = re.sub(r"&(?=#?\w+;)", "&amp;", call.code).replace('"', "&quot;")
    return (
        f'<execute-tool name="{call.language}" input="{code}" output="{escape(output)}", '
        f'errors="{escape(errors)}", timedOut="{call.state == "timed_out"}">'
    )


def outcome(call: Call, budget: int) -> str:
    result = call.result or Result()
    output, errors = _streams(result, budget)
    return lines(
        output and say("result", "output", text=output),
        errors and say("result", "warnings" if call.state == "finished" else "errors", text=errors),
        say("result", "silent") if call.state == "finished" and not result.outputs else "",
        _remarks(call),
        changes(result),
    )


def changes(result: Result) -> str:
    listed = _first([f"{change.kind} {change.path}" for change in result.changes], MAX_CHANGES)
    effects = _first(result.told_effects, MAX_CHANGES, "; ")
    return lines(
        listed and say("result", "changes", changes=listed),
        effects and say("result", "effects", effects=effects),
    )


def next_step(call: Call) -> str:
    result = call.result or Result()
    if result.has_note("hint"):
        return say("next", "hinted")
    if call.state == "finished":
        return say("next", "finished" if result.outputs or result.changes else "silent")
    if call.state in ("failed", "timed_out"):
        return say("next", "failed_mcp" if call.is_mcp else "failed")
    if call.state in ("stopped", "interrupted"):
        return say("next", "stopped")
    return say("next", call.state) if call.state in _phrases()["next"] else ""


def _remarks(call: Call) -> str:
    result = call.result or Result()
    ended = call.state in ("cancelled", "shown", "timed_out", "stopped", "interrupted")
    return lines(
        say("result", call.state) if ended else "",
        result.reason and say("result", "reason", reason=result.reason),
        *(note.text for note in result.notes),
    )


def _streams(result: Result, budget: int) -> tuple[str, str]:
    """What was printed and what went wrong, each cut to its head and tail."""
    printed: list[str] = []
    errors: list[str] = []
    for output in result.outputs:
        pieces = errors if output.kind in ("stderr", "error") else printed
        if output.kind in ("stdout", "stderr"):
            pieces.append(output.text)
        else:
            gap = "\n" if pieces and not pieces[-1].endswith("\n") else ""
            pieces.append(gap + output.text.rstrip("\n") + "\n")
    text, error = "".join(printed).rstrip("\n"), "".join(errors).rstrip("\n")
    total = max(len(text), result.log_size - len(error))
    error = _head_and_tail(error, budget // 2, len(error))
    return _head_and_tail(text, budget - len(error), total), error


def _head_and_tail(text: str, budget: int, total: int) -> str:
    if len(text) <= budget:
        return text
    head, tail = text[: budget // 2], text[-(budget // 2) :]
    # Half a line could pass for a whole figure.
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    return lines(head, say("result", "cut", left_out=total - len(head) - len(tail), total=total), tail)


def attachment(file: File, detail: Detail, as_df: Table | None = None) -> str:
    if detail == "name":
        frames = _first([f"`{table.variable}` ({table.rows} rows)" for table in file.tables], MAX_COLUMNS)
        kind = "relation" if file.is_relation else "tables" if frames else "document" if file.document else ""
        phrase = f"named_{kind}" if kind else "named"
        return say("context", phrase, name=file.name, frames=frames, variable=file.variable)
    return lines(
        say("context", "table_file" if file.has_variables else "file", name=file.name, size=file.size),
        file.problem and say("context", "unreadable", problem=file.problem),
        *(_table(table, table == as_df, detail == "sample") for table in file.tables),
        _document(file.document, file.variable) if file.document else "",
        _contents(file.contents, MAX_COLUMNS if detail == "sample" else MAX_CHANGES) if file.contents else "",
    )


def _document(document: Document, variable: str) -> str:
    phrase = "pages" if document.unit else "document"
    said = say("context", phrase, count=document.pages, unit=document.unit, variable=variable)
    return lines(said, *document.notes, gap=" ")


def _contents(contents: Contents, most: int) -> str:
    members = [
        f"{member.name} ({member.size} rows: {_first(member.columns, most)})"
        if contents.kind == "database"
        else f"{member.name} ({member.size} bytes)"
        for member in contents.members[:most]
    ]
    more = f" and {contents.count - len(members)} more" if contents.count > len(members) else ""
    return say("context", contents.kind, count=contents.count, members="; ".join(members) + more or "none")


def passages(given: Sequence[Passage]) -> str:
    said = []
    for whole, phrase in ((True, "whole"), (False, "passages")):
        if some := [passage for passage in given if passage.whole == whole]:
            said.append(say("context", phrase, files=", ".join(dict.fromkeys(one.file for one in some))))
            said += [say("context", "passage", source=one.source, text=one.text) for one in some]
    return lines(*said, gap="\n\n")


def is_whole(table: Table) -> bool:
    """Whether it is small enough to be given in full."""
    return len(table.sample) == table.rows and len(rows(table.sample)) <= MAX_WHOLE


def _table(table: Table, is_df: bool, sample: bool) -> str:
    source = f"Its sheet {table.sheet}" if table.sheet else "It"
    whole = sample and is_whole(table)
    columns = [_column(column, with_values=not whole) for column in table.columns]
    phrase = "relation" if table.is_relation else "df" if is_df else "table"
    variable = "df" if is_df and table.is_relation else table.variable
    said = [
        # Told the encoding or the separator as well, a small model reads the file again.
        lines(*table.notes, *table.doubts, gap=" "),
        say("context", phrase, source=source, variable=variable, rows=table.rows),
        say("context", "columns", columns=_first(columns, MAX_COLUMNS)),
    ]
    if whole:
        header = ["row", *(column.name for column in table.columns)]
        said.append(rows([header, *([str(at), *row] for at, row in enumerate(table.sample))]))
    elif sample:
        said.append(say("context", "sample", rows=rows(table.sample[:SAMPLE_ROWS])))
    return lines(*said)


def _column(column: Column, with_values: bool) -> str:
    listed = with_values and 0 < len(column.values) <= MAX_VALUES
    values = f": {', '.join(map(repr, column.values))}" if listed else ""
    # Told of missing values, a small model fills them with 0. A hint names them if they spoil a run.
    return f"{column.name!r} ({column.type}{values})"


def rows(cells: Iterable[Sequence[str]]) -> str:
    return "\n".join(" | ".join(row[:MAX_COLUMNS]) for row in cells)


def _first(items: Sequence[str], limit: int, gap: str = ", ") -> str:
    return gap.join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")
