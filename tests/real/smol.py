"""The smallest real model, kept between runs."""

import os

import platformdirs

from mayirun.models.builtin.download import Download
from mayirun.models.builtin.model_finder import ModelFinder
from mayirun.models.protocol import CancelHandle

SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def smol_file():
    finder = ModelFinder(SMOL, platformdirs.user_cache_path("mayirun-tests") / "models", os.environ)
    if not finder.stored():
        plan, _ = finder.offer()
        Download(finder.hub(), plan, finder.cache, CancelHandle(), lambda *progress: None).run(
            keep=lambda: True
        )
    return finder.stored().path
