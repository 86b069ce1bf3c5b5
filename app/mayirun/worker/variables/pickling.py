"""Pickles that keep a namespace's meaning, and in which an unchanged column is stored only once.

Saved pickles name this module's `_load_*` functions, so those keep their names and arguments in every release.
"""

from __future__ import annotations

import copy
import datetime
import decimal
import fractions
import functools
import importlib.util
import io
import linecache
import marshal
import math
import os
import pickle
import sys
import time
import types
import zoneinfo
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Union

import cloudpickle

from ..display import is_a
from ..relations import is_relation, lasting_sql
from . import blobs, project_tables

MAX_INLINE = 64 * 1024  # bytes of a column that is not worth a file of its own
MAX_COLUMNS = 100  # A wider table is saved whole, since pandas is slow with so many separate blocks.
MAX_SEARCHED = 8 * 1024 * 1024  # bytes of a pickle, beside arrays, in which shared objects are looked for
_UNCHANGING = (
    *(str, bytes, tuple, frozenset, range, complex, decimal.Decimal, fractions.Fraction),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, zoneinfo.ZoneInfo),
    *(types.ModuleType, types.BuiltinFunctionType, types.CodeType),
)
_FUNCTION_STATE = ("__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
_CONTAINERS = (list, dict, set)
_FOLDER = f"{os.getcwd()}/"  # noqa: PTH109
_CACHED = type(functools.lru_cache(print))

Reference = Union[
    bytes, str, project_tables.Place
]  # A pickle itself, its blob's digest, or a place in a file.


class TooCostly(Exception):
    """Its text completes "It is not saved: ..."."""


@dataclass
class Pickled:
    chunks: list[Any] = field(default_factory=list)
    digest: str = ""
    parts: set[str] = field(default_factory=set)  # The blobs that it refers to.
    uses: set[str] = field(default_factory=set)  # The names in its functions.
    modules: set[str] = field(default_factory=set)  # Those of its objects' classes, outside tables.
    # The changeable objects in it by id, kept so that no other gets that id. None if there are too many.
    objects: dict[int, Any] | None = None


@dataclass(frozen=True)
class _Part:
    pickled: Pickled
    reference: Reference


class Saving:
    """One save of some variables."""

    def __init__(self, deadline: float, secrets: list[str], modules: Iterable[str]) -> None:
        self.deadline, self.secrets = deadline, [secret.encode() for secret in secrets if secret]
        # What `from library import name` gave stays the library's own: a copy of `randint` would ignore `seed`.
        self.imported = {
            id(value): (module, name)
            for module in sorted(filter(_is_library, modules))
            for name, value in vars(sys.modules[module]).items()
        }
        self._tables: dict[int, tuple[Any, list[_Part]]] = {}

    def pickle(self, value: Any, *, in_table: bool = False) -> Pickled:
        """Variables by their names, or a part of a table."""
        pickled = Pickled()
        sink = _Sink(self, pickled.chunks)
        pickler = _Pickler(sink, self, pickled, in_table)
        pickler.dump(value)
        pickled.digest = blobs.digest_of(pickled.chunks)
        if in_table and not (is_a(value, "pandas", "Series") and value.dtype == object):
            pickled.objects = {}
        elif sink.size <= MAX_SEARCHED:
            found = (
                held for _, held in pickler.memo.copy().values() if held is not value and _can_change(held)
            )
            # pandas shares arrays between tables that are apart, but not the lists in their cells.
            pickled.objects = {id(held): held for held in found if not in_table or type(held) in _CONTAINERS}
            for part in pickler.parts:
                pickled.objects.update(part.pickled.objects or {})
        elif not in_table and all(map(_is_flat, value.values())):
            pickled.objects = {id(held): held for held in value.values() if _can_change(held)}
        return pickled

    def table_parts(self, table: Any) -> list[_Part]:
        if id(table) not in self._tables:
            self._tables[id(table)] = table, [self._part(piece) for piece in _pieces(table)]
        return self._tables[id(table)][1]

    def columns_of(self, value: Any) -> dict[str, str]:
        """A short digest of each column of a table that has been pickled."""
        columns = self._tables.get(id(value), (None, []))[1][1:]
        return {str(value.columns[at])[:100]: part.pickled.digest[:16] for at, part in enumerate(columns)}

    def _part(self, piece: Any) -> _Part:
        pickled = self.pickle(piece, in_table=True)
        chunks, pickled.chunks = pickled.chunks, []
        if sum(map(len, chunks)) <= MAX_INLINE:
            return _Part(pickled, b"".join(chunks))
        if place := project_tables.places.get(pickled.digest):
            return _Part(pickled, place)
        blobs.put(chunks, pickled.digest)
        pickled.parts.add(pickled.digest)
        return _Part(pickled, pickled.digest)


class _Sink:
    """Keeps what is written, arrays without copying them."""

    def __init__(self, saving: Saving, chunks: list[Any]) -> None:
        self._saving, self._chunks = saving, chunks
        self.size = 0

    def write(self, data: Any) -> None:
        if time.monotonic() > self._saving.deadline:
            raise TooCostly("saving it takes too long")
        if isinstance(data, pickle.PickleBuffer):
            data = data.raw()
        elif any(secret in data for secret in self._saving.secrets):
            raise TooCostly("it holds a password or secret")
        else:
            self.size += len(data)
        self._chunks.append(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, sink: _Sink, saving: Saving, pickled: Pickled, in_table: bool) -> None:
        super().__init__(sink, protocol=5)
        self._saving, self._pickled, self._in_table = saving, pickled, in_table
        self.parts: list[_Part] = []

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        is_code = (
            isinstance(value, (type, types.BuiltinFunctionType)) or "function" in kind.__name__
        )  # Cython's too.
        module = getattr(value if is_code else kind, "__module__", "")
        if not is_code or module == "__main__":
            self._pickled.modules.add(str(module))
        if id(value) in self._saving.imported and (not is_code or kind is types.BuiltinFunctionType):
            return _load_imported, self._saving.imported[id(value)]
        if kind is types.FunctionType and value.__globals__ is vars(sys.modules["__main__"]):
            return self._function(value)
        if kind is types.CellType:
            return _load_cell, (), _cell_state(value), None, None, _load_attributes
        if kind is _CACHED and value.__module__ == "__main__":
            return _load_cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom)):
            if not value.closed:
                raise TypeError("an open file")
            return _load_closed_file, ()
        if is_relation(value):
            return _load_relation, (lasting_sql(value),)
        # pandas copies shared memory before it writes, but only where it has done the sharing itself.
        if not self._in_table and (is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series")):
            return self._table(value)
        if not self._in_table and _is_view(value):
            offset = value.ctypes.data - value.base.ctypes.data
            return _load_view, (value.shape, value.dtype, value.base, offset, value.strides)
        return super().reducer_override(value)

    def _function(self, function: types.FunctionType) -> Any:
        """cloudpickle would give it a copy of the variables that it uses."""
        code = function.__code__
        self._pickled.uses |= _names_in(code)
        state = {name: getattr(function, name) for name in _FUNCTION_STATE}
        with_hints = {**state, "__annotations__": function.__annotations__}
        # Later versions of marshal give other bytes when an object's count of references changes.
        compiled = importlib.util.MAGIC_NUMBER, marshal.dumps(code, 2)
        source = "".join(linecache.getlines(code.co_filename))
        arguments = (*compiled, source, function.__name__, function.__closure__)
        return _load_function, arguments, with_hints, None, None, _load_attributes

    def _table(self, table: Any) -> Any:
        parts = self._saving.table_parts(table)
        self.parts += parts
        for part in parts:
            self._pickled.parts |= part.pickled.parts
            self._pickled.uses |= part.pickled.uses
        return _load_table, tuple(part.reference for part in parts)


def _pieces(table: Any) -> list[Any]:
    """Its labels and then each column, or else the whole of it."""
    if type(table) is not sys.modules["pandas"].DataFrame or not 0 < table.shape[1] <= MAX_COLUMNS:
        return [table]
    columns = [column.reset_index(drop=True).rename(None) for _, column in table.items()]
    return [(table.index, table.columns, table.attrs), *columns]


def note_project_tables(source: str, values: dict[str, Any]) -> None:
    """From here on, a piece that is as it was just read is saved as its place in the file."""
    saving = Saving(math.inf, [], [])
    for variable, table in values.items():
        for number, piece in enumerate(_pieces(table) if is_a(table, "pandas", "DataFrame") else ()):
            project_tables.places[saving.pickle(piece, in_table=True).digest] = source, variable, number


@functools.cache
def reread_project_tables(source: str) -> dict[str, Any]:
    """Cached for one restore."""
    note_project_tables(source, values := project_tables.read(_FOLDER, source))
    return values


def _can_change(value: Any) -> bool:
    if isinstance(value, (type, types.FunctionType)):
        return value.__module__ == "__main__" or "<locals>" in value.__qualname__
    return not (isinstance(value, _UNCHANGING) or is_a(value, "numpy", "dtype"))


def _is_flat(value: Any) -> bool:
    if type(value) not in _CONTAINERS:
        return isinstance(value, (str, bytes))
    return set(map(type, value.values() if isinstance(value, dict) else value)) <= {str, bytes, int, float}


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module in sys.modules and module != "__main__" and not file.startswith(_FOLDER)


def _is_view(value: Any) -> bool:
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    if type(value) is not array or type(value.base) is not array:
        return False
    return bool(value.size and value.flags.writeable and value.base.flags.forc and not value.dtype.hasobject)


def _names_in(code: types.CodeType) -> set[str]:
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*inner)


