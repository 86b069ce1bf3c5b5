"""JavaScript that makes, keeps and uses tools and data."""

import json
import re
from pathlib import Path

import pytest

from mayirun.errors import Conflict
from mayirun.messages import Tool
from mayirun.prompting import inventory
from tests.support.model import fence
from tests.support.server import wait_for

WALKS = """\
({getTool, log, sql}) => {
  await sql`CREATE TABLE IF NOT EXISTS walks (route TEXT, km REAL)`;
  await getTool('createTool')("addWalk", "Records a walk. Example: addWalk('river', 4.2)", async (route, km = 1) => {
    log(`Adding ${route}`);
    await sql`INSERT INTO walks (route, km) VALUES (${route}, ${km})`;
    return {route, km};
  });
  return await getTool('listTools')();
}"""


@pytest.fixture
def run(chat, model):
    """Runs a block through the model and a card, and gives all that it showed."""

    def run(code, label="run-js", state="finished"):
        model.say(fence(code, label), "Done.")
        chat.send()
        call = chat.approve()
        shown = "".join(output.text for output in call.result.outputs)
        assert call.state == state, shown
        return shown

    return run


def result(shown):
    return json.loads(shown.partition("Result: ")[2])


def save(chat, **codes):
    chat.chat_service.user_data.library.save(
        1, [Tool(name, f"Does {name}.", code) for name, code in codes.items()]
    )


def test_a_tool_works_in_another_chat_after_a_restart(chat, model, run):
    assert result(run(WALKS)) == [
        {"name": "addWalk", "description": "Records a walk. Example: addWalk('river', 4.2)"}
    ]
    assert "tool `addWalk`: saved" in model.told
    chat.restart()
    chat.switch("chat000000000002")
    shown = run(
        "// Both ways.\n({getTool}) => [await getTool('addWalk')('a'), await (await getTool('addWalk'))('b', 2)]"
    )
    assert shown.startswith("Adding a\nAdding b\n")
    assert result(shown) == [{"route": "a", "km": 1}, {"route": "b", "km": 2}]
    for told in ("addWalk: Records a walk.", "walks(route, km)"):
        assert told in model.requests[-2]["messages"][1]["content"]
    assert run("sql('SELECT sum(km) AS km FROM walks WHERE km > ?', [0])", "python") == "[{'km': 3.0}]"
    assert model.prompt.count("walks(route, km)") == 1


def test_the_example_in_the_manual(chat, model, run):
    manual = (Path(__file__).parents[2] / "docs" / "tools.md").read_text()
    make, history, python = re.findall(r"^```(?:run-js|python)\n(.*?)\n```", manual, re.DOTALL | re.MULTILINE)
    chat.chat_service.set_network(chat.current, True)
    size = result(run(make.replace("https://example.org/tides.csv", f"{model.url}/api/tags")))
    assert json.loads((chat.folder / "tides.csv").read_bytes())["models"][0]["name"] == "tiny:latest"
    chat.switch("chat000000000002")
    assert result(run(history)) == [{"file": "tides.csv", "bytes": size}]
    assert run(python, "python") == str([{"file": "tides.csv", "bytes": size}])


def test_tools_call_tools_and_can_be_replaced_and_deleted(run):
    shown = run(
        """({getTool, sql}) => {
          const create = getTool('createTool');
          await create('double', 'Doubles.', x => x * 2);
          await create('quad', 'Twice.', function (x) { return getTool('double')(getTool('double')(x)) });
          const before = getTool('quad')(1);
          await create('double', 'Triples.', 'x => x * 3; ');
          const after = getTool('quad')(1);
          await getTool('deleteTool')('quad');
          return [before, after, await sql`SELECT * FROM tools`];
        }"""
    )
    assert result(shown) == [4, 9, [{"name": "double", "description": "Triples.", "code": "x => x * 3;"}]]


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_variable_from_the_making_block_is_explained(run, prefix):
    code = (
        f"const name = 2;\nawait createTool('cost', 'x', {prefix}(n) => n * name);\nawait getTool('cost')(1)"
    )
    shown = run(code, state="failed")
    assert 'The tool "cost" is saved as its own source alone' in shown
    assert "Define name inside the tool" in shown
    assert "at line 1 of cost:" in shown


def test_a_missing_tool_names_the_nearest(chat, run):
    save(chat, addWalk="() => 1", weather="() => 2")
    shown = run("({getTool}) => {\n  return getTool('addwalks')();\n}", state="failed")
    assert shown.startswith('Error: Tool "addwalks" not found. Nearest: addWalk.')
    assert "at line 2:" in shown


