"""Chooses the sandbox by trying it. One that was asked for by name is never replaced by another."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution.interpreters import PythonInstallation
from mayirun.execution.sandboxes import bubblewrap, landlock, seatbelt
from mayirun.execution.sandboxes.access import Access, allow
from mayirun.execution.supervised_process import Command, Process, make_scratch

Confine = Callable[[tuple[str, ...], Access], Command]

SANDBOXES = {"bubblewrap": bubblewrap, "landlock": landlock, "sandbox-exec": seatbelt}
NAMES = ("auto", *SANDBOXES, "none")
UNCONFINED = "Code can read and change everything that you can, and use the network."
SELF_TEST_TIMEOUT = 30  # seconds

_PROBE = """
import sys
open("inside", "w").close()
for mode in ("r", "r+"):
    try:
        open(sys.argv[1], mode)
    except OSError:
        continue
    sys.exit("a file outside the sandbox could be opened")
"""


@dataclass(frozen=True)
class Sandbox:
    name: str  # "bubblewrap", "landlock", "sandbox-exec" or "none"
    detail: str  # What is in force, why anything better failed, and the fix.
    confine: Confine | None  # None when nothing may run.

    @property
    def confined(self) -> bool:
        return self.name != "none"


def unconfined(arguments: tuple[str, ...], _access: Access) -> Command:
    return Command(arguments)


def choose(wanted: str, python: PythonInstallation) -> Sandbox:
    if wanted == "none":
        detail = f"The sandbox is turned off. {UNCONFINED} Set `sandbox` to auto to turn it on."
        return Sandbox("none", detail, unconfined)
    usual = ["sandbox-exec"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    failures = []
    for name in usual if wanted == "auto" else [wanted]:
        sandbox = SANDBOXES[name]
        try:
            _self_test(sandbox.confine, python)
        except (Refusal, OSError) as error:
            failures.append(f"{name} does not work here: {str(error).rstrip('.')}. {sandbox.FIX}")
        else:
            return Sandbox(name, " ".join([sandbox.describe(), *failures]), sandbox.confine)
    if wanted == "auto":
        return Sandbox("none", " ".join([UNCONFINED, *failures]), unconfined)
    detail = f"{failures[0]} No code runs until it works or `sandbox` is set to auto."
    return Sandbox("none", detail, None)


def _self_test(confine: Confine, python: PythonInstallation) -> None:
    with tempfile.TemporaryDirectory(prefix="mayirun-") as outside:
        folder, canary = Path(outside, "folder"), Path(outside, "canary")
        folder.mkdir()
        canary.touch()
        scratch = make_scratch(Path(outside))
        access = allow(folder, scratch, python.libraries, (), network=False)
        command = confine((str(python.executable), "-I", "-S", "-c", _PROBE, str(canary)), access)
        with closing(Process(command, folder=folder, scratch=scratch, environment={}, rlimits={})) as process:
            status = process.status(timeout=SELF_TEST_TIMEOUT)
            if status == 0 and (folder / "inside").exists():
                return
            errors = ""
            with suppress(BlockingIOError):
                errors = os.read(process.stderr, 4096).decode(errors="replace").strip()
    raise Refusal(errors.splitlines()[-1] if errors else f"its self-test ended with status {status}")
