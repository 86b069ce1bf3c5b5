"""Configuring servers, sharing them, and those that misbehave."""

import json
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from mayirun.mcp_client.servers import McpServers
from mayirun.store.owner import OWNER
from tests.support.driver import printed
from tests.support.mcp_server import Configured, config, written_call
from tests.support.people import Owner
from tests.support.server import free_port, wait_for


def test_a_server_that_misbehaves_gives_a_clear_result_and_the_chat_goes_on(open_chat, model, tmp_path):
    calls, chat = Configured(tmp_path), open_chat()

    def call(name, **arguments):
        model.say(written_call(f"test__{name}", **arguments), "Noted.")
        chat.send()
        made = chat.approve()
        assert chat.last.text == "Noted."
        return made

    for name, words in (
        ("crash", "has its last output. It may have done some"),
        ("flood", "more than 16 MB"),
        ("chatter", "flooded"),
    ):
        made = call(name)
        assert made.state == "failed" and words in made.result.notes[0].text
    assert "Out of luck" not in model.prompt
    assert chat.services.mcp_servers.all["test"].last_output == "Out of luck."
    assert printed(call("echo", text="cut")) == "cut ?" and "is empty" in printed(call("echo", text=""))
    assert (call("refuse").state, printed(call("echo", text="Back."))) == ("failed", "Back.")
    long = call("echo", text="word ", times=1_000_000)
    assert len(printed(long)) < 20_000 and long.result.log_size > 4_000_000 and len(model.prompt) < 20_000
    picture = call("picture").result
    assert [output.image for output in picture.outputs] == ["image-1.png"] and "must be PNG" in picture.notes[
        0
    ].text

    chat.services.settings.run_timeout = 1
    assert "did not answer within 1 s" in call("hang").result.notes[0].text
    assert [name for name, _ in calls.calls].count("hang") == 1


def test_a_busy_server_is_not_taken_for_a_hung_one_and_a_removed_one_gets_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("mayirun.mcp_client.connection.LIST_SECONDS", 0.5)
    configured = Configured(tmp_path)
    with closing(McpServers(tmp_path / "data", lambda: None)) as servers, ThreadPoolExecutor() as threads:
        servers.connect()
        call = partial(servers.call, servers.tools(OWNER)["test__echo"], seconds=30, is_stopped=bool)
        slow = threads.submit(call, {"text": "slow"})
        wait_for(lambda: configured.calls)
        assert (call({"text": "next"}).text, slow.result().text) == ("next", "slow")
        (tmp_path / "data/mcp.json").write_text("{}")
        assert "has been removed" in call({"text": "late"}).problem and len(configured.calls) == 2


def test_its_processes_get_no_keys_and_end_with_mayirun(start, model, tmp_path):
    Configured(tmp_path)
    for kill in (True, False):
        owner = Owner(server := start())
        model.say(written_call("test__process"), "Noted.")
        owner.ask("Go on.")
        owner.approve()
        *pids, given, keys = json.loads(re.search(r"\[\d+, \d+, .*?\]\]", owner.sees("Noted."))[0])
        assert (given, keys) == ("7", [])
        processes = list(map(psutil.Process, pids))
        server.stop(kill)
        assert not psutil.wait_procs(processes, 10)[1]


def test_the_owner_adds_a_server_and_chooses_its_guests(owner, ada, model, server, tmp_path):
    entry = config(tmp_path / "calls.log")
    owner.do(
        "/settings/mcp",
        name="test",
        target=shlex.join([entry["command"], *entry["args"]]),
        settings="KEY=hidden",
    )
    assert "hidden" not in owner.sees("8 tools", "/settings/mcp")
    assert json.loads((server.data / "mcp.json").read_text())["mcpServers"]["test"]["env"] == {
        "KEY": "hidden"
    }
    assert (server.data / "mcp.json").stat().st_mode & 0o077 == 0
    for name, target in (("test", "ls"), ("a__b", "ls"), ("b", "'ls"), ("b", "ftp://x"), ("b", " ")):
        assert owner.post("/settings/mcp", name=name, target=target).status_code in (400, 409)

    model.say(
        written_call("test__echo", text="a"), "None.", written_call("test__echo", text="<b>\u202e"), "Said."
    )
    assert "May I call" not in ada.ask("Echo it.") and "test__echo:" not in json.dumps(model.requests[0])
    owner.do("/settings/mcp/guests?server=test", guest=owner.number_of("Ada"))
    page = ada.ask("Echo it.")
    assert "<code>echo</code> on the server <code>test</code>" in page and "U+202E" in page
    assert "It acts outside the sandbox, and cannot be undone." in page and "Approve the rest" not in page
    owner.do("/share/approvals", approver="owner")
    assert ada.approve().status_code == 403
    owner.approve("/inbox")
    ada.sees("Said.")
    assert "MCP call test__echo" in owner.page("/log") and "<b>\u202e" not in ada.get(ada.chat).text
    assert "MCP call test__echo" in ada.get(f"{ada.chat}/export/html").text
    owner.do("/settings/mcp/remove?server=test")
    assert owner.page("/settings/mcp").strip() == ""


def test_ask_yes_does_not_cover_a_call(mayirun, model, tmp_path):
    calls = Configured(tmp_path)
    model.say(*[written_call("test__echo", text="Hi there")] * 2, "Done.")
    done = mayirun("ask", "Echo.", "--yes")
    assert (done.returncode, calls.calls) == (1, []) and "outside the sandbox" in done.stderr
    assert mayirun("ask", "Echo.", "--yes", typed="y\n").stdout == "Done.\n" and len(calls.calls) == 1


class Misbehaving(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(401 if self.path == "/locked" else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with suppress(OSError):
            while self.path == "/flood":
                self.wfile.write(b" " * 100_000)

    def log_message(self, *_):
        pass


def test_entries_that_cannot_be_used_each_say_why(tmp_path):
    http = ThreadingHTTPServer(("127.0.0.1", 0), Misbehaving)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{http.server_port}"
    entries = {
        "was not found": {"command": "no-such-program"},
        "Its program ended": {"command": "true"},
        "SSE": {"type": "sse", "url": address},
        "args is not of the right kind": {"command": "ls", "args": "-l"},
        "either a command": {},
        "disabled": {"command": "ls", "disabled": True},
        "401": {"url": f"{address}/locked"},
        "more than 16 MB": {"url": f"{address}/flood"},
        "connect": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": entries}), encoding="utf-16")
    with closing(McpServers(tmp_path, lambda: None)) as servers:
        servers.connect()
        wait_for(lambda: not any(server.is_connecting for server in servers.all.values()))
        problems = servers.problems | {name: server.problem for name, server in servers.all.items()}
        assert {name: problems[name] for name in entries if name not in problems[name]} == {}
        for text in ("{", '{"servers": {}}'):
            (tmp_path / "mcp.json").write_text(text)
            servers.connect()
            assert "mcp.json" in servers.problems[""] and servers.tools(OWNER) == {}
    http.shutdown()


@pytest.mark.parametrize("module", ["mayirun.cli.serve_command", "mayirun.cli.ask_command"])
def test_the_package_is_not_loaded_until_it_is_needed(module):
    code = f"import sys, {module}; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
