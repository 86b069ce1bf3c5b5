"""A chat's folder with its executor, and ways to look at what a run did."""

import itertools
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from mayirun.execution.jobs import Job, RunEnvironment
from mayirun.execution.run_control import RunControl
from tests.support.server import wait_for

CONFINED = ["sandbox-exec"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
MODES = [*CONFINED, pytest.param("none", marks=pytest.mark.local)]
# Its loop is in C, so no interrupt reaches it.
STUCK = "import itertools; print('stuck', flush=True); sum(itertools.repeat(0))"

_records = itertools.count()


class Chat:
    def __init__(self, executor, root):
        self.executor, self.root, self.site = executor, root, root / "site"
        self.folder = executor.new_folder(root / "chats", self.site)
        self.run_env = RunEnvironment(self.folder, self.site)
        self.reports = []

    def run(self, code, *, language="python", network=False, control=None, on_report=None, **fields):
        self.record = self.root / f"record-{next(_records)}"
        self.reports = []
        control = control or RunControl()

        def report(progress):
            self.reports.append(progress)
            if on_report:
                on_report(progress, control)

        run_env = RunEnvironment(self.folder, self.site, network)
        job = Job(language, textwrap.dedent(code).strip("\n"), run_env, self.record, **fields)
        return self.executor.run(job, control, report)

    def js(self, code, **options):
        return self.run(code, language="javascript", **options)

    def value(self, code, **options):
        outcome = self.run(code, **options)
        assert outcome.state == "finished", outcome
        return text(outcome, "value")

    def stop_at_first_output(self, code, **options):
        return self.run(code, on_report=lambda _, control: control.stop(), **options)

    def run_in_background(self, code, **options):
        """Returns a future, once the code has reported something."""
        self.reports = []
        executor = ThreadPoolExecutor(1)
        future = executor.submit(self.run, code, **options)
        executor.shutdown(wait=False)
        wait_for(lambda: self.reports or future.done())
        return future

    @property
    def worker(self):
        return self.executor.worker_id(self.folder)


def text(outcome, *kinds):
    return "".join(output.text for output in outcome.outputs if not kinds or output.kind in kinds)


def notes(outcome):
    return " ".join(note.text for note in outcome.notes)


def processes_in(folder):
    """Live processes that work in a folder, found without the help of the code under test."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):  # Another test's folder may be too deep to name.
            if process.cwd().endswith(str(folder.resolve())):  # A node has it below its cache.
                found.append(process)
    return found


def make_environment(path):
    """A virtual environment with no package in it, not even pip."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return path / "bin/python"
