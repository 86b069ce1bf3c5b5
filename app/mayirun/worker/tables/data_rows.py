"""Telling a table's data from the rest: blank rows, repeated headers, footnotes and totals.

Every row that is left out is reported, and so is every row that is kept though it may be a total.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from .cells import Array, Cells, ParsedNumbers
from .column_types import TypedColumn, cell_kind, convert_columns
from .header import Grid, name_columns
from .numbers import parse_number
from .report import Options, Report, counted, quoted, row_list

_MAX_FOOTER_ROWS = 20
_MAX_TOTAL_ROWS = 2000
_LABEL_COLUMNS = 3
_TOTAL_WORDS = (
    "total|totals|totale|totaal|totalt|totaux|subtotal|sub-total|sous-total|sum|summe|summa|suma|soma|somme"
    "|gesamt|gesamtsumme|gesamtbetrag|gesamtergebnis|insgesamt|zwischensumme|razem|celkem|toplam"
    "|итого|всего|合計|合计|総計|总计|小計|小计|합계"
)
_AVERAGES = "average|mean|durchschnitt|mittelwert|moyenne|promedio"
_BARE_LABEL = re.compile(rf"(?:grand |overall )?(?:{_TOTAL_WORDS}|{_AVERAGES})\W*", re.IGNORECASE)
_LABEL = re.compile(rf"(?:{_TOTAL_WORDS})\b.*|.*\s(?:total|subtotal|summe|ergebnis)\W*", re.IGNORECASE)
_FOOTNOTE = re.compile(
    r"[*#©†]|\(?[0-9]+ (?:rows?|records?)\b"
    r"|(?:source|quelle|notes?|generated|exported|printed|created|page|end of)\b",
    re.IGNORECASE,
)


class _Rows:
    def __init__(self, columns: list[Cells], numbers: Array) -> None:
        self.columns = columns
        self.numbers = numbers  # Of each row in the file.

    def __len__(self) -> int:
        return len(self.numbers)

    def filled(self, row: int) -> dict[int, str]:
        return {at: text for at, cells in enumerate(self.columns) if (text := cells.at(row))}

    def quoted_row(self, row: int) -> str:
        return quoted(", ".join(self.filled(row).values()), 60)

    def without(self, rows: list[int] | Array) -> _Rows:
        if not len(rows):
            return self
        kept = np.ones(len(self), bool)
        kept[rows] = False
        return _Rows([cells.take(kept) for cells in self.columns], self.numbers[kept])


def data_columns(grid: Grid, options: Options) -> list[TypedColumn]:
    body = _Rows(grid.columns, np.arange(len(grid.columns[0])) + grid.first_row)
    if grid.has_footer:
        body = _without_headers(_without_blanks(body, grid.report), grid)
        body = _without_footnotes(body, grid.report)
    grid.columns = body.columns
    names, body.columns = name_columns(grid, body.numbers)
    return _without_totals(names, body, options, grid.report)


def _without_blanks(body: _Rows, report: Report) -> _Rows:
    rows = np.flatnonzero(body.columns[0].blank())
    for cells in body.columns[1:]:
        rows = rows[cells.take(rows).blank()]
    body = body.without(rows)
    inner = int(body.numbers[-1] - body.numbers[0]) + 1 - len(body) if len(body) else 0
    if inner:
        report.notes.add(f"Left out {counted(inner, 'blank row')}.")
    return body


def _without_headers(body: _Rows, grid: Grid) -> _Rows:
    """Exports that were joined, or printed in pages, repeat their header."""
    header = {at: name for at, name in enumerate(grid.header) if name}
    if len(header) < 2:
        return body
    rows = np.arange(len(body))
    for at, name in header.items():
        rows = rows[body.columns[at].take(rows).equal_to(name)]
    if len(rows):
        grid.report.notes.add(f"Left out the repeated header in {row_list(body.numbers[rows].tolist())}.")
    return body.without(rows)


def _without_footnotes(body: _Rows, report: Report) -> _Rows:
    """Leaves out the last rows if they hold a remark and no data."""
    sample = [body.filled(row) for row in range(min(len(body), 20))]
    full = max(map(len, sample), default=0)
    start = len(body)
    for row in range(len(body) - 1, max(len(body) - _MAX_FOOTER_ROWS, 0), -1):
        filled = body.filled(row)
        at, text = next(iter(filled.items()))
        if at > min(sample[0]) or cell_kind(text) != "text":
            break
        apart = body.numbers[row] > body.numbers[row - 1] + 1 and body.numbers[1] == body.numbers[0] + 1
        footnote_word = bool(_FOOTNOTE.match(text)) and not _FOOTNOTE.match(sample[0].get(at, ""))
        kinds = {cell_kind(cells.get(at, "")) for cells in sample[: min(row, 5)]}
        if len(filled) == 1:
            remark = (footnote_word and (full > 1 or apart)) or (full > 1 and (apart or "text" not in kinds))
            remark = remark or (full > 1 and bool(_BARE_LABEL.fullmatch(text)))
        elif len(filled) < full and (
            footnote_word or (apart and text.endswith(":") and not _LABEL.fullmatch(text))
        ):
            if not (apart or text.endswith(":")) and _fits(filled, sample[:row]):
                break  # "Printed flyers, 70" only opens like a remark.
            remark = True
        else:
            break
        start = row if remark else start
    rows = list(range(start, len(body)))
    if rows:
        text = quoted(" / ".join(" ".join(body.filled(row).values()) for row in rows), 100)
        report.notes.add(f"Left out {row_list(body.numbers[rows].tolist())} below the table: {text}.")
    return body.without(rows)


def _fits(row: dict[int, str], above: list[dict[int, str]]) -> bool:
    """Whether a row has some value, and each of its cells is of a kind that its column holds."""
    kinds = {at: cell_kind(text) for at, text in row.items()}
    return set(kinds.values()) != {"text"} and all(
        any(cell_kind(other.get(at, "")) == kind for other in above) for at, kind in kinds.items()
    )


def _labelled_rows(body: _Rows) -> dict[int, tuple[int, str]]:
    """Rows that call themselves totals, with the column and text of the label."""
    labels: dict[int, tuple[int, str]] = {}
    for at, cells in enumerate(body.columns):
        if isinstance(cells, ParsedNumbers):
            continue
        rows = np.arange(len(body))
        if at >= _LABEL_COLUMNS:
            rows = rows[-3:]
        elif len(body) > 20_000:
            rows = np.append(cells.rows_starting_with(f"grand|{_TOTAL_WORDS}".split("|")), rows[-3:])
        codes, texts = cells.take(rows).texts()
        matching = [
            len(text) < 60 and (_LABEL.fullmatch(text) or _BARE_LABEL.fullmatch(text)) for text in texts
        ]
        for row in rows[np.array(matching, bool)[codes]][-_MAX_TOTAL_ROWS - 1 :].tolist():
            labels.setdefault(row, (at, cells.at(row)))
    return dict(sorted(labels.items()))


def _without_totals(names: list[str], body: _Rows, options: Options, report: Report) -> list[TypedColumn]:
    labels = _labelled_rows(body)
    candidates = [row for row in labels if row] if len(labels) <= _MAX_TOTAL_ROWS else []
    if len(body) > 2 and len(body) - 1 not in labels and _ends_without_label(body):
        candidates.append(len(body) - 1)
    trial = Report(in_workbook=report.in_workbook, separator=report.separator)
    columns = convert_columns(names, body.without(candidates).columns, options, trial)
    totals = _verified_totals(body, columns, candidates)
    has_numbers = any(column.numeric for column in columns)
    summaries = [
        row
        for row in sorted(set(candidates).intersection(labels).difference(totals))
        if has_numbers and row >= len(body) - 3 and _looks_like_summary(body, row, *labels[row], columns)
    ]
    if totals:
        where = row_list(body.numbers[totals].tolist())
        report.notes.add(
            f"Left out the totals in {where} ({body.quoted_row(totals[-1])}): the other rows add up to them."
        )
    for row in summaries:
        report.doubts.add(
            f"Left out row {body.numbers[row]} ({body.quoted_row(row)}) as a summary, "
            "but the other rows do not add up to it."
        )
    dropped = sorted(totals + summaries)
    unsure = [row for row in labels if row not in dropped]
    if unsure and has_numbers:
        report.doubts.add(
            f"Row {body.numbers[unsure[0]]} ({body.quoted_row(unsure[0])}) may be a total but was kept"
            f"{', like others' if len(unsure) > 1 else ''}. Check before summing."
        )
    if dropped != candidates:
        trial = Report(in_workbook=report.in_workbook, separator=report.separator)
        columns = convert_columns(names, body.without(dropped).columns, options, trial)
    kept = np.delete(np.arange(len(body)), dropped)
    if sums := [row for row in kept[_sums_of_other_rows(columns)].tolist() if row not in labels]:
        report.doubts.add(
            f"Row {body.numbers[sums[0]]} ({body.quoted_row(sums[0])}) is the sum of other rows but was "
            "kept. Check before summing."
        )
    report.notes.extend(trial.notes)
    report.doubts.extend(trial.doubts)
    report.decimal, report.date_order, report.unsure = trial.decimal, trial.date_order, trial.unsure
    return columns


def _sums_of_other_rows(columns: list[TypedColumn]) -> Array:
    """Which of the first rows and the last are totals under another name, such as "All regions" or "Net"."""
    length = len(columns[0].values) if columns else 0
    rows = np.unique(np.append(np.arange(min(length, _MAX_TOTAL_ROWS)), np.arange(length)[-1:]))
    at_an_end = (rows == 0) | (rows == length - 1)
    stated, adding_up = np.zeros((2, len(rows)), int)
    for column in columns:
        if column.numeric and length > 2:
            every = _finite(column.values)
            values, total = every[rows], every.sum()
            above, terms = values.cumsum() - values, (values != 0).cumsum() - 1
            others = np.where(at_an_end, total - values, above)
            terms[at_an_end] = np.count_nonzero(every) - 1
            # 1 + 2 = 3 and 100 + 200 = 300 are often chance, unless the last row goes on from that sum.
            rising_evenly = (terms == 2) & ((np.roll(values, 1) * 3 == values * 2) | (rows == 0))
            is_carried_on = _equal(total - above, 2 * every[-1]) & (rows < length - 2)
            is_large = (abs(values) >= 20) & (terms >= 2) & ~rising_evenly
            stated += values != 0
            adding_up += (
                (values != 0)
                & _equal(others, values)
                & (is_large | is_carried_on | (at_an_end & (terms > 2)))
            )
    found: Array = rows[
        np.where(rows == length - 1, adding_up * 3 >= np.maximum(stated, 1), adding_up * 2 > stated)
    ]
    return found


def _equal(one: Array, other: Any) -> Array:
    return np.asarray(np.isclose(one, other, rtol=1e-9, atol=0))


def _ends_without_label(body: _Rows) -> bool:
    """Whether the last row has only numbers, and nothing in the column that names the others."""
    last, before = body.filled(len(body) - 1), body.filled(len(body) - 2)
    numeric = all(cell_kind(text) == "number" for text in last.values())
    return bool(last and before) and numeric and min(last) > min(before)


def _looks_like_summary(body: _Rows, row: int, at: int, label: str, columns: list[TypedColumn]) -> bool:
    """Whether a row is laid out unlike data, so that "Total" in it is not the name of a firm."""
    if columns[at].type != "text":
        return True
    filled = body.filled(row)
    gaps = [at not in filled for at, column in enumerate(columns) if not column.missing]
    return bool(_BARE_LABEL.fullmatch(label)) and (any(gaps) or body.numbers[row] > body.numbers[row - 1] + 1)


def _verified_totals(body: _Rows, columns: list[TypedColumn], candidates: list[int]) -> list[int]:
    """The candidates that sum the data above them, or that since the last total. Prices and rates need not."""
    numeric = [at for at, column in enumerate(columns) if column.numeric]
    if not candidates or not numeric:
        return []
    ends = [row - skipped for skipped, row in enumerate(candidates)]
    above = np.array([np.append(0, _finite(columns[at].values).cumsum())[ends] for at in numeric]).T
    totals: list[int] = []
    non_totals = last_total = np.zeros(len(numeric))  # A candidate that is no total is data for later ones.
    for row, sums in zip(candidates, above):
        stated = _finite([parse_number(body.columns[at].raw(row), columns[at].mark) or 0 for at in numeric])
        # A total of unrounded amounts can be a cent away from the total of the rounded ones.
        tolerance = abs(stated) * 1e-9 + np.where(stated % 1, np.minimum(0.011, abs(stated) / 1000), 0)
        gap = stated - sums - non_totals
        right = np.count_nonzero((stated != 0) & (np.minimum(abs(gap), abs(gap + last_total)) <= tolerance))
        if right and right * 3 >= np.count_nonzero(stated):
            totals.append(row)
            last_total = sums + non_totals
        else:
            non_totals = non_totals + stated
    return totals


def _finite(values: Any) -> Array:
    floats = pd.Series(values).to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(floats), floats, 0)
