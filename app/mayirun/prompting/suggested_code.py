"""Tells a small model which rows of a table a question means, and what it wants them grouped by.

Left alone, such a model drops a filter, compares a date with a month's name, and takes the largest row for
the largest total. It copies what it is shown, so a lead holds only what the words leave little doubt about.
The model still writes the code, and the person still reads and approves it.
"""

import re

from mayirun.messages import Table
from mayirun.prompting import date_ranges, question_kinds, table_words
from mayirun.prompting.table_words import any_of, meant, of_type, overlap
from mayirun.prompting.wording import MAX_COLUMNS, say

MAX_CHOICES = 8

_CONTRAST = any_of(
    r"not \w+n't non except\w* exclud\w+ without outside other apart besides rest versus vs compar\w+ "
    r"difference ratio change[ds]? increas\w+ decreas\w+ gr[eo]w\w* than(?!\s[$€£]?\d)"
)
_GOES_ON = re.compile(
    r"^\W*(?:and|now|only|just|same|(?:what|how) about)\b|\bof (?:that|those|these|them)\b", re.I
)
_REFERS = any_of("that those these them they their its he she his her")
_SHARE = any_of(r"share percent\w* proportion fraction")
_SIGNS = {"over|above|more than|greater than": ">", "under|below|less than|fewer than": "<"}
_SIGNS |= {"at least": ">=", "at most": "<="}
_THRESHOLD = re.compile(
    rf"\b({'|'.join(_SIGNS)}) [$€£]?(\d+(?:,\d{{3}})*(?:\.\d+)?)(k?)\b(?!%)", re.IGNORECASE | re.ASCII
)
_CHOOSING = any_of(r"which who whose where what top bottom")
_MOST = any_of(
    r"most top best more (?!inter|requ|sugg|inv|harv|lat|earli|old|new|young|fast|quick|slow)[a-z]{3,}est"
)
_LEAST = any_of(
    r"(?<!at\s)least fewest lowest smallest cheapest shortest coldest coolest driest quietest bottom less"
)
_EITHER = any_of("fastest quickest slowest worst")  # Which end that is depends on what the column measures.
_SINGLE = any_of(r"single individual expensive cheapest recent\w* day date")
_AVERAGE = any_of(r"average mean avg typical\w*")
_TOTAL = any_of(r"totals? sum combined overall altogether")
# Not to be summed.
_LEVELS = any_of("price score grade mark rating rate temp temperature age speed height percent")
_OFTEN = any_of(r"often common\w* frequent\w*")
_PLACE = re.compile(r"\b(second|2nd|third|3rd)\b(?! (?:quarter|half|of))", re.IGNORECASE)
_COUNTS = {"two": "2", "three": "3", "four": "4", "five": "5", "ten": "10"}
_COUNT = re.compile(
    rf"\b(?:top|bottom|which|are (?:the|our|my)) (\d\d?|{'|'.join(_COUNTS)})\b", re.IGNORECASE
)
_PARTS = {"month": "month_name()", "year": "year", "quarter": "quarter"}
_PARTS |= {"weekday": "day_name()", "day of the week": "day_name()"}
_BY = r"(?:which|what|per|each|every|by|top(?: (?:\d+|two|three|four|five|ten))?|\w+est(?:[- ]\w+ing)?|most \w+)"
_PERIOD = re.compile(rf"\b{_BY} ({'|'.join(_PARTS)})s?\b", re.IGNORECASE | re.ASCII)


