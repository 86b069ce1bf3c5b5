"""Saves a namespace's variables after each run, and brings them back in this worker or another.

Only what a run can have reached is saved again: the variables that its code names, those that their functions name,
and those that share an object with any of these. Variables that share an object are saved as one group, so that they
still share it afterwards. A name that is no identifier holds the worker's own state.
"""

from __future__ import annotations

import ast
import importlib
import io
import json
import pickle
import re
import sys
import threading
import time
import unicodedata
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from .. import magics, relations
from . import blobs, plain_data
from .descriptions import describe
from .pickling import Pickled, Saving, TooCostly, reread_project_tables

MAX_VARIABLES = 2000
SUBMODULES = "imported submodules"  # And the modules that names were taken from.
# Code with one of these words can reach a variable without naming it.
_REACH_ALL = {"globals", "locals", "vars", "eval", "exec", "__main__", "__globals__", "gc", "inspect"}
# Merely using an object of these modules changes its pickle, through caches and counters. So does using a class.
_VOLATILE = (
    "matplotlib",
    "pandas.core.groupby",
    "pandas.core.resample",
    "pandas.core.window",
    "sklearn.neighbors",
)


@dataclass(frozen=True)
class _Saved:
    identity: int
    uses: frozenset[str]
    too_costly: bool
    record: dict[str, Any]  # The fields of the app's `Variable`.


class Variables:
    def __init__(self, secrets: list[str], put_in_place: Callable[[dict[str, Any]], None]) -> None:
        self._secrets, self._put_in_place = secrets, put_in_place
        self._saved: dict[str, _Saved] = {}
        self._submodules: frozenset[str] = frozenset()

    def save(
        self, values: dict[str, Any], code: str, changed: set[str], seconds: float, rereadable: set[str]
    ) -> dict[str, Any]:
        """`code` has run since the last save, and the worker itself has replaced the variables in `changed`.

        Those in `rereadable` count as plain data: SQL must not come along to the network, but their files do.
        """
        words = set(re.findall(r"\w+", unicodedata.normalize("NFKC", code)))
        named = re.findall(r"\b\w+\.[\w.]+", code) + re.findall(r"\bfrom +(\w+) +import", code)
        self._submodules |= sys.modules.keys() & named
        values = {**values, SUBMODULES: self._submodules}
        touched, used = self._touched(values, words | changed), self._used_unsaved(code)
        earlier = self._saved
        self._saved = {name: earlier[name] for name in values if name not in touched}
        saving = Saving(time.monotonic() + seconds, self._secrets, self._submodules)
        alone: dict[str, Pickled] = {}
        # Interned, since a pickle's bytes depend on which of its equal texts are one object.
        for name in map(sys.intern, sorted(touched)):
            value, before = values[name], earlier.get(name)
            same = before if before and before.identity == id(value) and before.record["problem"] else None
            try:
                if same and same.too_costly:
                    raise TooCostly(same.record["problem"])
                if len(self._saved) + len(alone) >= MAX_VARIABLES:
                    raise TooCostly(f"there are more than {MAX_VARIABLES:,} variables")
                alone[name] = saving.pickle({name: value})
            except Exception as error:
                self._saved[name] = _unsaved(name, value, error, same)
        for group in _groups(alone):
            self._save_group({name: values[name] for name in group}, alone, saving)
        records = [self._saved[name].record for name in sorted(self._saved)]
        records = [
            {**record, "plain": True} if record["name"] in rereadable else record for record in records
        ]
        blobs.write([json.dumps(records).encode()])
        return {"ok": True, "used_unsaved": used}

    def _used_unsaved(self, code: str) -> list[str]:
        """By the code's names, and those in the functions that it names."""
        names: set[str] = set()
        with suppress(Exception):
            names = {node.id for node in ast.walk(magics.parse(code, "")) if isinstance(node, ast.Name)}
        while more := set().union(*(self._saved[name].uses for name in names & self._saved.keys())) - names:
            names |= more
        return sorted(name for name in names & self._saved.keys() if self._saved[name].record["problem"])

    def _touched(self, values: dict[str, Any], words: set[str]) -> set[str]:
        saved = self._saved
        touched = {name for name in values if name not in saved or saved[name].identity != id(values[name])}
        touched |= saved.keys() & words | saved.keys() - values.keys()
        while True:
            reached = [saved[name] for name in touched & saved.keys()]
            words = words.union(*(each.uses for each in reached))
            # Nothing is known of what an unsaved object holds, or of what another thread does.
            if (
                words & _REACH_ALL
                or threading.active_count() > 1
                or any(e.record["problem"] for e in reached)
            ):
                return set(values)
            groups = {each.record["group"] for each in reached}
            more = {name for name, each in saved.items() if name in words or each.record["group"] in groups}
            if more <= touched:
                return touched & values.keys()
            touched |= more

    def _save_group(self, values: dict[str, Any], alone: dict[str, Pickled], saving: Saving) -> None:
        try:
            whole = alone[next(iter(values))] if len(values) == 1 else saving.pickle(values)
            blobs.put(whole.chunks, whole.digest)
        except Exception as error:
            for name, value in values.items():
                if len(values) > 1:  # Better apart than not at all.
                    self._save_group({name: value}, alone, saving)
                else:
                    self._saved[name] = _unsaved(name, value, error, None)
            return
        for name, value in values.items():
            record = {
                **asdict(describe(value)),
                "name": name,
                "digest": alone[name].digest,
                "columns": saving.columns_of(value),
                "plain": plain_data.is_plain(value, alone[name].modules),
                "volatile": isinstance(value, type)
                or any(m.startswith(_VOLATILE) for m in alone[name].modules),
                "group": whole.digest,
                "parts": sorted(alone[name].parts),
                "problem": "",
            }
            self._saved[name] = _Saved(id(value), frozenset(alone[name].uses), False, record)

    def restore(self, values: dict[str, Any], records: list[dict[str, Any]]) -> dict[str, Any]:
        """Variables that are as recorded already stay. The others go first, to make room."""
        wanted = {record["name"]: record for record in records}
        kept = {
            name: saved
            for name, saved in self._saved.items()
            if name in wanted and name in values and saved.identity == id(values[name])
            if saved.record["digest"] == wanted[name]["digest"]
            and wanted[name]["group"] in ("", saved.record["group"])
        }
        groups = {wanted[name]["group"] for name in wanted.keys() - kept.keys()} - {""}
        self._saved = {name: saved for name, saved in kept.items() if saved.record["group"] not in groups}
        for name in values.keys() - self._saved.keys():
            del values[name]
        self._put_in_place(values)
        for group in sorted(groups):
            with suppress(Exception), blobs.open_blob(group) as file:
                values.update({name: value for name, value in pickle.load(file).items() if name in wanted})
        reread_project_tables.cache_clear()
        return self._adopt(values, wanted)

    def export_plain(self, values: dict[str, Any]) -> dict[str, Any]:
        return {"ok": True, "plain": plain_data.export({**values, SUBMODULES: self._submodules})}

    def import_plain(self, digest: str, records: list[dict[str, Any]]) -> dict[str, Any]:
        wanted = {r["name"] for r in records if not (r["plain"] and r["type"] == relations.TYPE_NAME)}
        values = {name: value for name, value in plain_data.load(digest).items() if name in wanted}
        return self._adopt(values, wanted)

    def _adopt(self, values: dict[str, Any], wanted: Iterable[str]) -> dict[str, Any]:
        lost = [name for name in wanted if name not in values and name.isidentifier()]
        self._submodules = values.pop(SUBMODULES, frozenset())
        for name in filter(plain_data.is_public_module, self._submodules):
            with suppress(Exception):
                importlib.import_module(name)
        self._put_in_place(values)
        return {"ok": True, "lost": lost}


