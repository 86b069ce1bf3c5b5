"""What kind of request a message is, from its English words and its figures. A wrong guess costs only a cue."""

import re

from mayirun.prompting import date_ranges
from mayirun.prompting.table_words import any_of

STORY_WORDS = 13  # From this length, a request with several figures takes several steps.

_POLITE = r"^\W*(?:(?:please|now|ok|and|can you|could you)\W+)*"
_PROSE = re.compile(
    rf"```|{_POLITE}(?:write|compose|draft|explain|translate|rewrite|suggest|why"
    r"|how (?:do|does|can|should) (?:i|you|we))\b"
    r"|^\W*thank[^?]*$",
    re.IGNORECASE,
)
_ASKING = re.compile(
    rf"\?|{_POLITE}(?:what|which|who|when|how|find|give|show|list|tell|compare|summari[sz]e)\b", re.IGNORECASE
)
_ORDER = re.compile(
    rf"{_POLITE}(?:calculate|compute|evaluate|solve|work\s(?:\w+\s)?out|count|reverse|sort|capitali[sz]e|plot|run)\b"
    r"|\b(?:us(?:e|ing)|with) (?:python|code)\b|\b(?:make|create|draw|show|save|list|read|delete|rename)\b.{0,60}"
    r"(?:\b(?:chart|plot|graph|histogram|files?|folder)\b|\w\.[a-z]{2,4}\b)",
    re.IGNORECASE,
)
_MATHS = any_of(
    r"calculat\w+ comput(?:e|ing) work\s(?:\w+\s)?out sum total add subtract average mean median mode deviation "
    r"variance factor\w* primes? root squared? cubed? power divi\w+ multipl\w+ times plus minus percent\w* double "
    r"half halve round\w* sine? cos(?:ine)? tan(?:gent)? log(?:arithm)? ln sqrt fibonacci digits? binary hex\w* "
    r"roman convert leap even odd area volume circumference how\s(?:many|much|long|old|far)"
)
_NUMBER_WORD = any_of(
    r"two three four five six seven eight nine ten eleven twelve "
    r"\w+teen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million pi"
)
_OPERATOR = re.compile(r"\d\s*(?:[+*^×÷/]|\s[-x]\s)\s*[\d(]|\d[!%]|√|\w\(\d")
# A year, an ordinal, or the number in a name such as Apollo 11, is seldom something to compute with.
_NO_FIGURE = re.compile(
    r"\b(?:1\d|20)\d\d\b|\d+(?:st|nd|rd|th|s)\b|(?<=\w )[A-Z]\w+ \d\d?\b|\b[A-Za-z]+-?\d+"
)
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_CALENDAR = any_of(r"days? weeks? weekday date months hours minutes age old")
_TEXT_WORK = any_of(
    r"backwards? reversed? palindromes? (?:upper|lower)\s?case alphabetical\w* base64 sha-?\d+ md5"
)
_TEXT_MEASURE = any_of(
    r"how\s(?:many|long|often) count number\sof length longest shortest "
    r"most\s(?:common|frequent\w*|often) \d+(?:st|nd|rd|th)"
)
_TEXT_UNIT = any_of(r"letters? vowels? consonants? characters words? string [b-z]'s appears? occur\w*")
_TEXT_GIVEN = re.compile(
    r"(?<!\w)['\"“‘]\w|:\s|\b(?:words?|string|sentence|phrase|text|spell\w*)\b", re.IGNORECASE
)
_GOES_ON = re.compile(
    r"^\W*(?:and|now|same|(?:what|how) about|what if)\b|\b(?:again|instead)\b", re.IGNORECASE
)
_CLOCK = any_of(
    r"how\smany\s(?:seconds|minutes|hours) (?:days|weeks)\s(?:\w+\s){0,3}(?:until|till|since) today's\sdate "
    r"(?:day|date|time)\sis\sit"
)
_NOTATION = re.compile(
    r"\d (?:in|as) (?:an? )?(?:binary|hex|octal|roman|base|scientific|fraction)", re.IGNORECASE
)
_WHAT_IS = re.compile(r"^\W*what(?:['’]?s| is)\b", re.IGNORECASE)
_CHART = any_of("plot chart graph histogram")
_DRAWING = re.compile(
    rf"{_POLITE}(?:plot|graph|chart)\b|\b(?:make|create|draw|show)\b.{{0,60}}\b(?:chart|plot|graph|histogram)\b",
    re.I,
)
_TOPICS = {
    "spread": any_of(r"deviation variance std\w*"),
    "compounding": any_of(r"compound\w*\s(?:monthly|quarterly|daily|weekly|semi\S+|twice)"),
    "until": re.compile(
        r"\A(?=.*(?:%|percent))(?=.*\bhow (?:long|many (?:\w+ )?(?:years|months|weeks|days)))", re.I | re.S
    ),
    "weekday": any_of(
        r"(?:which|what)\sweekday day\sof\sthe\sweek (?:which|what)\sday\s(?:was|is|will|did|does)"
    ),
    "median": any_of("median"),
    "degrees": re.compile(r"\A(?=.*\b(?:sine?|cos|cosine|tan|tangent)\b)(?=.*(?:degrees|°))", re.I | re.S),
}


def is_prose(text: str) -> bool:
    """Writing, explaining or thanking, where figures and columns are only spoken of."""
    return bool(_PROSE.search(text)) and not _NOTATION.search(text)


def is_maths(text: str) -> bool:
    return bool(_MATHS.search(text))


def is_chart(text: str) -> bool:
    return bool(_CHART.search(text))


def asks_for_chart(text: str) -> bool:
    """Stricter, for a request with no table: a plot may be land."""
    return bool(_DRAWING.search(text))


def brings_its_figures(text: str) -> bool:
    return len(_FIGURE.findall(date_ranges.without_times(text))) > 1 and bool(
        _MATHS.search(text) or _OPERATOR.search(text)
    )


def is_question(text: str) -> bool:
    return bool(_ASKING.search(text) or _MATHS.search(text) or _ORDER.search(text))


def is_text_work(text: str) -> bool:
    changed = _TEXT_WORK.search(text) and (_TEXT_GIVEN.search(text) or len(text.split()) < 7)
    return bool(changed or (_TEXT_MEASURE.search(text) and _TEXT_UNIT.search(text)))


def needs_code(text: str, after_code: bool) -> bool:
    figures, maths = _FIGURE.findall(_NO_FIGURE.sub("", text)), bool(_MATHS.search(text))
    has_digit = bool(_FIGURE.search(text))
    return bool(
        _ORDER.search(text)
        or _OPERATOR.search(text)
        or _CLOCK.search(text)
        or (figures and _WHAT_IS.search(text))
        or (len(figures) > 1 and (is_question(text) or len(text.split()) < STORY_WORDS))
        or (maths and (has_digit or _NUMBER_WORD.search(text)))
        or (_ASKING.search(text) and any(len(figure) > 2 for figure in figures))
        or (_CALENDAR.search(text) and has_digit and date_ranges.is_named(text))
        or is_text_work(text)
        or (after_code and (maths or figures or _GOES_ON.search(text)))
    )


def topics(text: str) -> list[str]:
    return [name for name, pattern in _TOPICS.items() if pattern.search(text)]


def is_story(text: str) -> bool:
    figures = _FIGURE.findall(date_ranges.without_times(text))
    return len(figures) > 1 and len(re.findall(r"[^\W\d]+", text)) >= STORY_WORDS
