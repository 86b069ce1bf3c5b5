"""deploy/nginx-models.conf, between mayirun and two model servers."""

from contextlib import closing

import httpx
import pytest

from tests.support.model import CRASH, Model, Pause
from tests.support.people import Owner, new_chat
from tests.support.server import free_port, wait_for

both_apis = pytest.mark.parametrize("api", ["", "/v1"], ids=["ollama", "openai"])


@pytest.fixture
def models():
    with closing(Model()) as one, closing(Model()) as other:
        one.forever = other.forever = "Done."
        yield one, other


@pytest.fixture
def balancer(nginx, models):
    port = free_port()
    ports = {":11500;": f":{port};", ":11501 ": f":{models[0].port} ", ":11502 ": f":{models[1].port} "}
    nginx("nginx-models.conf", port, ports)
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def person(start, balancer, api):
    with closing(Owner(start(balancer + api, warm_up=False))) as owner:
        yield owner


def sessions(model):
    return [f"/c/{headers['X-Session-Id']}" for headers in model.headers]


def chat_on(model, person):
    for _ in range(60):
        person.ask("Hello.", chat := new_chat())
        if chat in sessions(model):
            return chat
    raise AssertionError("No chat reached this server.")


@both_apis
def test_chats_stay_on_their_server_until_it_dies_in_mid_reply(person, models):
    doomed, survivor = models
    chat, other = chat_on(doomed, person), chat_on(survivor, person)
    for one in (chat, chat, other, chat, other, other):
        person.ask("More.", one)
    assert (sessions(doomed).count(chat), sessions(survivor).count(other)) == (4, 4)

    doomed.say(["Half of a", pause := Pause(), CRASH])
    person.send_once("And then?", chat)
    wait_for(lambda: "Half of a" in person.page(chat))  # While the model is paused, so nothing is buffered.
    doomed.close()
    pause.release.set()
    page = person.settled(chat)
    assert "Half of a" in page and "broke off" in page
    assert chat not in sessions(survivor)

    survivor.say("All of it.", "Still here.")
    assert "All of it." in person.retry(chat)
    assert "Still here." in person.ask("And you?", other)

    survivor.close()
    assert "nginx reached none of its model servers" in person.ask("Anyone?", chat)


@both_apis
def test_a_death_before_the_first_token_goes_unnoticed(person, models):
    doomed, survivor = models
    chat = chat_on(doomed, person)
    doomed.say([pause := Pause(), CRASH])
    survivor.say("Taken over.")
    person.send_once("And then?", chat)
    assert pause.reached.wait(30)
    doomed.close()
    pause.release.set()
    assert "Taken over." in person.settled(chat)
    assert survivor.requests[-1] == doomed.requests[-1]


@pytest.mark.parametrize("api", [""])
def test_stop_reaches_the_model_server(person, models):
    pause = Pause()
    for model in models:
        model.say(["Well", pause])
    person.send_once("Go on.", chat := new_chat())
    assert pause.reached.wait(30)
    person.http.post(f"{chat}/stop")
    assert pause.hung_up.wait(30)


def ask(balancer, text):
    body = {"model": "tiny:latest", "messages": [{"role": "user", "content": text}]}
    httpx.post(f"{balancer}/api/chat", json=body, trust_env=False, timeout=60).raise_for_status()


def test_requests_without_a_session_take_turns(balancer, models):
    for _ in range(6):
        ask(balancer, "Hello.")
    assert [len(model.requests) for model in models] == [3, 3]


def test_a_large_request_passes_a_dead_server(balancer, models):
    models[0].close()
    text = "x" * 12_000_000
    for _ in models:  # One of the two is first sent to the dead one.
        ask(balancer, text)
        assert len(models[1].told) == len(text)
