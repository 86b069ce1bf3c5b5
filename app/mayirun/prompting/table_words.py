"""Which columns and values of a table the words of a question stand for. English only."""

import functools
import re
from collections.abc import Sequence

from mayirun.messages import Column, Table
from mayirun.prompting.wording import MAX_COLUMNS


def any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b", re.IGNORECASE)


# How a question speaks of something, and how a column that holds it tends to be named.
MONEY = any_of(
    r"money spen[dt]\w* pa(?:y|ys|id) costs? earn\w* revenue sales income turnover takings worth value "
    r"rais(?:e|ed) br(?:ing|ings|ought)\sin euros? dollars? pounds"
)
PIECES = any_of(r"units? items? pieces? copies quantit\w+ sold sells? selling ordered bought")
_SUMS = any_of("revenue amount total sale cost salary pay wage value income spend eur usd gbp")
_PRICES = any_of("price")
_PER_UNIT = any_of(r"unit\sprice price\sper")
_QUANTITIES = any_of("qty quantity unit pieces count sold")
_PEOPLE = any_of(
    r"name \w*person customer client employee rep seller driver owner author student player member donor "
    "agent assignee manager user buyer"
)
_KEYS = re.compile(r"(?:^| )(?:id|no|number|code|year|zip)$")
_ROWS = "row entry record people person employee staff member transaction purchase payment sale time"


@functools.lru_cache(8192)
def words(text: str) -> tuple[str, ...]:
    """In lower case and without plural endings, with `unitPrice` and `unit_price` taken apart."""
    found = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return tuple(
        re.sub(r"(?<=[hx])es$|(?<=\w\w)s$", "", re.sub(r"(?<=\w\w)ies$", "y", word)) for word in found
    )


def overlap(name: str, question: str) -> int:
    said = set(words(question))
    parts = {part for part in words(name) if len(part) > 2 and part not in ("the", "per", "for", "and")}
    return sum(part in said or any(_abbreviates(part, word) for word in said) for part in parts)


def _abbreviates(part: str, word: str) -> bool:
    """Such as "temp", "dept" and "qty"."""
    if len(word) < len(part) + 4 or len(part) > 4 or part[0] != word[0]:
        return False
    letters = iter(word)
    return word.startswith(part) or (not set(part[-2:]) & set("aeiou") and all(c in letters for c in part))


def of_type(table: Table, *types: str) -> list[Column]:
    return [column for column in table.columns[:MAX_COLUMNS] if column.type in types]


def _named(columns: Sequence[Column], pattern: re.Pattern[str]) -> list[Column]:
    return [column for column in columns if pattern.search(" ".join(words(column.name)))]


def meant(question: str, columns: Sequence[Column]) -> Column | None:
    """The only one of these, or the one that the question names best."""
    scores = [overlap(column.name, question) for column in columns]
    return columns[scores.index(max(scores))] if scores and scores.count(max(scores)) == 1 else None


def values(question: str, table: Table) -> dict[str, list[str]]:
    """The listed values that the question names, whatever their case and number, by column."""
    said = f" {' '.join(words(question))} "
    named: dict[str, list[str]] = {}
    listed = [(value, column.name) for column in of_type(table, "text") for value in column.values]
    # The longest first, so that "North East" is not taken for "North" too.
    for value, name in sorted(listed, key=lambda pair: -len(pair[0])):
        spelled = " ".join(words(value))
        # "US" is not "us".
        clear = len(spelled) > 2 or (value != value.lower() and value != "I" and f" {value}" in question)
        if clear and spelled and f" {spelled} " in said:
            said = said.replace(f" {spelled} ", " | ")
            named.setdefault(name, []).append(value)
    return named


def relevance(question: str, table: Table) -> int:
    names = " ".join([table.variable, *(column.name for column in table.columns[:MAX_COLUMNS])])
    return overlap(names, question) + len(values(question, table))


def amounts(table: Table) -> list[Column]:
    numbers = of_type(table, "number", "integer")
    keys = _named(numbers, _KEYS)
    return [column for column in numbers if column not in keys]


def amount(question: str, table: Table) -> Column | None:
    choices = amounts(table)
    if len(choices) > 1 and not re.search(
        "pric", question, re.IGNORECASE
    ):  # "Units" does not mean "Unit price".
        choices = [column for column in choices if not _named([column], _PER_UNIT)]
    if column := meant(question, choices):
        return column
    if MONEY.search(question):
        return meant(question, _named(choices, _SUMS))
    return quantity(table) if PIECES.search(question) else None


def quantity(table: Table) -> Column | None:
    whole = [column for column in amounts(table) if column.type == "integer"]
    return meant("", [column for column in _named(whole, _QUANTITIES) if not _named([column], _PRICES)])


def factors(question: str, table: Table) -> tuple[Column, Column] | None:
    """Quantity and price, if the question is about money that the table holds only as their product."""
    count, price = quantity(table), meant("", _named(amounts(table), _PRICES))
    wanted = MONEY.search(question) and not re.search(r"\b(?:price|units?|items?|each)\b(?! \w)", question)
    counting = re.search(r"\b(?:how many|number of)\b", question, re.IGNORECASE)
    return (
        (count, price)
        if wanted and not counting and count and price and not _named(amounts(table), _SUMS)
        else None
    )


def year(table: Table) -> Column | None:
    return meant("", _named(of_type(table, "integer"), any_of("year")))


def times(table: Table) -> list[Column]:
    return of_type(table, "date", "datetime") + _named(
        table.columns[:MAX_COLUMNS], any_of("year month quarter")
    )


def person(columns: Sequence[Column]) -> Column | None:
    return meant("", _named(columns, _PEOPLE))


def counts_rows(question: str, table: Table) -> bool:
    """Whether what the question counts is a row, such as an order, rather than a column's units."""
    counted = re.search(r"\b(?:most|fewest|least|many|number of) (\w+)(?=( \w+)?)", question, re.IGNORECASE)
    if not counted or any(
        overlap(c.name, counted[1] + (counted[2] or "")) for c in amounts(table) if c != quantity(table)
    ):
        return False
    if PIECES.search(counted[1]) or (MONEY.search(counted[1]) and not counted[0].lower().startswith("many")):
        return False
    others = [*of_type(table, "date", "datetime"), *_named(table.columns[:MAX_COLUMNS], _KEYS)]
    return bool(overlap(" ".join([table.variable, _ROWS, *(c.name for c in others)]), counted[1]))
