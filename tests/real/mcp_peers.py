"""The official TypeScript clients and the reference servers. `scripts/test-mcp` installs them in PEERS."""

import json
import os
import re
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.driver import printed
from tests.support.mcp_server import written_call
from tests.support.server import COMMAND, environment, free_port, wait_for

PEERS = Path(os.environ["PEERS"])
EVERYTHING = str(PEERS / "node_modules/.bin/mcp-server-everything")


@pytest.mark.parametrize("generation", ["old", "new"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_typescript_host(request, tmp_path, model, generation, transport):
    owner = request.getfixturevalue("owner") if transport == "http" else None
    target = [f"{owner.url}/mcp", owner.mcp_key()] if owner else [*COMMAND, "mcp"]
    env = environment(data_dir=tmp_path / "unused", upstream=model.url)
    with subprocess.Popen(
        ["node", PEERS / "mcp_host.mjs", generation, *target], env=env, stdout=subprocess.PIPE
    ) as host:
        if owner:
            owner.chat = wait_for(lambda: re.search(r'href="(/c/\w+)">MCP:', owner.page("/")))[1]
            owner.approve(standing="on")
        seen = json.loads(host.communicate(timeout=50)[0])
    assert seen == ({"version": "2026-07-28"} if generation == "new" else {}) | {
        "tools": ["code_interpreter", "run_js", "undo"],
        "types": ["text", "image", "resource_link"],
        "file": "made",
        "cancelled": True,
        "answer": "Output:\n42",
    }


@pytest.fixture
def everything_over_http():
    port = free_port()
    # The server would listen on every interface.
    on_loopback = "data:text/javascript," + (
        "import net from 'node:net'; const listen = net.Server.prototype.listen;"
        "net.Server.prototype.listen = function (port, ...rest) "
        "{ return listen.call(this, port, '127.0.0.1', ...rest) }"
    )
    command = ["node", "--import", on_loopback, EVERYTHING, "streamableHttp"]
    with subprocess.Popen(command, env=os.environ | {"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        transport = httpx.HTTPTransport(retries=6)
        httpx.Client(transport=transport, trust_env=False).get(f"http://127.0.0.1:{port}/")
        yield f"http://127.0.0.1:{port}/mcp"
        server.terminate()


def test_the_reference_servers(open_chat, model, tmp_path, everything_over_http):
    (shared := tmp_path / "shared").mkdir()
    (shared / "costs.csv").write_text("price\n31\n11\n")
    servers = {
        "everything": {"command": EVERYTHING},
        "far": {"url": everything_over_http},
        "files": {"command": str(PEERS / "node_modules/.bin/mcp-server-filesystem"), "args": [str(shared)]},
        "time": {"command": str(PEERS / "time/bin/mcp-server-time")},
    }
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mcp.json").write_text(json.dumps({"mcpServers": servers}))
    chat = open_chat()
    chat.services.mcp_servers.load()
    wait_for(lambda: all(server.tools for server in chat.services.mcp_servers.all.values()), 60)

    def call(question, name, **arguments):
        model.say(written_call(name, **arguments), "Noted.")
        chat.send(question)
        assert f"{name}: " in model.prompt
        return chat.approve()

    assert "Asia/Tokyo" in printed(
        call("What time is it in Tokyo?", "time__get_current_time", timezone="Asia/Tokyo")
    )
    assert call("What time is it on Mars?", "time__get_current_time", timezone="Mars").state == "failed"
    assert "costs.csv" in printed(call("List the directory.", "files__list_directory", path=str(shared)))
    for server in ("everything", "far"):
        assert "is 5" in printed(call(f"Get the sum from {server}.", f"{server}__get-sum", a="2", b=3))
        assert any(
            output.image
            for output in call(f"A tiny image from {server}.", f"{server}__get-tiny-image").result.outputs
        )
        assert "A link to" in printed(call(f"Resource links from {server}.", f"{server}__get-resource-links"))

        model.say(written_call(f"{server}__trigger-long-running-operation", duration=60, steps=60))
        chat.send()
        chat.start()
        chat.chat_service.stop(chat.current)
        assert chat.settle().state == "stopped"

    code = f"""import io
text = getTool('files__read_text_file')(path='{shared}/costs.csv')
pd.read_csv(io.StringIO(text)).price.sum()"""
    chat.chat_service.offer(chat.current, "python", code, quiet=True)
    run = chat.start()
    wait_for(chat.current.repo.offered)
    chat.approve()
    assert printed(chat.current.repo.call(run.id)) == "42"