def _cell_state(cell: types.CellType) -> dict[str, Any]:
    try:
        return {"cell_contents": cell.cell_contents}
    except ValueError:
        return {}


def _load_imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _load_cell() -> types.CellType:
    return types.CellType()


def _load_attributes(value: Any, attributes: dict[str, Any]) -> None:
    for name, attribute in attributes.items():
        setattr(value, name, attribute)


def _load_function(magic: bytes, compiled: bytes, source: str, name: str, closure: Any) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise ValueError("another version of Python compiled it")
    code = marshal.loads(compiled)
    linecache.cache[code.co_filename] = (len(source), None, source.splitlines(True), code.co_filename)
    return types.FunctionType(code, vars(sys.modules["__main__"]), name, None, closure)


def _load_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _load_closed_file() -> Any:
    with open(os.devnull) as file:  # noqa: PTH123
        return file


def _load_view(*arguments: Any) -> Any:
    return sys.modules["numpy"].ndarray(*arguments)


def _load_relation(query: str) -> Any:
    return importlib.import_module("duckdb").sql(query)


def _load_table(*references: Reference) -> Any:
    first, *columns = map(_load_part, references)
    if not columns:
        return first
    table = sys.modules["pandas"].concat(columns, axis=1)
    table.index, table.columns, table.attrs = first
    return table


def _load_part(reference: Reference) -> Any:
    if isinstance(reference, tuple):
        source, variable, number = reference
        return copy.deepcopy(_pieces(reread_project_tables(source)[variable])[number])
    if isinstance(reference, bytes):
        return pickle.loads(reference)
    with blobs.open_blob(reference) as file:
        return pickle.load(file)
