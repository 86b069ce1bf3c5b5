"""Upstream failures, and clients that leave."""

import json
import socket
from contextlib import ExitStack

import pytest

from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.request_monitor import MAX_REQUESTS, RequestMonitor
from tests.models.streams import sse
from tests.proxy.client import Client, Proxy, hermes
from tests.support.model import CRASH, Pause, Raw, Status
from tests.support.server import free_port


@pytest.mark.parametrize(
    ("reply", "status", "code"),
    [
        (
            Status(400, {"error": "the input length exceeds the context length"}),
            400,
            "context_length_exceeded",
        ),
        (Status(400, {"error": "temperature is too high"}), 400, "upstream_error"),
        (Status(429, {"error": "slow down"}), 429, "upstream_error"),
        (Status(500, {"error": "out of memory"}), 500, "upstream_error"),
        (Status(401, {}), 502, "upstream_error"),
        (Raw("<html>"), 502, "upstream_error"),
        ([CRASH], 502, "upstream_error"),
    ],
)
def test_a_refusal_has_its_own_status(client, reply, status, code):
    answer = client.ask(reply)
    assert (answer.status, answer.error["code"], len(client.model.requests)) == (status, code, 1)


def test_a_missing_model(client):
    reply = client.ask(model="huge")
    assert (reply.status, reply.error["param"], reply.error["code"]) == (404, "model", "model_not_found")


@pytest.mark.parametrize("before", ["Once upon", '<tool_call>{"name": "add", "arg', hermes("add", a=1, b=2)])
def test_a_broken_stream_is_never_a_silent_end(client, before):
    reply = client.ask([before, CRASH])
    assert "broke off" in reply.error["message"]
    assert reply.reason is None


def test_an_upstream_that_is_down(tmp_path, model):
    proxy = Proxy(tmp_path, f"http://127.0.0.1:{free_port()}")
    reply = Client(proxy, model, True).ask()
    listed = proxy.http.get("/models")
    proxy.stop()
    assert (reply.status, listed.status_code) == (502, 502)
    assert "ollama serve" in reply.error["message"]


def test_silence_is_a_time_out(tmp_path, model):
    proxy = Proxy(tmp_path, f"{model.url}/v1", model_timeout=0.4)
    pauses = [Pause(), Pause()]
    first, middle = (Client(proxy, model, True).ask(script) for script in ([pauses[0]], ["Once", pauses[1]]))
    proxy.stop()
    assert (first.status, first.error["code"]) == (504, "upstream_timeout")
    assert (middle.content, middle.error["code"]) == ("Once", "upstream_timeout")
    assert all(pause.hung_up.wait(30) for pause in pauses)


def send(client):
    body = json.dumps(client.body()).encode()
    connection = socket.create_connection(("127.0.0.1", int(client.url.rpartition(":")[2])), timeout=30)
    connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n")
    connection.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    return connection


@pytest.mark.parametrize("before", [[], ["Once"]], ids=["before the first token", "in the middle"])
def test_a_client_that_hangs_up_closes_the_upstream_request(client, before):
    pause = Pause()
    client.model.say([*before, pause])
    with send(client):
        assert pause.reached.wait(30)
    assert pause.hung_up.wait(30)
    assert len(client.model.requests) == 1


def test_text_and_calls_are_sent_while_the_model_is_still_writing(plain):
    pauses = [Pause(), Pause()]
    plain.model.say(["Wait.", pauses[0], hermes("add", a=1, b=2), pauses[1]])
    with plain.http.stream("POST", "/chat/completions", json=plain.body(stream=True)) as response:
        lines = response.iter_lines()
        for pause, awaited in zip(pauses, ("Wait.", '"name": "add"'), strict=True):
            assert any(awaited in line for line in lines)
            pause.release.set()
        assert "data: [DONE]" in lines


def test_a_server_that_stays_on_the_line_after_its_reply_is_not_waited_for(plain):
    pause = Pause()
    assert plain.ask([Raw(sse({"content": "ok"})), pause]).content == "ok"
    assert pause.hung_up.wait(30)


def test_requests_at_once_are_limited():
    monitor = RequestMonitor()
    with ExitStack() as stack:
        for _ in range(MAX_REQUESTS):
            stack.callback(monitor.remove, monitor.add(None))
        with pytest.raises(ApiError, match="try again soon"):
            monitor.add(None)
    monitor.remove(monitor.add(None))
