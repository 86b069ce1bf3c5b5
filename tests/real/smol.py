"""The smallest real model, kept between runs."""

import os

import platformdirs

from mayirun.backends.embedded.download import Download
from mayirun.backends.embedded.supply import Supply
from mayirun.backends.protocol import Line

SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def smol_file():
    supply = Supply(SMOL, platformdirs.user_cache_path("mayirun-tests") / "models", os.environ)
    if not supply.stored():
        plan, _ = supply.offer()
        folder = supply.cache.folder(plan.reference)
        Download(supply.hub(), plan, folder, Line(), lambda *progress: None).run(keep=lambda: True)
    return supply.stored().path
