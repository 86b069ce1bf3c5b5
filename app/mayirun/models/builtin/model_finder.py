"""Which model the engine is to run: one that is on the disk, or else one to offer.

The cache holds OWNER/REPO/NAME.gguf. A file gets that name only when it is whole and checked. All before that happens
in OWNER/REPO/partial, under a lock, so that several processes can share the folder.
"""

import os
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.models.builtin import names
from mayirun.models.builtin.hugging_face import DownloadPlan, HuggingFace, ModelUnavailable
from mayirun.models.builtin.program_choice import ProgramChooser
from mayirun.models.setup import Offer, amount


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    fix: str  # For when it does not load.


class ModelFinder:
    def __init__(self, model: str, cache: Path, environ: Mapping[str, str]) -> None:
        self.cache, self._environ = cache, environ
        self.programs = ProgramChooser(cache, environ)
        self.is_fixed = bool(model)  # --model names the only one to run.
        self._last_used = cache / "last-used"
        self._chosen = ""
        self._file: Path | None = None
        self._candidates: tuple[names.ModelReference, ...] = ()
        if model.startswith("hf:"):
            self._candidates = (names.parse(model),)
        elif model:
            self._file = _checked(Path(os.path.expanduser(model)).absolute())  # noqa: PTH111
        else:
            self._candidates = tuple(suggestion.reference for suggestion in names.SUGGESTED)
            with suppress(OSError, ValueError):
                self._chosen = self._last_used.read_text()

    def stored(self) -> LocalModel | None:
        """The one to run."""
        if self._file:
            return LocalModel(self._file.stem, self._file, "check the file, or name another with --model")
        cached = self.cached()
        found = [model for model in cached if model.name == self._chosen]
        for reference in self._candidates:
            files = {
                model.path.name: model
                for model in cached
                if model.path.parent == self.cache / reference.repository
            }
            found += [files[name]] if (name := reference.choose(files)) else []
        return next(iter(found if self.is_fixed else found + cached), None)

    def available(self) -> list[LocalModel]:
        """All that it may run, with `stored` first."""
        stored = self.stored()
        others = [] if self.is_fixed else [model for model in self.cached() if model != stored]
        return [stored, *others] if stored else others

    def cached(self) -> list[LocalModel]:
        """Each has its repository's name, or its file's where those would be alike."""
        paths = sorted(self.cache.glob("*/*/*.gguf"))
        short = [names.ModelReference(f"/{path.parent.name}").name for path in paths]
        return [
            LocalModel(
                name if short.count(name) == 1 else path.stem,
                path,
                f"if it is damaged, delete {path} to download it again",
            )
            for name, path in zip(short, paths, strict=True)
        ]

    def choose(self, name: str) -> None:
        self._chosen = name

    def remember(self, name: str) -> None:
        """One that has loaded is the next start's too, whatever is downloaded meanwhile."""
        if not self.is_fixed:
            self.choose(name)
            with suppress(OSError):
                self._last_used.write_text(name)

    def hub(self) -> HuggingFace:
        return HuggingFace(self._environ)

    def offer(self, refused: Container[names.ModelReference] = ()) -> tuple[DownloadPlan, Offer]:
        """Asks the hub about each candidate in turn, passing over those whose files it has `refused`."""
        hub = self.hub()
        *preferred, last = self._candidates
        for reference in preferred:
            with suppress(ModelUnavailable):
                if reference not in refused:
                    plan = hub.plan(reference)
                    break
        else:
            plan = hub.plan(last)
        notes = []
        if plan.reference != (usual := self._candidates[0]):
            notes.append(f"The usual model, {usual.name}, cannot be downloaded from here.")
        if any(one.reference == plan.reference and not one.tested for one in names.SUGGESTED):
            notes.append("This one is untested with mayirun.")
        if plan.converted_size:
            notes.append(f"It is converted once, and then takes {amount(plan.converted_size)}.")
        return plan, Offer(plan.reference.name, plan.size, plan.licence, hub.host, " ".join(notes))


def _checked(path: Path) -> Path:
    try:
        if not path.is_file():
            raise Refusal(f"There is no file at {path}; correct --model.")
        with path.open("rb") as stream:
            is_gguf = stream.read(4) == b"GGUF"
    except OSError as error:
        raise Refusal(f"{path} cannot be read ({error.strerror}); correct --model.") from None
    if not is_gguf:
        raise Refusal(f"{path} is not a GGUF model; download it again, or name another with --model.")
    return path
