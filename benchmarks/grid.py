"""What a grid of a million rows costs, beside pandas doing the same in memory.

python -m benchmarks.grid
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from mayirun.web import grids
from mayirun.worker import grids as writer

ROWS = 1_000_000


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "order": np.arange(ROWS),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 365, ROWS), "D"),
            "region": random.choice(["North", "South", "East", "West"], ROWS),
            "units": random.integers(1, 50, ROWS),
            "amount": (random.random(ROWS) * 1000).round(2),
        }
    )
    with tempfile.TemporaryDirectory() as folder, (path := Path(folder, "grid.csv")).open("wb") as file:

        def page(*view: object) -> Callable[[], object]:
            return lambda: grids.read_page(path, grids.View(*view))

        cases = {
            "Showing it": (
                lambda: writer.write(frame, file, float("inf")),
                lambda: frame.to_csv(Path(folder, "plain.csv")),
            ),
            "The first sort": (page("", -5), lambda: frame.sort_values("amount")),
            "A later sort": (page("", 5), lambda: frame.sort_values("amount")),
            "The last page, sorted": (page("", 5, ROWS), lambda: frame.sort_values("amount")),
            "A word in any column": (
                page("north"),
                lambda: frame.astype(str).apply(lambda column: column.str.contains("north", case=False)),
            ),
        }
        for name, (ours, plain) in cases.items():
            taken, baseline = seconds(ours), seconds(plain)
            print(f"{name}: {taken:.2f} s, {taken / baseline:.1f} times pandas")


if __name__ == "__main__":
    main()
