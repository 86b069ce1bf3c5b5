"""Carries plain data from a worker without the network to one that has it, where none of it may execute.

The pickle may call only `build`, which makes a value from texts, numbers and lists. It never hands out a class, a dtype
or a module, so a forged pickle has nothing to call or to alter. Libraries are carried beside it, by name.
"""

from __future__ import annotations

import collections
import datetime
import decimal
import fractions
import importlib
import io
import pathlib
import pickle
import re
import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..display import is_a
from . import blobs

_BUILT_IN = (type(None), bool, int, float, str, bytes, bytearray, list, tuple, dict, set, frozenset)
_FROM_TEXT = {
    kind.__name__: kind for kind in (complex, decimal.Decimal, fractions.Fraction, pathlib.PosixPath)
}
_FROM_ISO = {kind.__name__: kind for kind in (datetime.date, datetime.time, datetime.datetime)}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}
_FROM_ITEMS = {kind.__name__: kind for kind in (collections.Counter, collections.OrderedDict)}
_OTHERS = (range, datetime.timedelta, collections.deque, collections.defaultdict, types.ModuleType)
_MODULES = {
    "builtins",
    "collections",
    "datetime",
    "decimal",
    "fractions",
    "pathlib",
    "zoneinfo",
    "numpy",
    "pandas",
}
_NUMPY = ("ndarray", "generic")
_PANDAS = ("DataFrame", "Series", "Index", "Categorical", "Timestamp", "Timedelta", "Period", "Interval")


def is_plain(value: Any, modules: Iterable[str]) -> bool:
    """Judged by its type and the modules of what it holds. In rare cases it still cannot be carried."""
    return all(module.partition(".")[0] in _MODULES for module in modules) and (
        type(value)
        in (*_BUILT_IN, *_OTHERS, *_FROM_TEXT.values(), *_FROM_ISO.values(), *_FROM_ITEMS.values())
        or any(is_a(value, "numpy", name) for name in _NUMPY)
        or any(is_a(value, "pandas", name) for name in _PANDAS)
    )


def is_public_module(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", name))


def export(values: dict[str, Any]) -> str:
    modules = {name: value.__name__ for name, value in values.items() if isinstance(value, types.ModuleType)}
    plain = {}
    for name, value in values.items():
        with suppress(Exception):
            _Unpickler(io.BytesIO(b"".join(_dump(value)))).load()
            plain[name] = value
    chunks = _dump((plain, modules))
    blobs.put(chunks, digest := blobs.digest_of(chunks))
    return digest


def load(digest: str) -> dict[str, Any]:
    with blobs.open_blob(digest) as file:
        plain, modules = _Unpickler(file).load()
    for name, module in modules.items():
        with suppress(Exception):
            if is_public_module(module):
                plain[name] = importlib.import_module(module)
    return dict(plain)


def _dump(value: Any) -> list[Any]:
    chunks: list[Any] = []
    _Pickler(types.SimpleNamespace(write=chunks.append), protocol=5).dump(value)
    return chunks


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return NotImplemented if value is build else (build, _arguments(value))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (__name__, "build"):
            raise pickle.UnpicklingError(f"{name} is not plain data")
        return build


def _arguments(value: Any) -> tuple[Any, ...]:
    kind, name = type(value), type(value).__name__
    if kind in _FROM_TEXT.values():
        return name, str(value)
    if kind in _FROM_ISO.values() and isinstance(
        getattr(value, "tzinfo", None), (type(None), datetime.timezone)
    ):
        return name, value.isoformat()
    if kind in _FROM_ITEMS.values():
        return name, dict(value)
    if kind is range:
        return name, value.start, value.stop, value.step
    if kind is datetime.timedelta:
        return name, value.days, value.seconds, value.microseconds
    if kind is collections.deque:
        return name, list(value), value.maxlen
    if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
        return name, value.default_factory.__name__, dict(value)
    numpy = sys.modules.get("numpy")
    if numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic)):
        if value.dtype == object:
            return "objects", value.ravel().tolist(), value.shape
        return (
            "array",
            value.tobytes(),
            _checked(value.dtype, value.dtype.str),
            value.shape,
            kind is numpy.ndarray,
        )
    if kind.__module__.partition(".")[0] == "pandas":
        return _pandas_arguments(sys.modules["pandas"], value)
    raise TypeError(f"{name} is not plain data")


