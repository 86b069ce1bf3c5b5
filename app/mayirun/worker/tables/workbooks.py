"""Spreadsheets: every sheet as rows of cells, with the values that were last calculated.

Only openpyxl shows an .xlsx cell's format and formula, but it refuses a file over a flaw in its styles.
calamine reads those, and the other kinds of workbook.
"""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from typing import Any

from ..unreadable import Unreadable
from .cells import NUMBER_TAG, to_cell
from .report import Report, counted, shortened

MAX_CELLS = 10_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):\1([0-9]+)"')
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_LOCKED = "The workbook has a password. Save a copy without one."
_HIDDEN = "This sheet is hidden in the workbook."

Sheet = tuple[list[list[str]], Report]
Merge = tuple[int, int, int]  # A column, and its first and last row.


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
            raise Unreadable(_LOCKED)
        return _read_with_calamine(data)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Unreadable("The workbook unpacks to over 1 GB. Save the sheet that you need as CSV.")
        names = archive.namelist()
        if "content.xml" in names:
            return _read_with_calamine(data)
        if not any(name.endswith(("workbook.xml", "workbook.bin")) for name in names):
            raise Unreadable("The file is a zip archive, not a table. Unpack it and attach the table itself.")
        try:
            return _read_xlsx(data, archive)
        except (Unreadable, MemoryError):
            raise
        except Exception:
            sheets = _read_with_calamine(data)
            for _, report in sheets:
                report.notes.add("The workbook's formats could not be read, so only its values were.")
            return sheets


def _read_with_calamine(data: bytes) -> list[Sheet]:
    try:
        from python_calamine import PasswordError, SheetTypeEnum, SheetVisibleEnum, load_workbook
    except ImportError:
        raise Unreadable(
            "This workbook needs the package python-calamine. Install it, or save the sheet as CSV."
        ) from None
    try:
        book = load_workbook(io.BytesIO(data))
    except PasswordError:
        raise Unreadable(_LOCKED) from None
    sheets, size = [], 0
    for about in book.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet, report = book.get_sheet_by_name(about.name), Report(about.name, in_workbook=True)
        _check_size(size := size + sheet.total_height * sheet.total_width)
        # Its whole numbers are floats.
        rows = [
            [_as_cell(value).removesuffix(".0" if isinstance(value, float) else "") for value in row]
            for row in sheet.to_python(skip_empty_area=False)
        ]
        ranges = sheet.merged_cell_ranges or ()
        _fill_merged(rows, [(at, top, end) for (top, at), (end, last) in ranges if at == last], report)
        if about.visible != SheetVisibleEnum.Visible:
            report.notes.add(_HIDDEN)
        sheets.append((rows, report))
    return sheets


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise Unreadable(f"The workbook has over {MAX_CELLS:,} cells. Save the sheet that you need as CSV.")


def _read_xlsx(data: bytes, archive: zipfile.ZipFile) -> list[Sheet]:
    from openpyxl.reader.excel import ExcelReader, load_workbook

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
        _fill_merged(rows, _merged_down(archive, paths[sheet.title]), report)
        if sheet.sheet_state != "visible":
            report.notes.add(_HIDDEN)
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
    if isinstance(value, str):
        value = _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value)
    return _as_cell(value)


def _as_cell(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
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


def _merged_down(archive: zipfile.ZipFile, path: str) -> list[Merge]:
    from openpyxl.utils import column_index_from_string

    found, tail = set(), b""
    with archive.open(path) as source:
        while chunk := source.read(1 << 20):
            found.update(_MERGED_DOWN.findall(tail + chunk))
            tail = chunk[-64:]
    return [
        (column_index_from_string(letters.decode()) - 1, int(top) - 1, int(end) - 1)
        for letters, top, end in found
    ]


def _fill_merged(rows: list[list[str]], merges: list[Merge], report: Report) -> None:
    """A label merged down several rows belongs to each. A number does not: it would be counted twice."""
    for at, top, end in merges:
        covered = rows[top : end + 1]
        label = covered[0][at] if covered and at < len(covered[0]) else ""
        if label and not label.startswith(NUMBER_TAG):
            for row in filter(any, covered[1:]):
                row.extend([""] * (at + 1 - len(row)))
                row[at] = label
                report.notes.add("Labels in merged cells were repeated on each of their rows.")