def suggest(question: str, earlier: str, table: Table) -> list[str]:
    """`earlier` is the question before it, whose conditions may still hold."""
    frame, contrast = table.variable, bool(_CONTRAST.search(question))
    found = {} if contrast else _conditions(question, table)
    refers = bool(earlier and _REFERS.search(question))
    if found and _GOES_ON.search(question) and not _CONTRAST.search(earlier):
        refers = bool(refers and _pick(earlier))  # "Of those" may mean a winner, which no condition names.
        found, question = _conditions(earlier, table) | found, f"{earlier} {question}"
    tests = [test for tests in found.values() for test in tests]
    test = tests[0] if len(tests) == 1 else " & ".join(f"({test})" for test in tests)
    dates = of_type(table, "date", "datetime")
    undated = date_ranges.is_named(question) and not any(c.name in found for c in table_words.times(table))
    factors = table_words.factors(question, table) or ()
    value = " * ".join(f"{frame}[{factor.name!r}]" for factor in factors)

    # Given a start, a small model adds nothing to it. So where something is missing, it gets only the parts.
    if contrast or refers or (undated and table_words.times(table)) or _says_more(question, table):
        return [
            *([say("cue", "condition", code=test)] if tests else []),
            *([say("cue", "dates", code=f"{frame}[{dates[0].name!r}]")] if undated and dates else []),
            *([say("cue", "value", code=value)] if value else []),
        ]
    rows = (f"{frame}[{test}]" if tests else frame) + (f".assign(value={value})" if value else "")
    column = table_words.amount(question, table)
    finish = _grouping(question, table, "value" if value else column.name if column else "?")
    finish = (
        ""
        if question_kinds.is_chart(question)
        else finish or _total(question, table, bool(value), bool(tests))
    )
    if rows != frame:
        leads = [say("cue", "rows_then" if finish else "rows", code=rows, finish=f"rows{finish}")]
    else:
        leads = [say("cue", "finish", finish=frame + finish)] if finish else []
    # A model favours the first choice, and a column of few values is the likeliest to group by.
    labels = sorted(of_type(table, "text"), key=lambda column: len(column.values) or table.rows)
    for blank, columns in (("groupby('?')", labels), ("['?']", table_words.amounts(table))):
        if blank in finish:
            names = " or ".join(repr(column.name) for column in columns[:MAX_CHOICES])
            leads.append(say("cue", "blank", blank=blank, names=names))
    return leads


def _conditions(question: str, table: Table) -> dict[str, list[str]]:
    frame, found = table.variable, {}
    for name, values in table_words.values(question, table).items():
        test = f" == {values[0]!r}" if len(values) == 1 else f".isin({values!r})"
        found[name] = [f"{frame}[{name!r}]{test}"]
    when = meant(question, of_type(table, "date", "datetime"))
    if when and (
        tests := date_ranges.conditions(question, f"{frame}[{when.name!r}]", when.type == "datetime")
    ):
        found[when.name] = tests
    elif (year := table_words.year(table)) and not when and (test := date_ranges.year_test(question)):
        found[year.name] = [f"{frame}[{year.name!r}]{test}"]
    if threshold := _threshold(question, table):
        found[""] = [threshold]
    return found


def _threshold(question: str, table: Table) -> str:
    """Only in a count: elsewhere it may be meant for a group's total."""
    limits = _THRESHOLD.findall(question)
    if (
        len(limits) != 1
        or not table_words.counts_rows(question, table)
        or table_words.factors(question, table)
    ):
        return ""
    (words, figure, thousands), column = limits[0], table_words.amount(question, table)
    sign = next(sign for pattern, sign in _SIGNS.items() if re.fullmatch(pattern, words.lower()))
    limit = float(figure.replace(",", "")) * (1000 if thousands else 1)
    return f"{table.variable}[{column.name!r}] {sign} {limit:.15g}" if column else ""


def _says_more(question: str, table: Table) -> bool:
    """Whether a name or a figure is left over, which may be one more condition."""
    rest = _COUNT.sub("", date_ranges.without_times(question))
    if _threshold(question, table):
        rest = _THRESHOLD.sub("", rest)
    named = [value for values in table_words.values(question, table).values() for value in values]
    known = set(
        table_words.words(
            " ".join([*named, *(c.name for c in table.columns[:MAX_COLUMNS]), table.variable, "I"])
        )
    )
    marked = re.findall(r"(?<=[\w,] )[A-Z]\w+|(?<= ['\"“‘])\w+|\b\d\w*", rest)
    return bool(set(table_words.words(" ".join(marked))) - known)


