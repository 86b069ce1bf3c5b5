"""A recipe as a Python script that runs without mayirun.

A tidy CSV is read with pandas alone. For any other table or document the script carries mayirun's reader, since pandas
would give other values without a word.
"""

import base64
import textwrap
from collections.abc import Iterator

from mayirun.export.notebook_bundle import PACKAGE, NotebookBundle
from mayirun.messages import Tool
from mayirun.recipe_records import RecipeInput
from mayirun.userdata import recipe_code
from mayirun.userdata.recipe_inputs import holds, inputs_of

_READER_MARK = "# ---- The table reader, as a zip in base64 ----"
_READER = f'''
def _read(file, **options):
    """mayirun's reader is packed at the end of this file, so that a messy file gives the same table as there."""
    import atexit, base64, os, tempfile

    if "{PACKAGE}" not in sys.modules:
        with open(__file__, encoding="utf-8") as script, tempfile.NamedTemporaryFile(delete=False) as packed:
            packed.write(base64.b64decode(script.read().rpartition("{_READER_MARK}")[2]))
        atexit.register(os.remove, packed.name)
        sys.path.append(packed.name)
    from {PACKAGE}.script_runtime import read

    return read(file, __file__, **options)


def _sheet(file, tables, name, was_alone):
    if not isinstance(tables, dict) or not (name in tables or (was_alone and len(tables) == 1)):
        sys.exit(f"{{file}} lacks the table {{name}}".strip())
    return tables[name] if name in tables else next(iter(tables.values()))
'''
_TIDY = """
import pandas as pd


def _read_tidy(file, dates):
    table = pd.read_csv(file, skipinitialspace=True)
    for name in table.columns.intersection(dates):
        try:
            table[name] = pd.to_datetime(table[name], format="ISO8601")
        except ValueError:
            sys.exit(f"The column {name!r} of {file} must hold dates such as 2026-01-31.")
    return table
"""
_CHECK = """
def _check(file, table, columns):
    for name, kind in columns.items():
        if name not in table.columns:
            sys.exit(f"{file} lacks the column {name!r}.")
        codes = {"numbers": "iuf", "dates": "M"}.get(kind)
        if codes and hasattr(table, "iloc") and table[name].notna().any() and table[name].dtype.kind not in codes:
            sys.exit(f"The column {name!r} of {file} must hold {kind}.")
"""
# By the name that calls for each.
_HELPERS = {
    "display": """
def display(*values):
    for value in values:
        value.show() if hasattr(type(value), "show") else print(value)
""",
    "as_attached": """
def as_attached(file, sheet=None):
    return _sheet(file, _read(file, **_options.get(file, {})), sheet, sheet is None)


_options = {}
""",
    "plt": """
import itertools
import matplotlib.pyplot as plt


def _save_charts(*_, _numbers=itertools.count(1), **__):
    for figure in plt.get_fignums():
        _shown[:] = [plt.figure(figure)]
        plt.savefig(f"chart-{next(_numbers)}.png", bbox_inches="tight")
    plt.close("all")


def _save_figure(*arguments, **options):
    (_shown[0] if _shown and not plt.get_fignums() else plt.gcf()).savefig(*arguments, **options)


_shown, plt.show, plt.savefig = [], _save_charts, _save_figure
""",
    "sql": '''
import sqlite3

_database = sqlite3.connect("data.db", isolation_level=None)


def sql(query, params=()):
    """One statement, on data.db in the working folder."""
    rows = _database.execute(query, params)
    return [dict(zip((column[0] for column in rows.description), row)) for row in rows]
''',
}


def as_script(tool: Tool) -> str:
    inputs, parameters = inputs_of(tool), recipe_code.parameters(tool.code)
    names = recipe_code.names_in(recipe_code.tree_of(tool.code))
    has_reader = "as_attached" in names or any(
        (each.tables or each.is_text) and not each.is_tidy for each in inputs
    )
    about = [
        tool.name,
        *tool.description.splitlines(),
        "A recipe from mayirun. Here it has no sandbox, so read it first.",
    ]
    arguments = [f"_parser.add_argument({each.name!r}, nargs='?', default={each.file!r})" for each in inputs]
    for name, each in parameters.items():
        kind = "" if isinstance(each.value, str) else "type=ast.literal_eval, "
        arguments.append(f"_parser.add_argument('--{name}', {kind}default={each.value!r})")
    blocks = [
        "\n".join([*(f"# {line}" for line in about), "", "import argparse", "import ast", "import sys"]),
        _READER * has_reader,
        _TIDY * any(each.tables and each.is_tidy for each in inputs),
        _CHECK * any(each.tables for each in inputs),
        *(helper for name, helper in _HELPERS.items() if name in names),
        "\n".join(["_parser = argparse.ArgumentParser()", *arguments, "_given = _parser.parse_args()"]),
        *("\n".join(_reading(each, "as_attached" in names)) for each in inputs),
        recipe_code.rewritten(
            tool.code, [(each.nodes[0], f"_given.{name}") for name, each in parameters.items()]
        ),
        _packed_reader() if has_reader else "",
    ]
    return "\n\n\n".join(block.strip() for block in blocks if block) + "\n"


def _reading(wanted: RecipeInput, is_read_again: bool) -> Iterator[str]:
    path = wanted.path_variable
    options = {name: value for name, value in vars(wanted.options).items() if value}
    options |= {"as_relation": True} if any(table.is_relation for table in wanted.tables) else {}
    read = f"_read({', '.join([path, *(f'{name}={value!r}' for name, value in options.items())])})"
    yield f"{path} = _given.{wanted.name}"
    if is_read_again:
        yield f"_options[{path}] = {options!r}"
    if wanted.is_text:
        yield f"{wanted.name} = {read}"
    elif wanted.tables and not wanted.is_tidy:
        yield f"_tables = {read}"
    for table in wanted.tables:
        if wanted.is_tidy:
            dates = [name for name, kind in table.columns.items() if holds(kind) == "dates"]
            yield f"{table.variable} = _read_tidy({path}, {dates!r})"
        else:
            yield f"{table.variable} = _sheet({path}, _tables, {table.sheet!r}, {table.variable == wanted.name})"
        columns = {name: holds(kind) for name, kind in table.required.items()}
        yield f"_check({path}, {table.variable}, {columns!r})"


def _packed_reader() -> str:
    return f"{_READER_MARK}\n{textwrap.indent(base64.encodebytes(NotebookBundle().packed()).decode(), '# ')}"
