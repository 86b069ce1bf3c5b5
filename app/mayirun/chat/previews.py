"""Previews of files. Reading one takes libraries that hostile content may subvert, so a worker does it.

It needs no approval: it runs only mayirun's own code, without the network, on a copy in an otherwise empty folder.
"""

import os
import re
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Busy, Refusal
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import Job, RunEnvironment
from mayirun.execution.run_control import RunControl
from mayirun.masking import Masker
from mayirun.messages import Output, new_id
from mayirun.settings import MB
from mayirun.store.data_dir import DataDir
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import remove_tree

MAX_SIZE = 50 * MB
WAIT_SECONDS = 20

_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Preview:
    record: Path
    outputs: tuple[Output, ...] = ()
    problem: str = ""


def records(data: DataDir, chat: OpenChat) -> Path:
    """It holds the chat's latest preview."""
    return data.records(chat.owner, chat.id) / "previews"


def make(
    data: DataDir, executor: Executor, masker: Masker, chat: OpenChat, content: BinaryIO, name: str
) -> Preview:
    record = records(data, chat) / new_id()
    if os.fstat(content.fileno()).st_size > MAX_SIZE:
        return Preview(
            record, problem=f"Only files of up to {MAX_SIZE // MB} MB have a preview. Download it."
        )
    if not _one_at_a_time.acquire(timeout=WAIT_SECONDS):
        raise Busy("Other previews are being made; try again in a moment.")
    folder = record.with_name("copy")
    copy = "file" + re.sub(r"[^.\w]", "", PurePosixPath(name).suffix[:10], flags=re.ASCII)
    code = f"from _mayirun_worker import previews\npreviews.show({copy!r})"
    try:
        remove_tree(record.parent)
        folder.mkdir(parents=True)
        with (folder / copy).open("wb") as target:
            shutil.copyfileobj(content, target)
        job = Job(
            "python",
            code,
            RunEnvironment(folder, data.site(chat.owner)),
            record,
            local_imports=False,
            masker=masker,
        )
        outcome = executor.run(job, RunControl(), lambda _: None)
    except OSError as error:
        raise Refusal(f"No preview can be made: {safe_paths.cause(error)}") from error
    finally:
        try:
            executor.retire(folder)
            remove_tree(folder)
        finally:
            _one_at_a_time.release()
    shown = tuple(output for output in outcome.outputs if output.kind not in ("stderr", "error"))
    if outcome.state == "finished":
        return Preview(record, shown, " ".join(note.text for note in outcome.notes))
    if outcome.missing_package:
        return Preview(
            record, shown, "This preview needs the extra `analysis`: `pip install 'mayirun[analysis]'`."
        )
    errors = [output.text.strip().rpartition("\n")[2] for output in outcome.outputs if output.kind == "error"]
    cause = next(iter([*errors, *(note.text for note in outcome.notes)]), "")
    return Preview(record, shown, f"It could not be read, and may be damaged or locked. {cause[:300]}")
