"""Noticing a run that worked and found nothing, which a model would otherwise report as its answer."""

import re
from collections.abc import Iterable

from mayirun.messages import Output

HINT = "The result is empty or not a number. Unless that is the true answer, check the filters and missing values."
MAX_READ = 1000  # characters; in a longer output, a gap is not the result
# Python spells one missing number `nan`. Gaps in a printed table or list are ordinary.
_EMPTY = re.compile(r"(?<!, )\bnan\b(?!,)|^(?:\[\]|NaT|<NA>|Empty DataFrame)$|\bSeries\(\[\]", re.MULTILINE)


def is_empty(outputs: Iterable[Output]) -> bool:
    printed = "\n".join(output.text for output in outputs if output.kind in ("stdout", "value", "display"))
    return len(printed) <= MAX_READ and bool(_EMPTY.search(printed))
