"""The stretch of time that a question names, as a pandas condition. Where that is in doubt, there is none."""

import re
from dataclasses import dataclass

_NAMES = "january february march april may june july august september october november december"
_WEEKDAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_ORDINALS = {"first": 1, "1st": 1, "second": 2, "2nd": 2, "third": 3, "3rd": 3, "fourth": 4, "4th": 4}
_MONTHS = {name[:3]: number for number, name in enumerate(_NAMES.split(), 1)}
_MONTH = "|".join([*_NAMES.split(), "sept", *_MONTHS])
_DAY, _YEAR = r"(?:[12]\d|3[01]|0?[1-9])(?!\d)", r"(?:19|20)\d\d"
_TIME = re.compile(
    rf"""\b(?:
        (?P<iso>{_YEAR}-[01]\d(?:-[0-3]\d)?)
      | (?:
            (?:(?P<day>{_DAY})(?:st|nd|rd|th)?\ (?:of\ )?)?
            (?P<month>{_MONTH})\b(?!\ (?:i|we|be|have)\b)
            (?:\ (?P<later_day>{_DAY})(?:st|nd|rd|th)?)?
          | q(?P<quarter>[1-4])
          | (?P<ordinal>{"|".join(_ORDINALS)})\ (?P<share>quarter|half)
        )(?:,?\ (?:of\ )?(?P<year>{_YEAR}))?
      | (?<![$€£.,/-])(?<!than\ )(?<!over\ )(?<!under\ )(?<!above\ )(?<!below\ )(?P<lone_year>{_YEAR})
    )\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_VAGUE = re.compile(
    r"\b(?:(?:first(?!\squarter)|last|past|this|next|final)\s(?:\w+\s)?(?:days?|weeks?|months?|quarters?|years?)"
    r"|spring|summer|autumn|winter|mid|early|late)\b|\d[/.]\d+[/.]\d"
)
_SYNONYMS = {
    r"(?:last|final) (?:quarter|three months|3 months) of": "fourth quarter of",
    r"first (?:three|3) months of": "first quarter of",
    r"first (?:six|6) months of": "first half of",
}
# The words before a time, most specific first.
_BOUNDS = {
    r"(?:on or after|(?:after|since|from) the (?:start|beginning) of|since|starting(?: in| on| from)?)": ">=",
    r"(?:on or before|(?:before|by|until|to) the end of|until|till|through|up to(?: and including)?)": "<=",
    r"(?:before|prior to|earlier than)(?: the (?:start|beginning) of)?": "<",
    r"(?:after|later than|since the end of)(?: the end of)?": ">",
}


@dataclass(frozen=True)
class _Time:
    year: int = 0
    quarter: int = 0
    month: int = 0
    day: int = 0

    def key(self, dates: str, timed: bool) -> tuple[str, object]:
        """What to compare, and with which value."""
        if self.day and self.year:
            return dates + (".dt.normalize()" if timed else ""), f"{self.year}-{self.month:02}-{self.day:02}"
        if self.day:
            return f"{dates}.dt.strftime('%m-%d')", f"{self.month:02}-{self.day:02}"
        if self.year and self.month:
            return f"{dates}.dt.to_period('M')", f"{self.year}-{self.month:02}"
        if self.year and self.quarter:
            return f"{dates}.dt.to_period('Q')", f"{self.year}Q{self.quarter}"
        part = "month" if self.month else "quarter" if self.quarter else "year"
        return f"{dates}.dt.{part}", self.month or self.quarter or self.year


def is_named(question: str) -> bool:
    return bool(_TIME.search(question) or _VAGUE.search(question.lower()))


def without_times(question: str) -> str:
    return _TIME.sub("", question)


def conditions(question: str, dates: str, timed: bool) -> list[str]:
    """`dates` is the code for a column of dates, which is `timed` if they have times of day."""
    text = " ".join(question.lower().split())
    for words, same in _SYNONYMS.items():
        text = re.sub(words, same, text)
    found = list(_TIME.finditer(text))
    if _VAGUE.search(text) or len(found) > 2:
        return []
    days = _weekdays(text, dates)
    if not found:
        return days
    before, after = text[: found[0].start()].removesuffix("the "), text[found[-1].end() :]
    # In "from March to May 2024", the year is that of both.
    year = next((time.year for match in reversed(found) if (time := _times(match)[0]).year), 0)
    keys = [time.key(dates, timed) for match in found for time in _times(match, year)]
    (key, first), (last_key, last) = keys[0], keys[-1]
    bound = next((sign for words, sign in _BOUNDS.items() if re.search(rf"\b{words} $", before)), "")
    if len(keys) == 1:
        onward = re.match(r",? (?:onwards?|on\W*$|(?:or|and) (?:later|after))", after)
        backward = re.match(r",? (?:or|and) (?:earlier|before)", after)
        return [f"{key} {'>=' if onward else '<=' if backward else bound or '=='} {first!r}", *days]
    if key != last_key or bound not in ("", ">=") or str(first).zfill(4) > str(last).zfill(4):
        return []
    link = text[found[0].end() : found[-1].start()].removesuffix("the ").strip()
    spans = link in ("to", "until", "through", "-", "–") or (link == "and" and before.endswith("between "))
    if len(keys) == 2 and (spans or (len(found) == 1 and not bound)):
        return [f"{key}.between({first!r}, {last!r})", *days]
    return []


def year_test(question: str) -> str:
    """For a column that holds years as numbers."""
    tests = conditions(question, "", timed=False)
    return tests[0].removeprefix(".dt.year") if len(tests) == 1 and tests[0].startswith(".dt.year") else ""


def _times(match: re.Match[str], year: int = 0) -> list[_Time]:
    """One time, or the two quarters of a half year."""
    if match["iso"]:
        parts = [*map(int, match["iso"].split("-")), 0]
        return [_Time(parts[0], 0, parts[1], parts[2])]
    year = int(match["year"] or match["lone_year"] or year)
    if match["month"]:
        return [_Time(year, 0, _MONTHS[match["month"][:3]], int(match["day"] or match["later_day"] or 0))]
    number = int(match["quarter"] or _ORDINALS.get(match["ordinal"], 0))
    quarters = (2 * number - 1, 2 * number) if match["share"] == "half" else (number,)
    return [_Time(year, quarter) for quarter in quarters]


def _weekdays(text: str, dates: str) -> list[str]:
    match re.findall(rf"\b(weekend|weekday(?=s)|{_WEEKDAYS})s?\b", text):
        case ["weekend"]:
            return [f"{dates}.dt.day_of_week >= 5"]
        case ["weekday"]:
            return [f"{dates}.dt.day_of_week < 5"]
        case [name]:
            return [f"{dates}.dt.day_name() == {name.title()!r}"]
    return []
