"""Noticing a run that worked and found nothing, which a model would otherwise report as its answer."""

import re
from collections.abc import Iterable

from mayirun.messages import Output

MAX_READ = 1000  # characters; in a longer output, a gap is not the result
# Python spells one missing number `nan`. Gaps in a printed table or list are ordinary.
_NAN = re.compile(r"(?<![,'.\d] )\bnan\b(?![, ] ?[\w'])|^(?:NaT|<NA>)$|\A\d+ +NaN\nName: ", re.MULTILINE)
_EMPTY = re.compile(r"\A\[\]$|^Empty DataFrame$|\bSeries\(\[\]", re.MULTILINE)


def hint(outputs: Iterable[Output], nan_hint: str) -> str:
    printed = "\n".join(output.text for output in outputs if output.kind in ("stdout", "value", "display"))
    if len(printed) > MAX_READ:
        return ""
    if _NAN.search(printed):
        return f"The result is a missing value. {nan_hint or 'Print the rows that it should come from.'}"
    if _EMPTY.search(printed):
        return "The result is empty. Use a looser filter, and print whole rows."
    return ""
