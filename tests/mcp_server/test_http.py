import re

import httpx
import pytest
from mcp import MCPError

from tests.support.mcp_host import connected, over_http
from tests.support.people import Member
from tests.support.server import TOKEN, wait_for


def open_its_chat(person):
    person.chat = wait_for(lambda: re.search(r'href="(/c/\w+)">MCP: Laptop', person.page("/")))[1]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_each_call_waits_for_its_person(owner, ada, model, mode):
    key = ada.mcp_key()
    with connected(over_http(owner.url, key), mode) as host:
        assert "A person approves each call" in host.do("list_tools").tools[0].description
        first = host.start("x = 6\nopen('a.txt', 'w').write('made')")
        open_its_chat(ada)
        assert "May an MCP host run this Python?" in ada.page() and not first.done()
        assert owner.get(ada.chat).status_code == 404
        ada.approve(code="x = 7\nopen('a.txt', 'w').write('edited')")
        text, link = first.result(60).content
        assert (
            "I edited your code" in text.text
            and host.do("read_resource", link.uri).contents[0].text == "edited"
        )

        refused = host.start("print('no')")
        ada.do(f"{ada.card()[0]}/cancel", reason="Not that.")
        assert refused.result(30).is_error and "Not that." in refused.result().content[0].text

        abandoned = host.start("print('never')")
        card = ada.card()
        abandoned.cancel()
        wait_for(lambda: "May an MCP host" not in ada.page())
        assert ada.approve(card=card).status_code == 409

        ada.attach(ada.chat, "costs.csv", b"price\n6\n")
        standing = host.start("x * costs.price[0]")
        ada.approve(standing="on")
        assert re.fullmatch(r"(?s).*DataFrame `costs`.*\n42", standing.result(60).content[0].text)
        assert "Result: 2" in host.text("1 + 1", "run_js")
        host.run("x = 0")
        assert not host.run("", "undo").is_error and host.text("x").endswith("7")

        ada.do(f"{ada.chat}/network?on=true")
        waiting = host.start("print('online')")
        assert ada.approve().status_code == 403 and "Ada" in owner.sees("online", "/inbox")
        ada.do(re.search(r'hx-post="([^"]+revoke\?kind=mcp)', ada.page("/account"))[1])
        with pytest.raises(MCPError):
            waiting.result(30)
        wait_for(lambda: "online" not in owner.page("/inbox"))
    assert not model.requests


def test_no_other_key_runs_code_and_an_mcp_key_opens_nothing_else(owner):
    api_key, mcp_key = owner.key(), owner.mcp_key()
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}

    def status(key, path="/mcp", **options):
        headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
        return httpx.post(
            owner.url + path, headers=headers, trust_env=False, **options or {"json": ping}
        ).status_code

    assert [status(key) for key in (mcp_key, api_key, TOKEN)] == [200, 401, 401]
    assert owner.http.post("/mcp", json=ping).status_code == 401
    assert status(mcp_key, "/v1/chat/completions") == 401
    assert Member(owner.url).post(f"/join/{mcp_key}", name="Eve").status_code == 404
    for body in (b"[", b"[1]", b"[" * 100_000, b'{"method": "notifications/cancelled", "params": []}'):
        assert status(mcp_key, content=body) in (400, 415)
    assert status(mcp_key, content=bytes(2_100_000)) == 413
