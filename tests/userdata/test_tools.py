import json
from contextlib import closing

import pytest

from mayirun.errors import NotFound, Refusal
from mayirun.messages import Tool
from mayirun.store.data_dir import DataDir
from mayirun.store.database import Database
from mayirun.store.tools import ToolStore
from mayirun.userdata import tool_export, tool_form
from mayirun.userdata.tools import ToolLibrary, checked, computes_a_name
from mayirun.userdata.user_data import UserData

ONE, TWO = Tool("a", "é", "() => 1"), Tool("a", "é", "() => 2")


@pytest.fixture
def library(tmp_path):
    with closing(Database(tmp_path / "app.db")) as database:
        yield ToolLibrary(ToolStore(database), lambda owner: None)


def test_versions_are_only_added(library):
    library.save(1, [ONE])
    first = library.revision(1)
    assert library.save(1, [ONE]) == []
    library.save(1, [TWO])
    library.delete(1, "a")
    assert (library.tools(1), library.tools(1, first)) == ({}, {"a": ONE})
    with pytest.raises(NotFound):
        library.roll_back(2, first)
    library.roll_back(1, first)
    assert [tool.code for tool in library.store.versions(1, "a", 10)] == [ONE.code, "", TWO.code, ONE.code]
    assert library.tools(2) == {}


def test_a_library_past_its_limit_takes_none_of_an_import(library):
    with pytest.raises(Refusal, match="at most 200"):
        library.save(1, [Tool(f"t{n}", "", "() => 1") for n in range(201)])
    assert library.tools(1) == {}


@pytest.mark.parametrize(
    "tool",
    [
        ("a b", "", "f"),
        ("listTools", "", "f"),
        (1, "", "f"),
        ("a", None, "f"),
        ("a", "", " "),
        ("a", "", "f" * 20_001),
    ],
)
def test_bad_tools_are_refused(tool):
    with pytest.raises(Refusal):
        checked(*tool)


def test_a_run_is_refused_a_result_that_would_be_cut_and_requests_of_the_wrong_shape(library, tmp_path):
    run_requests = UserData(library, DataDir(tmp_path), lambda _: 1 << 20).run_requests(1, 0, lambda: False)
    with closing(run_requests.database):
        many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n"
        with pytest.raises(Refusal, match="10,000 rows"):
            run_requests.serve("sql", {"query": many})
        for arguments in (
            {},
            {"query": "SELECT ?", "params": [{"what": 1}]},
            {"query": "SELECT ?", "params": [[1]]},
        ):
            with pytest.raises(Refusal):
                run_requests.serve("sql", arguments)
        assert run_requests.serve("sql", {"query": "SELECT 1 AS n, 2 AS n"}) == {
            "columns": ["n", "n_2"],
            "rows": [[1, 2]],
        }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_imports_however_it_was_saved(encoding):
    assert tool_export.read(tool_export.export([ONE]).replace("\n", "\r\n").encode(encoding)) == [ONE]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (tool_export.export([ONE]).encode("cp1252"), "save it as UTF-8"),
        (b'{"mayirun_tools": 3, "tools": []}', "newer"),
        (b'{"a": 1}', '"tools" list'),
        (json.dumps([{"name": "a b"}]).encode(), "entry 1"),
        (tool_export.export([ONE, TWO]).encode(), "two tools called a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_import_names_its_fault(data, words):
    with pytest.raises(Refusal, match=words):
        tool_export.read(data)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("async (route, km = 1) => f(route)", ["route", "km = 1"]),
        ("// Note (this)\nx => f(x, 1)", ["x"]),
        ("function named({a, b}, sep = ',)', /* c, d */ ...rest) {}", ["{a, b}", "sep = ',)'", "...rest"]),
        ("() => 1", []),
    ],
)
def test_a_forms_fields(code, expected):
    assert tool_form.parameters(code) == expected


def test_a_forms_values_are_json_or_text_and_never_code():
    block = tool_form.block(ONE, ['a"); wipe("', "4.2", "", "007", "[1, 2]", "1 + 1", ""])
    assert block == r'({getTool}) => getTool("a")("a\"); wipe(\"", 4.2, undefined, "007", [1, 2], "1 + 1")'


def test_a_computed_name_is_noticed():
    assert not computes_a_name("getTool('a')(); getTool( \"b\" )")
    assert computes_a_name("getTool('a' + x)")
    assert computes_a_name("getTool(name)")


@pytest.mark.parametrize("value", ["1.10", "4,5", "1,200", "1.200,50", "2.0"])
def test_a_value_that_may_be_a_number_or_text_is_not_guessed(value):
    with pytest.raises(Refusal, match="number or text"):
        tool_form.block(Tool("t", "", "(a) => a"), [value])
    assert tool_form.block(Tool("t", "", "(a) => a"), [f'"{value}"']).endswith(f'("{value}")')


def test_each_member_of_an_object_parameter_has_a_field():
    tool = Tool("t", "", "(id, {route, km = 1, note: text} = {}) => id")
    assert tool_form.fields(tool.code) == ["id", "route", "km = 1", "note: text"]
    assert tool_form.block(tool, ["7", "Park", "", "wet"]).endswith('(7, {route: "Park", note: "wet"})')
