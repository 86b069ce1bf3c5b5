"""Spreadsheets: every sheet as rows of cells, with the values that were last calculated."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from typing import Any

import pandas as pd

from .cells import NUMBER_TAG, to_cell
from .report import Report, Unreadable, counted, shortened

MAX_CELLS = 10_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):\1([0-9]+)"')

Sheet = tuple[list[list[str]], Report]


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_workbook(data: bytes) -> list[Sheet]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which do not touch values.
            return _read(data)
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # The zip, XML and spreadsheet libraries share no base class.
        raise Unreadable(
            f"The workbook is damaged ({shortened(str(error), 80)}). Save it again as .xlsx or CSV."
        ) from error


def _read(data: bytes) -> list[Sheet]:
    if not data.startswith(b"PK"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("The workbook has a password. Save a copy without one.")
        return _read_with_pandas(data, ".xls")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Unreadable("The workbook unpacks to over 1 GB. Save the sheet that you need as CSV.")
        names = archive.namelist()
        if "content.xml" in names or "xl/workbook.bin" in names:
            return _read_with_pandas(data, ".ods" if "content.xml" in names else ".xlsb")
        if not any(name.startswith("xl/") for name in names):
            raise Unreadable("The file is a zip archive, not a table. Unpack it and attach the table itself.")
        return _read_xlsx(data, archive)


def _read_with_pandas(data: bytes, suffix: str) -> list[Sheet]:
    try:
        frames = pd.read_excel(io.BytesIO(data), sheet_name=None, header=None, dtype=object, na_filter=False)
    except ImportError:
        raise Unreadable(f"{suffix} workbooks cannot be read here. Save it as .xlsx or CSV.") from None
    _check_size(sum(frame.size for frame in frames.values()))
    return [
        ([list(map(to_cell, row)) for row in frame.to_numpy().tolist()], Report(str(name), in_workbook=True))
        for name, frame in frames.items()
    ]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Unreadable(f"The workbook has over {MAX_CELLS:,} cells. Save the sheet that you need as CSV.")


def _read_xlsx(data: bytes, archive: zipfile.ZipFile) -> list[Sheet]:
    try:
        from openpyxl.reader.excel import ExcelReader, load_workbook
    except ImportError:
        raise Unreadable(
            "Excel files need the openpyxl package. Install it, or save the sheet as CSV."
        ) from None
    # Read-only mode takes a fifth of the memory, but leaves merged cells to be found in each sheet's XML.
    reader = ExcelReader(io.BytesIO(data), read_only=True)
    reader.read()
    paths = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    # One loading gives either formulas or their results, so a second is needed only if there are formulas.
    sheets, size, calculated = [], 0, None
    for sheet in reader.wb.worksheets:
        report = Report(sheet.title, in_workbook=True)
        rows, formulas = _rows(sheet, size)
        size += len(rows) * max(map(len, rows), default=0)
        if formulas:
            calculated = calculated or load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            _fill_formulas(rows, formulas, calculated[sheet.title], report)
        _fill_merged(rows, archive, paths[sheet.title], report)
        if sheet.sheet_state != "visible":
            report.notes.add("This sheet is hidden in the workbook.")
        sheets.append((rows, report))
    return sheets


def _rows(sheet: Any, size: int) -> tuple[list[list[str]], set[tuple[int, int]]]:
    sheet.reset_dimensions()  # Many programs write them wrongly, which would cut the sheet short.
    rows: list[list[str]] = []
    formulas: set[tuple[int, int]] = set()
    width = height = 0
    for cells in sheet.iter_rows():
        row = [_cell(cell) for cell in cells]
        formulas.update((len(rows), at) for at, cell in enumerate(cells) if cell.data_type == "f")
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        if row:
            width, height = max(width, len(row)), len(rows)
        _check_size(size + max(width * height, len(rows)))
    return rows[:height], formulas


def _cell(cell: Any) -> str:
    value = cell.value
    if type(value) is int and re.fullmatch(r"00+", cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"  # A code, shown with its leading zeros.
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return to_cell(value)


def _fill_formulas(rows: list[list[str]], formulas: set[tuple[int, int]], sheet: Any, report: Report) -> None:
    sheet.reset_dimensions()
    uncalculated = []
    for row, cells in enumerate(sheet.iter_rows(max_row=len(rows))):
        for at, cell in enumerate(cells):
            if (row, at) in formulas:
                rows[row][at] = _cell(cell)
                if cell.value is None and cell.data_type == "n":
                    uncalculated.append(cell.coordinate)
    if uncalculated:
        report.doubts.add(
            f"No result is saved for {counted(len(uncalculated), 'formula')}, such as in {uncalculated[0]}, "
            "so those cells are missing. Open the workbook in a spreadsheet program and save it again."
        )


def _fill_merged(rows: list[list[str]], archive: zipfile.ZipFile, path: str, report: Report) -> None:
    """A label merged down several rows belongs to each. A number does not: it would be counted twice."""
    from openpyxl.utils import column_index_from_string

    merges, tail = set(), b""
    with archive.open(path) as source:
        while chunk := source.read(1 << 20):
            merges.update(_MERGED_DOWN.findall(tail + chunk))
            tail = chunk[-64:]
    for letters, top, bottom in merges:
        at, covered = column_index_from_string(letters.decode()) - 1, rows[int(top) - 1 : int(bottom)]
        label = covered[0][at] if covered and at < len(covered[0]) else ""
        if label and not label.startswith(NUMBER_TAG):
            for row in filter(None, covered[1:]):
                row.extend([""] * (at + 1 - len(row)))
                row[at] = label
                report.notes.add("Labels in merged cells were repeated on each of their rows.")
