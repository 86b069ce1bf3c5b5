"""Having a worker read a file, and naming the variable that it is read into."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import count
from os import SEEK_END
from pathlib import PurePosixPath

from mayirun.attached_files import File
from mayirun.errors import Refusal
from mayirun.execution.interface import Executor, NoNode
from mayirun.execution.jobs import RunEnvironment, TableSource
from mayirun.execution.load_task import MissingLibrary
from mayirun.messages import new_id
from mayirun.prompting.passage_index import PassageIndex
from mayirun.workspace.folder import Folder

_DOCUMENTS = {".pdf", ".docx", ".pptx", ".md", ".markdown", ".html", ".htm"}
_SEVERAL_TABLES = {".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".ndjson"}
_WITH_VARIABLES = {*_DOCUMENTS, *_SEVERAL_TABLES, ".csv", ".tsv", ".tab", ".txt", ".parquet"}
_CONTAINERS = {".zip", ".sqlite", ".sqlite3", ".db"}
_TAKEN_NAMES = {*dir(builtins), *keyword.kwlist, "df", "pd", "np", "plt", "sql", "math", "os", "re", "json"}


def variable_for(name: str, taken: Collection[str]) -> str:
    """`costs.csv` gives `costs`; empty for a file that is neither a table nor a document."""
    suffix = PurePosixPath(name).suffix.lower()
    noun = "text" if suffix in _DOCUMENTS else "table"
    return identifier_for(name, taken, noun) if suffix in _WITH_VARIABLES else ""


def identifier_for(name: str, taken: Collection[str], noun: str) -> str:
    path = PurePosixPath(name)
    letters = (c if f"_{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", path.stem).lower())
    stem = re.sub(r"[ _]+", "_", "".join(letters)).strip("_")[:40] or noun
    if not stem.isidentifier():
        stem = f"{noun}_{stem}"
    elif stem in _TAKEN_NAMES:
        stem += f"_{noun}"
    # A file of several tables gives names such as `costs_north`.
    starts = {other[:at] for other in taken for at, c in enumerate(other) if c == "_"}
    unusable = {*taken, *(starts if path.suffix.lower() in _SEVERAL_TABLES else ())}
    return next(v for n in count(1) if (v := stem if n == 1 else f"{stem}_{n}") not in unusable)


def variables_of(files: Iterable[File]) -> set[str]:
    return {name for file in files for name in (file.variable, *(table.variable for table in file.tables))}


def is_readable(file: File) -> bool:
    return bool(file.variable) or PurePosixPath(file.name).suffix.lower() in _CONTAINERS


def source_of(file: File) -> TableSource:
    return TableSource(file.name, file.variable, file.options, file.guessed, file.reading, file.is_relation)


def read(
    executor: Executor,
    env: RunEnvironment,
    file: File,
    index_for: Callable[[str], PassageIndex],
    others: tuple[TableSource, ...] = (),
    progress: Callable[[float], None] = lambda _: None,
) -> File:
    """The file with what was found in it, or with why nothing was. A document's text goes to its reading's index."""
    source = replace(source_of(file := replace(file, reading=new_id())), as_relation=False)
    file = replace(file, tables=(), document=None, contents=None, problem="", missing_module="")
    try:
        found = executor.read_file(env, source, others, progress)
        if found.document:
            index_for(file.reading).write(found.pages)
        with Folder(env.folder).open(file.name) as content:
            size = content.seek(0, SEEK_END)  # A run may have changed it.
    except NoNode:
        raise  # It stays unread, and is read before it is next needed.
    except MissingLibrary as missing:
        return replace(file, problem=str(missing), missing_module=missing.module)
    except Refusal as refusal:
        return replace(file, problem=str(refusal))
    return replace(file, size=size, tables=found.tables, document=found.document, contents=found.contents)
