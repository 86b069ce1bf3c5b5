"""The folder of models: OWNER/REPO/NAME.gguf.

A file gets that name only when it is whole and checked. All before that happens in OWNER/REPO/partial, under a
lock, so that several processes can share the folder.
"""

from pathlib import Path

from mayirun.models.builtin.names import ModelReference


class ModelCache:
    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, reference: ModelReference) -> Path:
        return self.root / reference.repository

    def find(self, reference: ModelReference) -> Path | None:
        folder = self.folder(reference)
        try:
            name = reference.choose(path.name for path in folder.iterdir())
        except OSError:
            return None
        return folder / name if name else None
