"""Who may use /v1, in the app and alone."""

import subprocess
import sys

import httpx
import pytest

from tests.proxy.client import ADD, QUESTION, Proxy, Reply, hermes
from tests.support.server import COMMAND, TOKEN, environment

KEY = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(params=["serve", "proxy"])
def keyed(request, start, tmp_path, model):
    if request.param == "serve":
        yield start()
        return
    proxy = Proxy(tmp_path, model.url, token=TOKEN)
    yield proxy
    proxy.stop()


def test_the_key_the_host_and_the_origin_are_checked(keyed, model):
    model.forever = hermes("add", a=1, b=2)
    body = {"model": "tiny:latest", "messages": QUESTION, "tools": [ADD]}
    with httpx.Client(base_url=f"{keyed.url}/v1", trust_env=False, timeout=30) as http:
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer wrong"}, 401),
            ({"Authorization": "Bearer é".encode()}, 401),
            ({"Authorization": f"Basic {TOKEN}"}, 401),
            (KEY | {"Host": "evil.example"}, 403),
            (KEY | {"Origin": "http://evil.example"}, 403),
            (KEY | {"Origin": "null"}, 403),
        ]:
            assert Reply(http.post("/chat/completions", json=body, headers=headers)).status == status
            assert Reply(http.get("/models", headers=headers)).status == status
            assert Reply(http.get("/other", headers=headers)).status == status
        assert not model.requests
        for headers in (KEY, KEY | {"Origin": keyed.url}):
            assert Reply(http.post("/chat/completions", json=body, headers=headers)).calls
        assert http.get(f"{keyed.url}/healthz").text == "ok"


def test_a_cookie_is_no_key_and_a_key_is_no_cookie(server):
    assert server.client().get("/v1/models").status_code == 401
    assert httpx.get(server.url, headers=KEY, trust_env=False).status_code == 401


def test_without_a_key_the_host_and_the_origin_are_still_checked(plain):
    for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}):
        assert Reply(plain.http.post("/chat/completions", json=plain.body(), headers=headers)).status == 403


def test_off_loopback_it_needs_a_key(tmp_path):
    command = [*COMMAND, "proxy", "--host", "0.0.0.0", "--port", "0"]
    ended = subprocess.run(
        command, env=environment(data_dir=tmp_path), capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1 and "set MAYIRUN_TOKEN" in ended.stderr


def test_alone_it_stores_nothing_and_loads_no_chat(proxies):
    assert not any(proxy.data.exists() for proxy in proxies[1].values())
    code = "import sys, mayirun.cli.proxy_command; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"mayirun.chat", "mayirun.execution", "sqlite3", "flask_sock"} & set(loaded)
