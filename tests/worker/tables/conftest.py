import json
from dataclasses import asdict
from types import SimpleNamespace

import pandas as pd
import pytest

from mayirun.attached_files import Column, ReadOptions, Table
from mayirun.worker.tables import read_tables


@pytest.fixture
def read_all(tmp_path):
    """Reads text or bytes as a file, and checks what must hold for every description."""

    def read(content, name="table.csv", guessed=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        tables, given = [], asdict(ReadOptions(**options))
        if guessed:
            given["guessed"] = {"size": path.stat().st_size, **guessed}
        for frame, described in read_tables(str(path), "table", given):
            assert json.loads(json.dumps(described, ensure_ascii=False).encode()) == described
            assert Table(**described).rows == len(frame)
            columns = [Column(**column) for column in described["columns"]]
            assert [column.missing for column in columns] == frame.isna().sum().tolist()[: len(columns)]
            table = SimpleNamespace(**described, frame=frame, types=[column.type for column in columns])
            table.cells = {name: [None if pd.isna(cell) else cell for cell in frame[name]] for name in frame}
            table.noted, table.doubted = " ".join(table.notes), " ".join(table.doubts)
            tables.append(table)
        return tables

    return read


@pytest.fixture
def read(read_all):
    def read(*arguments, **options):
        (table,) = read_all(*arguments, **options)
        return table

    return read
