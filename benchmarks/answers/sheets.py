"""Seeded tables, saved as people save them. Answers are computed from the rows, never from the files."""

import csv
import io
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from types import SimpleNamespace as Row
from typing import Any

import openpyxl


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: Sequence[Row]
    data: bytes
    text: str  # For a model that cannot open files.

    def values(self, field: str, where: Callable[[Row], bool] = lambda _: True) -> list[Any]:
        return [vars(row)[field] for row in self.rows if where(row) and vars(row)[field] is not None]

    def ranked(
        self,
        group: str,
        field: str,
        measure: Callable[[list[Any]], float] = sum,
        where: Callable[[Row], bool] = lambda _: True,
    ) -> list[Any]:
        """The groups, from the largest measure to the smallest."""
        members: dict[Any, list[Any]] = {}
        for row in filter(where, self.rows):
            if vars(row)[field] is not None:
                members.setdefault(vars(row)[group], []).append(vars(row)[field])
        scores = {name: measure(values) for name, values in members.items()}
        order = sorted(scores, key=scores.__getitem__, reverse=True)
        if len(order) > 1 and scores[order[0]] == scores[order[1]]:
            raise ValueError(f"{self.name} has a tie for the first {group}")
        return order


def _rows(seed: int, count: int, first: date, days: int, make: Callable[[random.Random], Row]) -> list[Row]:
    dice = random.Random(seed)
    dates = sorted(first + timedelta(dice.randrange(days)) for _ in range(count))
    return [Row(day=day, month=f"{day:%B}", **vars(make(dice))) for day in dates]


def _sheet(name: str, rows: list[Row], lines: Iterable[list[Any]], separator: str, encoding: str) -> Sheet:
    lines = list(lines)
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(lines)
    if encoding != "xlsx":
        return Sheet(name, rows, text.getvalue().encode(encoding), text.getvalue())
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    book.save(data := io.BytesIO())
    return Sheet(name, rows, data.getvalue(), text.getvalue())


def _european(number: float) -> str:
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def _shops() -> Sheet:
    def make(dice: random.Random) -> Row:
        return Row(
            branch=dice.choice(["Köln", "Zürich", "Malmö", "Lyon"]),
            product=dice.choice(["Lamp", "Desk", "Chair", "Shelf", "Rug"]),
            units=dice.randint(1, 30),
            revenue=round(dice.uniform(80, 2400), 2),
        )

    rows = _rows(1, 70, date(2024, 1, 2), 180, make)
    lines = [
        ["Furniture sales, first half of 2024"],
        [],
        ["Date", "Branch", "Product", "Units", "Revenue (€)"],
        *([f"{r.day:%d.%m.%Y}", r.branch, r.product, r.units, _european(r.revenue)] for r in rows),
        ["Total", "", "", sum(r.units for r in rows), _european(sum(r.revenue for r in rows))],
    ]
    return _sheet("Sales H1 2024.csv", rows, lines, ";", "cp1252")


def _spending() -> Sheet:
    kinds = ["Groceries", "Eating out", "Travel", "Utilities", "Health"]
    payees = [
        f"{a} {b}" for a in ("Oak", "Harbor", "Metro", "Sunny") for b in ("Market", "Co", "Depot", "Inc")
    ]

    def make(dice: random.Random) -> Row:
        return Row(payee=dice.choice(payees), kind=dice.choice(kinds), amount=round(dice.uniform(4, 1300), 2))

    rows = _rows(2, 90, date(2025, 1, 1), 270, make)
    lines = [
        ["Posted", "Payee", "Category", "Amount"],
        *([f"{r.day:%m/%d/%Y}", r.payee, r.kind, f"${r.amount:,.2f}"] for r in rows),
    ]
    return _sheet("card-export.csv", rows, lines, ",", "utf-8-sig")


def _staff() -> Sheet:
    firsts, lasts = ["Ana", "Ben", "Chen", "Dara", "Eli", "Femi", "Gus", "Hana"], ["Roy", "Silva", "Tran"]
    names = iter([f"{first} {last}" for last in [*lasts, "Ueda", "Voss", "Wolf"] for first in firsts])

    def make(dice: random.Random) -> Row:
        return Row(
            name=next(names),
            team=dice.choice(["Engineering", "Marketing", "Support", "Finance"]),
            office=dice.choice(["Leeds", "Bristol", "Glasgow"]),
            pay=dice.randrange(28_000, 95_000, 50),
        )

    rows = _rows(3, 48, date(2016, 1, 4), 3200, make)
    lines = [
        ["Staff list"],
        ["Confidential"],
        [],
        ["Full Name", "Dept", "Office", "Start Date", "Annual Salary"],
        *([r.name, r.team, r.office, r.day, r.pay] for r in rows),
    ]
    return _sheet("staff.xlsx", rows, lines, ",", "xlsx")