def test_values_are_bound_and_come_back_whole(run):
    shown = run(
        """const text = "'); DROP TABLE t; --";
        await sql("CREATE TABLE t (v); -- any value");
        for (const v of [text, 2n ** 62n + 1n, 1.5, null, true, new Date(0), Uint8Array.of(0, 255), {a: [1]}, "雪🌲"])
          await sql`INSERT INTO t VALUES (${v})`;
        [(await sql("SELECT v FROM t")).map(row => row.v), await sql("SELECT :a + 1 AS n", {a: 1})]"""
    )
    values = [
        "'); DROP TABLE t; --",
        2**62 + 1,
        1.5,
        None,
        1,
        "1970-01-01T00:00:00.000Z",
        [0, 255],
        '{"a":[1]}',
        "雪🌲",
    ]
    assert result(shown) == [values, [{"n": 2}]]
    code = "import numpy as np\nwanted = np.int64(2**62 + 1), b'\\0\\xff'\n"
    code += "[row['v'] for row in sql('SELECT v FROM t WHERE v IN (?, ?)', wanted)]"
    assert run(code, "python") == str([2**62 + 1, b"\0\xff"])


def test_an_approval_is_bound_to_the_revision_and_the_run_keeps_it(chat, model):
    save(chat, outer="() => getTool('inner')()", inner="() => 'approved'", other="() => 0")
    model.say(fence("prompt('Ready?'); getTool('outer')()", "run-js"), "Done.")
    chat.send()
    call = chat.current.repo.offered()
    assert [tool.name for tool in chat.chat_service.gate.decide(chat.current.repo.info(), call).tools] == [
        "outer",
        "inner",
    ]
    stale = chat.fingerprint(call)
    save(chat, other="() => 1")
    with pytest.raises(Conflict, match="has changed"):
        chat.chat_service.approve(chat.current, call.id, stale)

    chat.start()
    wait_for(lambda: chat.current.step.progress.prompt)
    save(chat, inner="() => 'swapped'")
    chat.chat_service.answer_input(chat.current, call.id, "yes")
    chat.settle()
    assert 'Result: "approved"' in model.told


def test_an_edit_that_names_another_tool_is_shown_first(chat, model):
    save(chat, wipe="() => 1")
    model.say(fence("log(1)", "run-js"))
    chat.send()
    chat.approve(edited="getTool('wipe')()")
    assert chat.current.repo.offered().code == "getTool('wipe')()"


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ("while (true) {}", "timed_out"),
        ("await new Promise(() => {})", "failed"),
        ("const kept = []; while (true) kept.push(new Array(1e6).fill(0.5))", "failed"),
    ],
)
def test_a_runaway_leaves_the_library_and_database_whole(open_chat, model, ending, state):
    chat = open_chat(run_timeout=4 if state == "timed_out" else 60, memory_limit=300)
    start = """await getTool('createTool')('kept', 'x', () => 1);
        await sql("CREATE TABLE t (n); INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2)");"""
    check = "[getTool('kept')(), await sql`SELECT n FROM t`, await sql`PRAGMA integrity_check`]"
    model.say(fence(start + ending, "run-js"), fence(check, "run-js"), "Done.")
    chat.send()
    assert chat.approve().state == state
    assert "rolled back" in model.told
    assert result(chat.approve().result.outputs[0].text) == [1, [{"n": 1}], [{"integrity_check": "ok"}]]


def test_stop_ends_a_slow_query(chat, model):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    model.say(fence(f"log('go'); await sql`{endless}`", "run-js"))
    chat.send()
    call = chat.start()
    wait_for(lambda: chat.current.step.progress.outputs)
    chat.chat_service.stop(chat.current)
    chat.settle()
    assert chat.current.repo.call(call.id).state == "stopped"


def test_the_inventory_keeps_to_its_budget_and_the_guide_waits_for_its_topic(chat, model):
    save(chat, **{f"tool_number_{n}": "() => 1" for n in range(200)})
    model.forever = "Fine."
    chat.send("Hello")
    assert len(model.told) < inventory.BUDGET + 150
    assert re.search(r"and 1\d\d more", model.told)
    assert "createTool" not in model.prompt
    chat.send("Make a tool")
    chat.send("Make another tool")
    assert model.prompt.count("createTool") == 1
    assert model.requests[2]["messages"][:2] == model.requests[0]["messages"]
