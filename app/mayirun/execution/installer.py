"""Installs a package into a user's site folder with pip, outside the sandbox.

No code of the package runs here: only wheels are taken, and neither the site folder nor a chat's folder
is on pip's path. What is installed already, in the environment or the person's `sites`, keeps its version.
The new files are gathered beside the site folder and moved in only when all are there.
"""

import importlib.metadata
import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution import failure_causes
from mayirun.execution.interpreters import PythonInstallation
from mayirun.execution.jobs import Outcome, RunEnvironment
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.run_control import RunControl
from mayirun.execution.supervised_process import Command, Process, make_scratch
from mayirun.execution.worker_connection import WorkerConnection, WorkerExited

TIMEOUT = 15 * 60.0  # seconds
OLDEST_PIP = 23  # The first with a stable `--report`.
PIP_INSTALL = ("install", "--only-binary=:all:", "--no-input", "--no-user", "--progress-bar=off")
# The person's index, proxy and certificates apply; settings that choose another destination do not.
IGNORED_VARIABLES = re.compile(r"PYTHON.*|MAYIRUN_.*|RAY_.*|PIP_(TARGET|PREFIX|ROOT|USER|PYTHON|UPGRADE)")
PIP_SETTINGS = {
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
}
_VERSION = re.compile(r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9.]+)?")


class Installation:
    def __init__(self, run_env: RunEnvironment, control: RunControl, reporter: ProgressReporter) -> None:
        self._run_env, self._control, self._reporter = run_env, control, reporter

    def install(self, package: str, python: PythonInstallation, sites: Sequence[Path]) -> Outcome:
        """Several packages have spaces between them. To be called for one site folder at a time."""
        if not all(map(failure_causes.is_package_name, package.split(" "))):
            raise Refusal(f"{package[:100]!r} is not a package name. Use letters, digits, '.', '-' and '_'.")
        site = self._run_env.site
        site.mkdir(parents=True, exist_ok=True)
        with work_folder(site.parent) as work:
            present = _versions([*python.packages, *sites])
            if all(_canonical(name) in present for name in package.split()):
                note = f"{package} is installed already. Code cannot see it if that is an editable install."
                return self._reporter.finish("finished", note)
            wanted = self._resolve(package, python, present, work)
            if not self._pip(python, work, "--no-deps", "--target", str(work / "staged"), *wanted):
                raise Refusal(f"{package} could not be fetched, so nothing was installed.")
            move_in(work / "staged", site)
        return self._reporter.finish("finished", f"Installed {', '.join(wanted)}.")

    def _resolve(
        self, package: str, python: PythonInstallation, present: dict[str, str], work: Path
    ) -> list[str]:
        """What the environment lacks, as pins. `--target` alone would ignore what it has."""
        pins, plan = work / "pins.txt", work / "plan.json"
        pins.write_text("".join(f"{n}=={v}\n" for n, v in present.items() if _VERSION.fullmatch(v)))
        options = ("--quiet", "--dry-run", "--report", str(plan), "--constraint", str(pins))
        if not self._pip(python, work, *options, *package.split()):
            raise Refusal(
                f"{package} was not installed. Check the name and the connection; it also needs a wheel for "
                "this Python that fits the installed versions. Otherwise install it in an environment of "
                "your own and use `--python`."
            )
        found = [item["metadata"] for item in json.loads(plan.read_bytes())["install"]]
        return [f"{one['name']}=={one['version']}" for one in found if _canonical(one["name"]) not in present]

    def _pip(self, python: PythonInstallation, work: Path, *options: str) -> bool:
        command = Command((str(python.executable), "-E", "-u", *_find_pip(python), *PIP_INSTALL, *options))
        scratch = make_scratch(work)
        environment = {
            name: value for name, value in os.environ.items() if not IGNORED_VARIABLES.fullmatch(name)
        }
        environment |= {**PIP_SETTINGS, "TMPDIR": str(scratch / "tmp")}
        process = Process(command, folder=scratch, scratch=scratch, environment=environment, rlimits={})
        with closing(WorkerConnection(process, self._run_env)) as pip, self._control.wakeup() as wakeup:
            with suppress(WorkerExited):
                while (now := time.monotonic()) < self._reporter.started + TIMEOUT:
                    self._control.raise_if_stopped()
                    pip.receive(min(now + 1, self._reporter.due), wakeup, self._reporter.output.write)
                    self._reporter.tick()
                raise Refusal(f"The install was given up after {TIMEOUT / 60:g} minutes. Try again.")
            return process.status(timeout=30) == 0


@contextmanager
def work_folder(parent: Path) -> Iterator[Path]:
    """The scratch folder of a process that only waits, so it is removed even if the server is killed."""
    work, waiting = make_scratch(parent), Command((sys.executable, "-I", "-S", "-c", "input()"))
    with closing(Process(waiting, folder=work, scratch=work, environment={}, rlimits={})):
        yield work


def _find_pip(python: PythonInstallation) -> tuple[str, ...]:
    """The environment's own pip, which suits its Python, or else ours run by that Python."""
    major = _versions(python.packages).get("pip", "").partition(".")[0]
    if major.isdigit() and int(major) >= OLDEST_PIP:
        return "-m", "pip"
    if not (spec := importlib.util.find_spec("pip")) or not spec.origin:
        raise Refusal("Installing needs pip. Install `pip` into mayirun's environment.")
    return (str(Path(spec.origin).with_name("__pip-runner__.py")),)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _versions(folders: Iterable[Path]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions(path=[str(folder) for folder in folders]):
        fields = distribution.metadata.json
        if isinstance(name := fields.get("name"), str) and failure_causes.is_package_name(name):
            versions.setdefault(_canonical(name), str(fields.get("version")))
    return versions


def move_in(staged: Path, site: Path) -> None:
    """Merge without overwriting, and undo on failure. Records go last: they say that a package is whole."""

    def merge(source: Path, target: Path) -> None:
        for entry in sorted(source.iterdir(), key=lambda path: path.suffix == ".dist-info"):
            destination = target / entry.name
            if not destination.exists():
                entry.rename(destination)
                undo.callback(destination.rename, entry)
            elif entry.is_dir():
                merge(entry, destination)

    with ExitStack() as undo:
        merge(staged, site)
        undo.pop_all()
    os.utime(site)  # Workers take this as the sign to look again.