def _orders() -> Sheet:
    def make(dice: random.Random) -> Row:
        count, price = dice.randint(1, 12), round(dice.uniform(3, 90), 2)
        return Row(
            customer=dice.choice(["Acme", "Borealis", "Cobalt", "Dunmore", "Everly", "Fjord"]),
            status=dice.choice(["shipped", "shipped", "shipped", "returned", "pending"]),
            count=count,
            price=price,
            value=count * price,
        )

    rows = _rows(4, 120, date(2023, 1, 1), 730, make)
    lines = [
        ["order_id", "order_date", "customer", "status", "qty", "unit_price"],
        *([n, r.day, r.customer, r.status, r.count, r.price] for n, r in enumerate(rows, 1001)),
    ]
    return _sheet("orders.csv", rows, lines, ",", "utf-8")


def _weather() -> Sheet:
    def make(dice: random.Random) -> Row:
        return Row(
            station=dice.choice(["Hilltop", "Airport", "Harbour"]),
            rain=None if dice.random() < 0.1 else round(dice.expovariate(0.2), 1),
            heat=round(dice.uniform(8, 34), 1),
        )

    rows = _rows(5, 80, date(2024, 5, 1), 150, make)
    lines = [
        ["# exported from the logger"],
        ["Day", "Station", "Rain (mm)", "Max temp"],
        *([f"{r.day:%d %b %Y}", r.station, "n/a" if r.rain is None else r.rain, r.heat] for r in rows),
    ]
    return _sheet("readings.tsv", rows, lines, "\t", "utf-16")


def _trips() -> Sheet:
    def make(dice: random.Random) -> Row:
        return Row(
            driver=dice.choice(["André", "Björn", "Chloé", "Dmitri", "Inès"]),
            vehicle=dice.choice(["Van", "Truck", "Pickup"]),
            distance=dice.randint(12, 640),
            fuel=round(dice.uniform(9, 1200), 2),
        )

    rows = _rows(6, 50, date(2025, 2, 1), 150, make)
    lines = [
        ["Fleet log – spring 2025"],
        ["Trip date", "Driver", "Vehicle", "Distance km", "Fuel cost"],
        *([f"{r.day:%d/%m/%Y}", r.driver, r.vehicle, r.distance, f"{_european(r.fuel)} €"] for r in rows),
        [],
        ["Printed by the depot office"],
    ]
    return _sheet("fleet log.csv", rows, lines, ";", "cp1252")


def _gifts() -> Sheet:
    def make(dice: random.Random) -> Row:
        return Row(
            campaign=dice.choice(["Roof Fund", "Library", "Food Bank", "Youth Club"]),
            method=dice.choice(["card", "cash", "transfer"]),
            amount=dice.randrange(5, 900, 5),
        )

    rows = _rows(7, 55, date(2023, 6, 1), 540, make)
    lines = [
        ["Donations received"],
        [],
        ["Received", "Campaign", "Paid by", "Gift"],
        *([r.day, r.campaign, r.method, r.amount] for r in rows),
        ["TOTAL", None, None, sum(r.amount for r in rows)],
    ]
    return _sheet("Donations.xlsx", rows, lines, ",", "xlsx")


def _tickets() -> Sheet:
    def make(dice: random.Random) -> Row:
        return Row(
            agent=dice.choice(["Kofi", "Lena", "Mateo", "Noor"]),
            priority=dice.choice(["Low", "Normal", "Normal", "Urgent"]),
            hours=round(dice.uniform(0.2, 40), 1),
        )

    rows = _rows(8, 52, date(2024, 9, 1), 120, make)
    lines = [
        ["opened_at", "assignee", "priority", "hours_to_close"],
        *([f"{r.day} {8 + n % 10:02}:{n:02}:00", r.agent, r.priority, r.hours] for n, r in enumerate(rows)),
    ]
    return _sheet("tickets.csv", rows, lines, ",", "utf-8")


SHOPS, SPENDING, STAFF, ORDERS, WEATHER = _shops(), _spending(), _staff(), _orders(), _weather()
# Only held-out tasks use these.
TRIPS, GIFTS, TICKETS = _trips(), _gifts(), _tickets()
