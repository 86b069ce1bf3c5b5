"""How fast code runs, side by side with `python -c`: `python benchmarks/runs.py [--sandbox NAME]`.

Times are medians of alternating samples, so a busy machine slows both sides alike. Exits with 1 if a
target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Job, Limits, Outcome, Progress, RunEnvironment
from mayirun.execution.run_control import RunControl
from mayirun.messages import Language

PLOT = "import pandas as pd\npd.DataFrame({'trees': [3, 8, 5]}, index=['oak', 'elm', 'ash']).plot.bar()\n"
SAVE = "import matplotlib.pyplot as plt\nplt.savefig('trees.png')"
FLOOD = "for _ in range(200_000): print('x' * 999)"


class Bench:
    def __init__(self, executor: LocalExecutor, root: Path) -> None:
        self.executor, self.root = executor, root
        self.chats, self.site = root / "chats", root / "site"

    def new_run_env(self) -> RunEnvironment:
        return RunEnvironment(self.executor.new_folder(self.chats, self.site), self.site)

    def run(
        self,
        run_env: RunEnvironment,
        code: str,
        language: Language = "python",
        report: Callable[[Progress], None] = lambda _: None,
    ) -> Outcome:
        outcome = self.executor.run(Job(language, code, run_env, self.root / "record"), RunControl(), report)
        if outcome.state != "finished":
            sys.exit(f"A run failed: {outcome}")
        return outcome

    def plain(self, code: str) -> None:
        subprocess.run([sys.executable, "-c", code], cwd=self.root, check=True, stdout=subprocess.DEVNULL)


def milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def compare(name: str, samples: list[tuple[float, float]]) -> bool:
    ours, plain = map(statistics.median, zip(*samples, strict=True))
    ratio = plain / ours
    return say(f"{name}: {ours:.1f} ms, python -c {plain:.1f} ms, {ratio:.1f} times faster", "5", ratio >= 5)


def say(result: str, target: str, met: bool) -> bool:
    print(f"{result} (target {target}: {'met' if met else 'MISSED'})")
    return met


def warm_run(bench: Bench) -> bool:
    ours = partial(bench.run, bench.new_run_env(), "print(1 + 1)")
    ours()
    plain = partial(bench.plain, "print(1 + 1)")
    return compare("Warm trivial run", [(milliseconds(ours), milliseconds(plain)) for _ in range(101)])


def first_plot(bench: Bench) -> bool:
    samples = []
    for _ in range(7):
        bench.executor.prepare(bench.chats, bench.site)
        run_env = bench.new_run_env()
        bench.run(run_env, "")  # Stands for the time in which a person types: the spare finishes its imports.
        ours = milliseconds(partial(bench.run, run_env, PLOT))
        samples.append((ours, milliseconds(partial(bench.plain, PLOT + SAVE))))
        bench.executor.retire(run_env.folder)
    return compare("First pandas plot of a new chat", samples)


def javascript(bench: Bench) -> bool:
    block = partial(bench.run, bench.new_run_env(), "({log}) => { log(1); return 2 }", "javascript")
    median = statistics.median(milliseconds(block) for _ in range(21))
    return say(f"Trivial JavaScript block: {median:.0f} ms", "150", median < 150)


def flood(bench: Bench) -> bool:
    run_env, server = bench.new_run_env(), psutil.Process()
    bench.run(run_env, "")
    sizes = [server.memory_info().rss]
    outcome = bench.run(run_env, FLOOD, report=lambda _: sizes.append(server.memory_info().rss))
    growth = (max(sizes) - sizes[0]) / 2**20
    return say(f"200 MB of output: {outcome.seconds:.1f} s, server grew {growth:.1f} MB", "20", growth < 20)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandbox", default="auto")
    executor = LocalExecutor(Limits(), sandbox=parser.parse_args().sandbox)
    with tempfile.TemporaryDirectory() as root, closing(executor):
        print(f"Sandbox: {executor.sandbox.name}")
        bench = Bench(executor, Path(root))
        results = [measure(bench) for measure in (flood, warm_run, first_plot, javascript)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
