"""Each kind of help that mayirun gives a model, with the patch that turns it off."""

from functools import partial
from unittest.mock import patch

SWITCHES = {
    "cues": partial(patch, "mayirun.prompting.cues.around", lambda text, *_: text),
    "named-rows": partial(patch, "mayirun.prompting.table_words.named_rows", lambda *_: ""),
    "whole-table": partial(patch, "mayirun.prompting.wording.MAX_WHOLE", 0),
    "hints": partial(patch, "mayirun.execution.run._hint", lambda *_: ""),
    "code-checks": partial(patch, "mayirun.prompting.code_checks.find", lambda *_: ""),
}
