"""Each kind of help that mayirun gives a model, with the patch that turns it off."""

from functools import partial
from unittest.mock import patch

SWITCHES = {
    "cues": partial(patch, "mayirun.prompting.cues.around", lambda text, *_: text),
    "code-checks": partial(patch, "mayirun.prompting.code_checks.find", lambda *_: ""),
}
