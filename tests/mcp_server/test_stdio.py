import base64
import json
import subprocess

import psutil
import pytest
from mcp import MCPError

from tests.support.mcp_host import connected, on_stdio
from tests.support.mcp_server import Configured
from tests.support.server import COMMAND, environment, wait_for


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_state_results_progress_and_cancelling(tmp_path, mode, version):
    with connected(on_stdio(tmp_path / "data"), mode) as host:
        assert host.client.protocol_version == version
        assert [tool.name for tool in host.do("list_tools").tools] == ["code_interpreter", "run_js", "undo"]
        host.run("x = 6")
        assert host.text("x * 7") == "Output:\n42"
        text, link = host.run("open('ä b.txt', 'w').write('made')").content
        assert (
            "created ä b.txt" in text.text and host.do("read_resource", link.uri).contents[0].text == "made"
        )
        assert [each.uri for each in host.do("list_resources").resources] == [link.uri]
        assert "MADE" in host.text("(await Deno.readTextFile('ä b.txt')).toUpperCase()", "run_js")
        with pytest.raises(MCPError, match="no file"):
            host.do("read_resource", "mayirun://files/../../../../mayirun.db")

        heard = []

        async def progress(_, __, message):
            heard.append(message)

        running = host.start("import time\nprint('halfway')\ntime.sleep(600)", progress_callback=progress)
        wait_for(lambda: "halfway" in heard)
        running.cancel()
        assert host.text("x") == "Output:\n6"
    assert not (tmp_path / "data").exists()


def test_a_folders_tables_charts_and_an_undo_that_keeps_what_others_saved(tmp_path):
    (work := tmp_path / "work").mkdir()
    (more := tmp_path / "more").mkdir()
    (more / "fact.txt").write_text("readable")
    (work / "costs.csv").write_text("Report\n\nday;price\n01/02/2026;3,5\n03/04/2026;4,25\n")
    (work / "notes.txt").write_text("first")
    others = Configured(tmp_path)
    with connected(on_stdio(tmp_path / "data", "--folder", work, "--read", more)) as host:
        described = host.do("list_tools").tools[0].description
        assert "`costs`" in described and "Left out row 1" in described and "day first" in described
        assert (
            host.text(f"costs.price.sum(), open('{more}/fact.txt').read()")
            == "Output:\n(np.float64(7.75), 'readable')"
        )
        image = host.run("df.price.plot()").content[1]
        assert (image.mime_type, base64.b64decode(image.data)[:4]) == ("image/png", b"\x89PNG")

        host.run("costs.drop(0, inplace=True)\ncosts.to_csv('out.csv')")
        (work / "notes.txt").write_text("saved in an editor")
        (work / "new.csv").write_text("n\n5\n")
        assert "Undo took back 1 run" in host.text("", "undo")
        assert sorted(path.name for path in work.iterdir()) == ["costs.csv", "new.csv", "notes.txt"]
        assert (work / "notes.txt").read_text() == "saved in an editor"
        text = host.text("print(len(costs), new.n[0])")
        assert "DataFrame `new`" in text and text.endswith("2 5")

        host.run("open('notes.txt', 'a').write('!')")
        (work / "notes.txt").write_text("saved again")
        (work / "new.csv").write_text("n\n66\n")
        assert "notes.txt has been changed since" in host.text("", "undo")
        assert host.text("print(new.n[0])").endswith("66")

        host.run("import os\nos.makedirs('d/' * 70)")  # Too deep to be recorded.
        (work / "thesis.txt").write_text("mine")
        assert "could not be recorded" in host.text("", "undo") and (work / "thesis.txt").exists()

        for code, words in (
            ("input()", "Nobody can give input"),
            ("import no_such_module", "Nothing can be installed"),
            (f"open('{tmp_path}/data/mcp.json')", "Error"),
            ("import socket\nsocket.create_connection(('127.0.0.1', 1))", "Error"),
            ("getTool('test__echo')(text='x')", "no MCP tool"),
            (" ", "needs one text argument"),
            ("#" * 100_001, "100,000"),
        ):
            result = host.run(code)
            assert result.is_error and words in result.content[0].text, result
    assert others.calls == [] and (work / "notes.txt").read_text() == "saved again"


def test_it_ends_tidily_on_a_signal_and_refuses_a_folder_with_its_own_data(tmp_path, mayirun):
    assert "mayirun's own data" in mayirun("mcp", "--folder", str(tmp_path)).stderr
    (scratch := tmp_path / "tmp").mkdir()
    env = environment(data_dir=tmp_path / "data", upstream="http://127.0.0.1:1") | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [*COMMAND, "mcp"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        hello = {
            "protocolVersion": "2024-11-05",
            "capabilities": {},
            "clientInfo": {"name": "old", "version": "1"},
        }
        call = {"name": "code_interpreter", "arguments": {"code": "open('a', 'w').close()"}}
        for number, (method, given) in enumerate([("initialize", hello), ("tools/call", call)]):
            print(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": given}),
                file=server.stdin,
                flush=True,
            )
            answer = json.loads(server.stdout.readline())
        assert [part["type"] for part in answer["result"]["content"]] == [
            "text"
        ]  # That revision has no links.
        workers = psutil.Process(server.pid).children(recursive=True)
        server.terminate()
        assert server.wait(30) == 0
    assert workers and not psutil.wait_procs(workers, 10)[1] and not any(scratch.iterdir())
