"""Downloads and converts a model as the built-in engine does, and reports the converter's time and peak memory.

Usage: python benchmarks/conversion.py hf:HuggingFaceTB/SmolLM2-1.7B-Instruct EMPTY_FOLDER
"""

import os
import resource
import sys
import time
from pathlib import Path

from mayirun.models.builtin.download import Download
from mayirun.models.builtin.model_finder import ModelFinder
from mayirun.models.protocol import CancelHandle


def main(model: str, cache: str) -> None:
    finder = ModelFinder(model, Path(cache), os.environ)
    if finder.stored():
        sys.exit(f"{cache} has the model already; name an empty folder.")
    plan, _ = finder.offer()
    if not plan.converted_size:
        sys.exit(f"{model} needs no conversion.")
    began: dict[str, float] = {}

    def note(stage: str, done: int, total: int) -> None:
        began.setdefault(stage, time.monotonic())

    Download(finder.hub(), plan, finder.cache, CancelHandle(), note).run(keep=lambda: True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"download: {plan.size / 1e6:,.0f} MB in {began['converting'] - began['downloading']:.0f} s")
    print(
        f"conversion: {time.monotonic() - began['converting']:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU"
    )
    print(f"converter's peak memory: {peak / 1e6:.0f} MB, {peak / plan.size:.1%} of the weights")


if __name__ == "__main__":
    main(*sys.argv[1:])
