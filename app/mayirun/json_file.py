"""A small JSON object on disk that several threads and processes share, and that only its owner can read."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mayirun.errors import Refusal


class JsonFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, Any]:
        try:
            content = json.loads(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise Refusal(f"{self.path} cannot be read ({error.strerror}); make it readable.") from None
        except ValueError:
            content = None
        if not isinstance(content, dict):
            raise self.damaged()
        return content

    def damaged(self) -> Refusal:
        return Refusal(f"{self.path} is damaged; restore it from a backup, or delete it.")

    @contextmanager
    def change(self) -> Iterator[dict[str, Any]]:
        """What is left in the object is written whole or not at all."""
        try:
            with self.path.with_name("settings.lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield (content := self.read())
                with tempfile.TemporaryDirectory(prefix=".writing-", dir=self.path.parent) as scratch:
                    draft = Path(scratch, self.path.name)
                    draft.touch(mode=0o600)
                    with draft.open("w") as file:
                        print(json.dumps(content, indent=1), file=file, flush=True)
                        os.fsync(file.fileno())
                    draft.replace(self.path)
        except OSError as error:
            raise Refusal(
                f"{self.path} cannot be written ({error.strerror}); free some disk space, or make it writable."
            ) from None
