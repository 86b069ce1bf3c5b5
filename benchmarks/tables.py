"""Times the table reader against a plain `pandas.read_csv` of the same file, side by side.

    python benchmarks/tables.py [--megabytes 100] [--repeats 3]

Exits with 1 if any file takes more than twice as long. Times are the best CPU time of the repeats.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import pandas as pd

from mayirun.worker.tables import read_tables

TARGET = 2
TOWNS = ["Köln", "Zürich", "Berlin", "Wien", "Graz", "Basel", "Bonn", "Linz"]
SWAP_MARKS = str.maketrans(",.", ".,")


def clean(rng: Random) -> Iterator[str]:
    yield "id,day,town,customer,qty,price,paid\n"
    for row in range(10**9):
        day = f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        sale = f"{rng.randint(1, 500)},{rng.random() * 5000:.2f},{rng.random() < 0.5}"
        yield f"{row},{day},{rng.choice(TOWNS)},Customer {rng.randrange(10**6)},{sale}\n"


def messy(rng: Random) -> Iterator[str]:
    yield "Umsätze 2025;;;;;;\r\n;;;;;;\r\nNr;Tag;Ort;Kunde;PLZ;Stück;Preis\r\n"
    for row in range(10**9):
        day = f"{rng.randint(1, 28):02}.{rng.randint(1, 12):02}.2025"
        price = f"{rng.random() * 5000:,.2f} €".translate(SWAP_MARKS)
        where = f" {rng.choice(TOWNS)} ;Kunde {rng.randrange(10**6)};{rng.randrange(9000):05}"
        yield f"{row};{day};{where};{rng.randint(1, 500)};{price}\r\n" if row % 1000 else ";;;;;;\r\n"


def numbers(rng: Random) -> Iterator[str]:
    yield ",".join(f"x{column}" for column in range(8)) + "\n"
    while True:
        yield ",".join(f"{rng.gauss(0, 100):.4f}" for _ in range(8)) + "\n"


def integers(rng: Random) -> Iterator[str]:
    yield ",".join(f"x{column}" for column in range(8)) + "\n"
    while True:
        yield ",".join(str(rng.randrange(10**digits)) for digits in range(1, 9)) + "\n"


def gaps_codes(rng: Random) -> Iterator[str]:
    lines = integers(rng)
    yield f"code,{next(lines)}"
    for line in lines:
        yield f"{rng.randrange(10**5):05},{line[1:] if rng.random() < 0.1 else line}"


def long_floats(rng: Random) -> Iterator[str]:
    yield ",".join(f"x{column}" for column in range(8)) + "\n"
    while True:
        yield ",".join(str(rng.gauss(0, 1)) for _ in range(8)) + "\n"


# With the least that pandas must be told to split each file. It leaves dates and prices as text.
FILES = [
    (clean, "utf-8", {}),
    (messy, "cp1252", {"sep": ";", "encoding": "cp1252", "skiprows": 2}),
    (numbers, "utf-8", {}),
    (integers, "utf-8", {}),
    (gaps_codes, "utf-8", {}),
    (long_floats, "utf-8", {}),
]


def write(path: Path, lines: Iterator[str], encoding: str, size: int) -> None:
    with path.open("wb") as file:
        while size > 0:
            size -= file.write(next(lines).encode(encoding))


def seconds(load: Callable[[], object]) -> float:
    start = time.process_time()
    load()
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    worst = 0.0
    print(f"pandas {pd.__version__}, {arguments.megabytes} MB\n{'file':12} read_csv  read_tables  ratio")
    for lines, encoding, hints in FILES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write(path, lines(Random(1)), encoding, arguments.megabytes * 10**6)
            loads = partial(pd.read_csv, path, **hints), partial(read_tables, str(path), "table", {})
            times = [[seconds(load) for load in loads] for _ in range(arguments.repeats)]
        plain, ours = map(min, zip(*times, strict=True))
        worst = max(worst, ours / plain)
        print(f"{lines.__name__:12} {plain:6.2f} s  {ours:9.2f} s  {ours / plain:5.2f}")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
