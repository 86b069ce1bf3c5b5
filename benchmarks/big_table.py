"""A 2 GB CSV grouped and summed under the default limits, beside plain DuckDB: `python -m benchmarks.big_table [CSV]`.

The file is written first, unless it exists. Samples alternate. A run is timed from its approval until it is stored.
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import duckdb

from benchmarks.rig import Report
from benchmarks.undo import run
from mayirun.settings import Settings
from tests.support.driver import Driver, printed
from tests.support.model import Model

ROWS, SAMPLES = 45_000_000, 3
MAKE = f"""
SELECT range AS id, DATE '2024-01-01' + (hash(range) % 730)::INT AS day,
    ['north', 'south', 'east', 'west'][1 + (hash(range + 1) % 4)::INT] AS region,
    'product ' || hash(range + 2) % 500 AS product, 1 + hash(range + 3) % 20 AS units,
    (hash(range + 4) % 100000 / 100)::DECIMAL(9, 2) AS amount
FROM range({ROWS})
"""
QUERY = "SELECT region, sum(units), round(sum(amount), -3) FROM sales GROUP BY region ORDER BY region"


def plain(path: Path) -> tuple[float, str]:
    began = time.perf_counter()
    with duckdb.connect() as connection:
        rows = connection.read_csv(str(path)).query("sales", QUERY).fetchall()
    return time.perf_counter() - began, str(rows)


def main() -> int:
    report = Report()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        path = Path(sys.argv[1]) if sys.argv[1:] else folder / "sales.csv"
        if not path.exists():
            duckdb.sql(MAKE).to_csv(str(path))
        model = stack.enter_context(closing(Model()))
        chat = stack.enter_context(closing(Driver(Settings(data_dir=folder / "data", upstream=model.url))))

        began, size = time.perf_counter(), path.stat().st_size
        with path.open("rb") as stream:
            file = chat.chat_service.files.attach(chat.current, "sales.csv", stream, size)
        assert file.is_relation, file.problem
        what = (
            f"{size / 1e9:.2f} GB and {file.tables[0].rows:,} rows: a copy, a check of every row, a snapshot"
        )
        report.line("Attaching", time.perf_counter() - began, "s", remark=what)

        samples = []
        for _ in range(SAMPLES):
            seconds, call = run(chat, f"import duckdb\nprint(duckdb.sql({QUERY!r}).fetchall())")
            plain_seconds, expected = plain(path)
            assert printed(call) == expected, (printed(call), expected)
            samples.append((seconds, plain_seconds))
        ours, theirs = map(statistics.median, zip(*samples, strict=True))
        report.line(
            "Group and sum", ours / theirs, "times DuckDB's", 1.5, f"{ours:.2f} against {theirs:.2f} s"
        )
        chat.restart()
        report.line("Showing its first rows after a restart", run(chat, "sales")[0], "s")
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