def _groups(alone: dict[str, Pickled]) -> list[list[str]]:
    groups: list[tuple[list[str], set[int]]] = []
    # One that was too large to look through may share an object with any other.
    everything = set().union(*(each.objects or () for each in alone.values()), {0})
    for name, pickled in alone.items():
        names, objects = [name], set(everything if pickled.objects is None else pickled.objects)
        for other in [group for group in groups if not objects.isdisjoint(group[1])]:
            groups.remove(other)
            names += other[0]
            objects |= other[1]
        groups.append((names, objects))
    return [sorted(names) for names, _ in groups]


def _unsaved(name: str, value: Any, error: Exception, same: _Saved | None) -> _Saved:
    """Its digest only tells it from other objects of its name."""
    if isinstance(value, io.IOBase):
        with suppress(Exception):  # Or what it holds back would be written during some later run.
            value.flush()
    too_costly = isinstance(error, (TooCostly, MemoryError, OSError, blobs.HostError))
    problem = "objects of its kind cannot be saved"
    if too_costly:
        problem = (
            "there is too little room to save it" if isinstance(error, (MemoryError, OSError)) else str(error)
        )
    record = {
        **asdict(replace(describe(value), preview="")),
        "name": name,
        "digest": same.record["digest"] if same else uuid.uuid4().hex,
        "group": "",
        "problem": problem[:200],
    }
    return _Saved(id(value), frozenset(), too_costly, record)
