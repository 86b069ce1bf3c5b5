"""Scores final answers to a folder of question sets.

RESULTS keeps each attempt with its transcript, so a stopped run goes on where it was. After changing mayirun, give
the run a new --name: requests that have not changed are answered from the replies that RESULTS also keeps.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from statistics import median

from benchmarks.answers import arms, questions
from benchmarks.answers.help_switches import SWITCHES
from benchmarks.answers.questions import SMALL_TALK, Question
from benchmarks.answers.reply_cache import ReplyCache
from benchmarks.answers.scoring import interval, is_right
from mayirun.settings import Settings
from mayirun.wiring import wire

ARMS = {"product": arms.product, "bare": arms.bare, "alone": arms.alone}


@contextmanager
def open_arm(arm: str, options: argparse.Namespace) -> Iterator[Callable[[Question], dict]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(data_dir=folder, upstream=options.upstream, model=options.model)
        services = stack.enter_context(wire(settings, os.environ))
        services.servers.await_ready(lambda: False, lambda _: None)
        backend = services.servers.find("")[0].backend
        cache = ReplyCache(options.results / "replies", backend.stream)
        backend.stream = cache.stream
        for name in options.without:
            stack.enter_context(SWITCHES[name]())

        def answer(question: Question) -> dict:
            started = time.perf_counter() + cache.saved_seconds
            attempt = ARMS[arm](services, question)
            seconds = time.perf_counter() + cache.saved_seconds - started
            return {"id": question.id, "seconds": seconds, **asdict(attempt)}

        yield answer


def summary(asked: list[Question], attempts: dict[str, dict]) -> str:
    right, wrong = [], []
    for question in asked:
        attempt = attempts[question.id]
        passed = is_right(question, attempt["answer"]) if question.answers else not attempt["cards"]
        (right if passed else wrong).append(attempt)
    low, high = interval(len(right), len(asked))
    answered = [one for one in wrong if one["answer"]]
    cells = [
        f"{len(right)} of {len(asked)}, {len(right) / len(asked):.0%} ({low:.0%} to {high:.0%})",
        f"{median(one['seconds'] for one in right + wrong):.0f}",
        str(sum(one["ran"] for one in right + wrong)),
        *(f"{sum(one['warned'] for one in group)} of {len(group)}" for group in (answered, right)),
    ]
    return " | ".join(cells)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.answers", description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("results", type=Path, help="a folder, for one model")
    parser.add_argument("--model", required=True)
    parser.add_argument("--upstream", default="", help="not needed for a GGUF file")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--sets", nargs="+", help="names of sets, or 'talk' for small talk; all by default")
    parser.add_argument("--part", choices=questions.PARTS, default="tuning")
    parser.add_argument("--count", type=int, default=30, help="questions of each set")
    parser.add_argument("--without", nargs="+", choices=SWITCHES, default=[], help="kinds of help")
    parser.add_argument("--name", default="product", help="of this version of mayirun")
    return parser.parse_args()


def main() -> None:
    options = parse()
    options.results.mkdir(parents=True, exist_ok=True)
    sets = {
        name: SMALL_TALK
        if name == "talk"
        else questions.split(questions.read(options.questions, name), options.part)[: options.count]
        for name in options.sets or [*sorted(path.stem for path in options.questions.glob("*.jsonl")), "talk"]
    }
    print("| Arm | Set | Right (95% interval) | Median seconds | Ran code | Warned: wrong | Warned: right |")
    for arm in options.arms:
        label = "-without-".join([options.name, *options.without]) if arm == "product" else arm
        with open_arm(arm, options) as answer, (options.results / f"{label}.jsonl").open("a+") as file:
            file.seek(0)
            attempts = {one["id"]: one for one in map(json.loads, file)}
            for name, asked in sets.items():
                for question in asked:
                    if question.id not in attempts:
                        attempts[question.id] = answer(question)
                        print(json.dumps(attempts[question.id]), file=file, flush=True)
                print(f"| {label} | {name} | {summary(asked, attempts)} |", flush=True)


if __name__ == "__main__":
    main()
