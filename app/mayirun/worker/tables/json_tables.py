"""Tables in JSON and JSON Lines: records, rows or columns, alone or as members of an object."""

from __future__ import annotations

import json
import re
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ..unreadable import TooLargeForMemory, Unreadable
from .cells import Cells, to_cell
from .header import Grid, check_width, grid_from_rows
from .report import Options, Report, listed, quoted

MAX_CELLS = 20_000_000
MAX_NESTING = 4
_BETWEEN = re.compile(r"[\s,\x1e\ufeff]*")
# Strings come first in each pattern, so that nothing inside one is touched.
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def looks_like_json(data: bytes) -> bool:
    return bool(re.match(rb'\s*(?:\{\s*["}]|\[\s*[\[{])', data))


def read_json(text: str, by_line: bool, options: Options, shared: Report) -> list[Grid]:
    documents = _documents(text, shared)
    single = len(documents) == 1 and not (by_line and isinstance(documents[0], dict))
    found: dict[str, Any] = {}
    other_keys: list[str] = []
    _search(documents[0] if single else documents, "", found, other_keys, MAX_NESTING)
    if not found:
        raise Unreadable(
            "The JSON holds no table, such as a list of objects. Read it in code with json.load."
        )
    if other_keys:
        shared.notes.add(f"Left out JSON keys that are not part of a table: {listed(other_keys)}.")
    return [_grid(table, options, replace(deepcopy(shared), sheet=name)) for name, table in found.items()]


def _documents(text: str, report: Report) -> list[Any]:
    try:
        try:
            return _parsed(text, report)
        except json.JSONDecodeError:
            # Line breaks are kept, so that an error still names the right line.
            tidy = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
            documents = _parsed(_TRAILING_COMMA.sub(lambda match: match[1] or "", tidy), report)
            report.notes.add("Comments or trailing commas in the JSON were ignored.")
            return documents
    except json.JSONDecodeError as error:
        raise Unreadable(
            f"Line {error.lineno:,} is not valid JSON ({error.msg}). Fix it or export it again."
        ) from None
    except (RecursionError, ValueError):
        raise Unreadable(
            "The JSON is nested too deeply or holds too long a number. Export it as CSV."
        ) from None


def _parsed(text: str, report: Report) -> list[Any]:
    repeated: list[str] = []

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs) and not repeated:
            repeated.extend(key for key, value in pairs if value is not found[key])
        return found

    decoder = json.JSONDecoder(object_pairs_hook=members, strict=False)
    documents, at = [], 0
    while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
        document, at = decoder.raw_decode(text, gap.end())
        documents.append(document)
    if repeated:
        report.doubts.add(
            f"The key {quoted(repeated[0])} is given twice in one object. The last value was used."
        )
    return documents


def _search(value: Any, path: str, found: dict[str, Any], other_keys: list[str], depth: int) -> None:
    table = _as_table(value, top=not path)
    if table is not None:
        found[path] = table
    elif isinstance(value, dict) and depth:
        for key, member in value.items():
            _search(member, f"{path}.{key}" if path else key, found, other_keys, depth - 1)
    else:
        other_keys.append(path)


def _is_flat(values: Any) -> bool:
    return not any(isinstance(value, (dict, list)) for value in values)


def _as_table(value: Any, top: bool) -> list[Any] | None:
    """A list of objects or of lists, if the value is a table in any usual layout."""
    if isinstance(value, list):
        if any(isinstance(item, dict) for item in value) or (
            value and all(isinstance(item, list) for item in value)
        ):
            return value
        return [{"value": item} for item in value] if top and value else None
    if not isinstance(value, dict) or not value:
        return None
    names, rows = value.get("columns"), value.get("data", value.get("rows"))
    if isinstance(names, list) and isinstance(rows, list) and _is_flat(names):
        fitting = [row for row in rows if isinstance(row, list) and len(row) == len(names)]
        if len(fitting) == len(rows):
            return [names, *rows]
    members = list(value.values())
    if all(
        isinstance(each, list) and _is_flat(each) and len(each) == len(members[0]) > 0 for each in members
    ):
        return [dict(zip(value, row)) for row in zip(*members)] if top or len(members) > 1 else None
    if len(members) > 1 and all(
        isinstance(each, dict) and each and _is_flat(each.values()) for each in members
    ):
        if all(key.isdigit() for key in members[0]) and all(
            each.keys() == members[0].keys() for each in members
        ):
            # Columns keyed by row number, as pandas writes by default.
            rows = [{name: column[key] for name, column in value.items()} for key in members[0]]
            counting = list(members[0]) == [str(row) for row in range(len(rows))]
            return rows if counting else [{"index": key, **row} for key, row in zip(members[0], rows)]
        if all(each.keys() & members[0].keys() for each in members):
            label = "key" if not any("key" in each for each in members) else "_key"
            return [{label: key, **each} for key, each in value.items()]
    return None


def _cell(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, (dict, list)) else to_cell(value)
    return _encodable(text)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which pandas' Arrow strings refuse. It stays as it was spelled."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _flatten(record: dict[str, Any], prefix: str, into: dict[str, str], depth: int) -> None:
    for key, value in record.items():
        if isinstance(value, dict) and value and depth:
            _flatten(value, f"{prefix}{key}.", into, depth - 1)
        else:
            name = _encodable(prefix + key)
            while name in into:
                name += "_"
            into[name] = _cell(value)


def _grid(table: list[Any], options: Options, report: Report) -> Grid:
    if all(isinstance(row, list) for row in table):
        _check_size(len(table), max(map(len, table)))
        return grid_from_rows([list(map(_cell, row)) for row in table], options.header_row, report)
    rows: list[dict[str, str]] = []
    for record in table:
        rows.append({})
        if record is not None:
            _flatten(record if isinstance(record, dict) else {"value": record}, "", rows[-1], MAX_NESTING)
    names = list(dict.fromkeys(name for row in rows for name in row))
    _check_size(len(rows), len(names))
    # A null or {} in place of a nested object is not a column of its own.
    parents = {name.rpartition(".")[0] for name in names}
    names = [
        name
        for name in names
        if name not in parents or any(row.get(name, "") not in ("", "{}") for row in rows)
    ]
    columns = [Cells.of(row.get(name, "") for row in rows) for name in names]
    return Grid(names, columns, 1, report, has_footer=False)


def _check_size(height: int, width: int) -> None:
    check_width(width)
    if height * width > MAX_CELLS:
        raise TooLargeForMemory(f"The table has over {MAX_CELLS:,} cells. Export it as CSV.")