def _pandas_arguments(pandas: Any, value: Any) -> tuple[Any, ...]:
    if value is pandas.NA or value is pandas.NaT:
        return "missing", value is pandas.NA
    if isinstance(value, pandas.DataFrame):
        return "DataFrame", [_values(column) for _, column in value.items()], value.index, value.columns
    if isinstance(value, pandas.Series):
        return "Series", _values(value), value.index, value.name
    if isinstance(value, pandas.RangeIndex):
        return "RangeIndex", value.start, value.stop, value.step, value.name
    if isinstance(value, pandas.MultiIndex):
        return "MultiIndex", list(value.levels), list(value.codes), list(value.names)
    if isinstance(value, pandas.DatetimeIndex):
        return "DatetimeIndex", _values(value), value.freqstr, value.name
    if isinstance(value, pandas.Index):
        return "Index", _values(value), value.name
    if isinstance(value, pandas.Categorical):
        return "Categorical", value.codes, value.categories, value.ordered
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return "extension", list(value), _checked(value.dtype, str(value.dtype))
    if isinstance(value, pandas.Timestamp):
        return "Timestamp", value.to_datetime64(), value.tz and str(value.tz)
    if isinstance(value, pandas.Timedelta):
        return "Timedelta", value.to_timedelta64()
    if isinstance(value, pandas.Period):
        return "Period", value.ordinal, value.freqstr
    if isinstance(value, pandas.Interval):
        return "Interval", value.left, value.right, value.closed
    raise TypeError(f"{type(value).__name__} is not plain data")


def _values(column: Any) -> Any:
    return column.to_numpy() if is_a(column.dtype, "numpy", "dtype") else column.array


def _checked(dtype: Any, name: str) -> str:
    if dtype != name:
        raise TypeError(f"{name} does not say all of its type")
    return name


def build(kind: str, *given: Any) -> Any:
    if kind in _FROM_TEXT or kind in _FROM_ITEMS:
        return {**_FROM_TEXT, **_FROM_ITEMS}[kind](*given)
    if kind in _FROM_ISO:
        return getattr(datetime, kind).fromisoformat(*given)
    if kind == "defaultdict":
        return collections.defaultdict(_FACTORIES[given[0]], given[1])
    if maker := {"range": range, "timedelta": datetime.timedelta, "deque": collections.deque}.get(kind):
        return maker(*given)
    numpy = importlib.import_module("numpy")
    if kind == "objects":
        return numpy.fromiter(given[0], object).reshape(given[1])
    if kind == "array":  # numpy refuses to make pointers of bytes.
        array = numpy.frombuffer(given[0], str(given[1])).reshape(given[2]).copy()
        return array if given[3] else array[()]
    return _build_pandas(importlib.import_module("pandas"), kind, given)


def _build_pandas(pandas: Any, kind: str, given: tuple[Any, ...]) -> Any:
    def column(values: Any, index: Any, name: Any = None) -> Any:
        return pandas.Series(values, index, values.dtype, name)

    def table(columns: list[Any], index: Any, labels: Any) -> Any:
        made = pandas.DataFrame(
            {at: column(values, None) for at, values in enumerate(columns)}, range(len(index))
        )
        return made.set_axis(index).set_axis(labels, axis=1)

    def moment(utc: Any, zone: Any) -> Any:
        return pandas.Timestamp(utc).tz_localize("UTC").tz_convert(zone) if zone else pandas.Timestamp(utc)

    makers: dict[str, Any] = {
        "missing": lambda is_na: pandas.NA if is_na else pandas.NaT,
        "DataFrame": table,
        "Series": column,
        "RangeIndex": lambda start, stop, step, name: pandas.RangeIndex(start, stop, step, name=name),
        "MultiIndex": lambda levels, codes, names: pandas.MultiIndex(levels, codes, names=names),
        "DatetimeIndex": lambda values, step, name: pandas.DatetimeIndex(values, step, name=name),
        "Index": lambda values, name: pandas.Index(values, values.dtype, name=name, tupleize_cols=False),
        "Categorical": pandas.Categorical.from_codes,
        "extension": lambda values, dtype: pandas.array(values, str(dtype)),
        "Timestamp": moment,
        "Timedelta": pandas.Timedelta,
        "Period": lambda ordinal, step: pandas.Period(ordinal=ordinal, freq=step),
        "Interval": pandas.Interval,
    }
    return makers[kind](*given)
