"""Which model the engine is to run: one that is on the disk, or else one to offer.

The cache holds OWNER/REPO/NAME.gguf. A file gets that name only when it is whole and checked. All before that happens
in OWNER/REPO/partial, under a lock, so that several processes can share the folder.
"""

import os
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.models.builtin import names
from mayirun.models.builtin.hugging_face import DownloadPlan, HuggingFace, ModelUnavailable
from mayirun.models.setup import Offer, amount


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    fix: str  # For when it does not load.


class ModelFinder:
    def __init__(self, model: str, cache: Path, environ: Mapping[str, str]) -> None:
        self.cache, self._environ = cache, environ
        self._file: Path | None = None
        self._candidates: tuple[names.ModelReference, ...] = ()
        if model.startswith("hf:"):
            self._candidates = (names.parse(model),)
        elif model:
            self._file = _checked(Path(os.path.expanduser(model)).absolute())  # noqa: PTH111
        else:
            self._candidates = names.DEFAULTS

    def stored(self) -> LocalModel | None:
        if self._file:
            return LocalModel(self._file.stem, self._file, "check the file, or name another with --model")
        for reference in self._candidates:
            folder = self.cache / reference.repository
            with suppress(OSError):
                if name := reference.choose(path.name for path in folder.iterdir()):
                    fix = f"if it is damaged, delete {folder / name} to download it again"
                    return LocalModel(reference.name, folder / name, fix)
        return None

    def hub(self) -> HuggingFace:
        return HuggingFace(self._environ)

    def offer(self, refused: Container[names.ModelReference] = ()) -> tuple[DownloadPlan, Offer]:
        """Asks the hub about each candidate in turn, passing over those whose files it has `refused`."""
        hub, notes = self.hub(), []
        *preferred, last = self._candidates
        for reference in preferred:
            try:
                if reference not in refused:
                    plan = hub.plan(reference)
                    break
            except ModelUnavailable:
                pass
            notes.append(f"The usual model, {reference.name}, cannot be downloaded from here.")
        else:
            plan = hub.plan(last)
        if plan.converted_size:
            notes.append(f"This one is converted once, and then takes {amount(plan.converted_size)}.")
        return plan, Offer(plan.reference.name, plan.size, plan.licence, hub.host, " ".join(notes))


def require_engine() -> None:
    if not find_spec("xllamacpp"):
        raise Refusal(
            "The built-in engine (xllamacpp) is not installed, as it has no build for some systems; "
            "start Ollama, or name a model server with --upstream."
        )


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
