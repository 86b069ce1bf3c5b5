"""The smallest real model, kept between runs."""

import os

import platformdirs

from mayirun.models.builtin.download import Download
from mayirun.models.builtin.finder import ModelFinder
from mayirun.models.protocol import CancelHandle

SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def smol_file():
    supply = ModelFinder(SMOL, platformdirs.user_cache_path("mayirun-tests") / "models", os.environ)
    if not supply.stored():
        plan, _ = supply.offer()
        folder = supply.cache.folder(plan.reference)
        Download(supply.hub(), plan, folder, CancelHandle(), lambda *progress: None).run(keep=lambda: True)
    return supply.stored().path