def _total(question: str, table: Table, valued: bool, filtered: bool) -> str:
    """Where a small model would count the rows, or print each one."""
    if _SHARE.search(question) or _MOST.search(question) or _LEAST.search(question):
        return ""
    if valued:
        return f"['value'].{_measure(question, 'value', False)}()"
    pieces = re.search(r"\bhow many\b", question, re.IGNORECASE) and table_words.PIECES.search(question)
    count = table_words.quantity(table)
    plain = not re.search(r"\b(?:different|distinct|unique|days)\b", question) and not _AVERAGE.search(
        question
    )
    if filtered and pieces and count and plain and not table_words.counts_rows(question, table):
        return f"[{count.name!r}].sum()"
    return ""


def _grouping(question: str, table: Table, amount: str) -> str:
    pick = _pick(question)
    if not (key := _group_key(question, table, bool(pick))):
        return ""
    if _OFTEN.search(question) or table_words.counts_rows(question, table):
        return f".groupby({key}).size(){pick}"
    if not table_words.amounts(table):
        return ""
    return f".groupby({key})[{amount!r}].{_measure(question, amount, bool(pick))}(){pick}"


def _measure(question: str, amount: str, ranks: bool) -> str:
    if "median" in question.lower():
        return "median"
    if _AVERAGE.search(question):
        return "mean"
    if _TOTAL.search(question):
        return "sum"
    level = _LEVELS.search(" ".join(table_words.words(question if amount == "?" else amount)))
    if level or (not ranks and _pick(f"what {question}")) or re.search(r"\b(?:max|min)imum\b", question):
        return "min" if _LEAST.search(question) or "minim" in question else "max"
    return "sum"


def _group_key(question: str, table: Table, ranks: bool) -> str:
    when = meant(question, of_type(table, "date", "datetime"))
    if when and (period := _PERIOD.search(question)):
        return f"{table.variable}[{when.name!r}].dt.{_PARTS[period[1].lower()]}"
    if _SINGLE.search(question):
        return ""
    filtered = {name for name, values in table_words.values(question, table).items() if len(values) == 1}
    labels = [column for column in of_type(table, "text") if column.name not in filtered]
    years = [year] if (year := table_words.year(table)) else []
    after = " ".join(re.findall(rf"\b{_BY} (?=(\w+(?: \w+)?))", question, re.IGNORECASE))
    after += "".join(f" {word}" for word in re.findall(r"\b(\w+) (?:with|has|had) the\b", question))
    label = meant(after, [column for column in labels + years if overlap(column.name, after)])
    if not label and ranks and re.search(r"\bwho\b", question, re.IGNORECASE):
        label = table_words.person(labels)
    if label:
        return repr(label.name)
    # "What is the highest price?" asks for a figure, and "Which order was the largest?" for a row.
    for_row = re.match(r"\W*what(?:'s| is| was)", question, re.I) or overlap(
        table.variable, after.partition(" ")[0]
    )
    if not labels or not ranks or for_row:
        return ""
    return repr("?" if len(labels) > 1 else labels[0].name)


def _pick(question: str) -> str:
    """Only the end of a ranking that is asked for, since a small model misreads a longer list."""
    if not _CHOOSING.search(question):
        return ""
    least, place, count = _LEAST.search(question), _PLACE.search(question), _COUNT.search(question)
    end = "nsmallest" if least else "nlargest"
    if place:
        return f".{end}({2 if place[1].lower() in ('second', '2nd') else 3}).tail(1)"
    if _EITHER.search(question):
        return ".sort_values()"
    if least or _MOST.search(question):
        return f".{end}({_COUNTS.get(count[1].lower(), count[1]) if count else 1})"
    return ""
