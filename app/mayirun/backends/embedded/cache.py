"""The folder of models: OWNER/REPO/NAME.gguf.

A file gets that name only when it is whole and checked. All before that happens in OWNER/REPO/partial, under a
lock, so that several processes can share the folder.
"""

from pathlib import Path

from mayirun.backends.embedded.names import Reference


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, reference: Reference) -> Path:
        return self.root / reference.repository

    def find(self, reference: Reference) -> Path | None:
        folder = self.folder(reference)
        try:
            name = reference.choose(path.name for path in folder.iterdir())
        except OSError:
            return None
        return folder / name if name else None
