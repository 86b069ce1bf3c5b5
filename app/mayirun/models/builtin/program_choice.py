"""Which build of llama.cpp runs a model: the xllamacpp wheel, or a llama-server on the PATH.

The wheel is built for the oldest processors that it serves, and for no GPU. A llama-server may be built for this
machine, or for an older one still, so the two are timed once for each model.
"""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.json_file import JsonFile
from mayirun.models.builtin.engine_process import TRIAL_SECONDS

WHEEL = "the xllamacpp wheel"
HOW_TO_GET_MORE = (
    "For a GPU or a faster CPU build, put llama.cpp's llama-server on the PATH: "
    "from its releases, from Homebrew, or built on this machine."
)
# Given a program and a limit, the seconds that it takes over a reply.
Trial = Callable[[str, float], float | None]


@dataclass(frozen=True)
class Program:
    path: str  # Empty for the wheel.
    description: str


class ProgramChooser:
    def __init__(self, cache: Path, environ: Mapping[str, str]) -> None:
        self._timings, self._search_path = JsonFile(cache / "speeds.json"), environ.get("PATH", "")

    def require_any(self) -> None:
        if not (find_spec("xllamacpp") or self._installed()):
            raise Refusal(
                "The built-in engine (xllamacpp) is not installed, as it has no build for some systems; "
                "put llama.cpp's llama-server on the PATH, start Ollama, or name a model server with --upstream."
            )

    def choose(self, model: Path, trial: Trial) -> Program:
        if not (installed := self._installed()):
            return Program("", f"{WHEEL}. {HOW_TO_GET_MORE}")
        if not (wheel := find_spec("xllamacpp")):
            return Program(installed, f"{installed}.")
        ours, theirs = self._seconds(model, [wheel.origin or "", installed], trial)
        if theirs and not ours:
            return Program(installed, f"{installed}, as {WHEEL} failed a trial.")
        if theirs and ours and theirs < ours:
            return Program(
                installed, f"{installed}, {ours / theirs:.1f} times as fast as {WHEEL} in a trial."
            )
        return Program("", f"{WHEEL}, as {installed} was slower or failed in a trial. {HOW_TO_GET_MORE}")

    def _installed(self) -> str:
        found = shutil.which("llama-server", path=self._search_path)
        return found if found and Path(found).is_absolute() else ""

    def _seconds(self, model: Path, files: list[str], trial: Trial) -> tuple[float | None, float | None]:
        """The wheel's and the program's. They are timed again when either has been replaced."""
        versions = [f"{file} {Path(file).stat().st_mtime}" for file in files]
        with suppress(Refusal):
            match self._timings.read().get(str(model)):
                case [known, float() | None as ours, float() | None as theirs] if known == versions:
                    return ours, theirs
        ours = trial("", TRIAL_SECONDS)
        theirs = trial(files[1], ours or TRIAL_SECONDS)
        if ours or theirs:
            with suppress(Refusal), self._timings.change() as timings:  # Or the next start times them again.
                timings[str(model)] = [versions, ours, theirs]
        return ours, theirs
