"""`kill -9` at seeded moments: one of each kind, or as many as KILLS says. KILL_SEED chooses others.

KILLS=100 scripts/test tests/faults/test_kills.py -s
"""

import os
import random
import sys
from collections import Counter

import pytest

from tests.faults.moments import MOMENTS
from tests.faults.trial import Trial

KILLS = int(os.environ.get("KILLS", len(MOMENTS)))
SEED = os.environ.get("KILL_SEED", "1")
ATTEMPTS = 8  # A moment can pass before the signal arrives. Such a kill is checked too, but not counted.


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_nothing_is_lost_and_nothing_runs_twice(tmp_path, model):
    trial, landings = Trial(tmp_path, model), Counter()
    try:
        for number in range(KILLS):
            lap, moment = divmod(number, len(MOMENTS))
            for attempt in range(ATTEMPTS):
                mark = f"k{moment}a{attempt}n{lap}x"
                landed = MOMENTS[moment](trial, random.Random(f"{SEED} {mark}"), mark)
                trial.check_nothing_ran_twice()
                landings[landed or "too late"] += 1
                print(f"kill {number + 1}, seed {SEED}: {landed or 'too late'}")
                if landed:
                    break
            assert landed, f"No kill landed in {MOMENTS[moment].__name__}."
    finally:
        trial.server.stop()
    print(*(f"{count:4} {moment}" for moment, count in sorted(landings.items())), sep="\n")
