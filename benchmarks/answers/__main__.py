"""Scores final answers: python -m benchmarks.answers FOLDER --upstream URL --model NAME

Each attempt is kept in FOLDER with its transcript, so a stopped run goes on where it was. Use a new folder
after changing mayirun or the model.
"""

import argparse
import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path

from benchmarks.answers import arms, held_out, tuning
from benchmarks.answers.scoring import HARD, ONE_STEP, Task, is_right

SETS = {"tuning": tuning.TASKS, "held-out": held_out.TASKS}
ARMS = ("product", "tag", "bare", "alone")


def judge(folder: Path, answer: Callable[[Task], arms.Attempt], task: Task) -> bool:
    path = folder / f"{hashlib.sha256((task.earlier + task.question).encode()).hexdigest()[:12]}.json"
    if not path.exists():
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps({"question": task.question, **asdict(answer(task))}, indent=1))
        draft.rename(path)
    kept = json.loads(path.read_text())
    return is_right(task, kept["answer"], kept["cards"])


def judge_all(folder: Path, answer: Callable[[Task], arms.Attempt], tasks: Sequence[Task]) -> list[bool]:
    return [judge(folder, answer, task) for task in tasks]


def batched(tasks: Sequence[Task]) -> list[list[Task]]:
    """Tasks on one table go one after another, so that the server reads its description once."""
    batches: dict[str, list[Task]] = {}
    for task in sorted(tasks, key=lambda task: task.sheet is None):
        batches.setdefault(task.sheet.name if task.sheet else task.question, []).append(task)
    return list(batches.values())


def tally(tasks: Sequence[Task], verdicts: Sequence[bool], kinds: Sequence[str]) -> str:
    chosen = [right for task, right in zip(tasks, verdicts, strict=True) if task.kind in kinds]
    return f"{sum(chosen)}/{len(chosen)}" if chosen else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--upstream", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--jobs", type=int, default=1, help="tasks in flight at once")
    given = parser.parse_args()
    for arm in given.arms:
        with ExitStack() as stack:
            if arm in ("product", "tag"):
                opened = arms.open_product(given.upstream, given.model, "tag" if arm == "tag" else "auto")
                answer = partial(arms.product, stack.enter_context(opened))
            else:
                answer = partial(arms.bare if arm == "bare" else arms.alone, given.upstream, given.model)
            pool = stack.enter_context(ThreadPoolExecutor(given.jobs))
            for name in given.sets:
                tasks = [task for task in SETS[name] if arm != "tag" or task.kind in ONE_STEP]
                batches = batched(tasks)
                (folder := given.folder / arm / name).mkdir(parents=True, exist_ok=True)
                verdicts = pool.map(partial(judge_all, folder, answer), batches)
                count = partial(tally, list(chain(*batches)), list(chain(*verdicts)))
                kinds = ", ".join(f"{kind} {count([kind])}" for kind in ONE_STEP + HARD)
                print(f"{arm}, {name}: one-step {count(ONE_STEP)}, hard {count(HARD)} ({kinds})", flush=True)


if __name__ == "__main__":
    main()
