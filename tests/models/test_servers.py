"""Several servers at once, and which one a name means."""

import socket
import threading
from contextlib import closing

import pytest

from mayirun.models import server as server_module
from mayirun.models.protocol import ModelError
from mayirun.models.servers import ModelServers
from mayirun.models.upstream_address import is_nearby
from mayirun.settings import Settings
from tests.support.model import Pause
from tests.support.server import free_port


@pytest.fixture
def connect(tmp_path):
    return lambda *urls, **more: ModelServers(
        Settings(data_dir=tmp_path, upstream=" ".join(urls), **more), {}
    )


def test_a_name_is_plain_unless_two_servers_have_it(connect, model, other_model):
    other_model.names.append("tiny:latest")
    servers = connect(model.url, f"{other_model.url}/v1")
    first, second = servers.all
    servers.listing()
    second.listed.wait()
    names = [f"tiny:latest@{first.label}", "other", f"tiny:latest@{second.label}"]
    assert [one.name for one in servers.listing()] == names
    assert [servers.find(name)[0] for name in [*names, "tiny:latest"]] == [first, second, second, first]


def test_a_server_that_is_down_or_silent_is_not_waited_for(connect, model):
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        servers = connect(f"127.0.0.1:{silent.getsockname()[1]}", f"127.0.0.1:{free_port()}", model.url)
        assert servers.find("")[1] == "tiny:latest"
        assert not servers.first.listed.is_set()
    with pytest.raises(ModelError, match=r"No server lists a model called gone.*is not answering"):
        servers.find("gone")


def test_each_server_has_its_own_queue(open_chat, model, other_model):
    chat = open_chat(upstream=f"{model.url} {other_model.url}", model_slots=1)
    model.say([pause := Pause(), "Late."])
    other_model.say("Prompt.")
    chat.chat_service.send(chat.current, "Hello", "tiny:latest")
    assert pause.reached.wait(30)
    chat.switch("chat000000000002")
    chat.chat_service.send(chat.current, "Hello", "other")
    chat.settle()
    assert chat.last.text == "Prompt."
    pause.release.set()


def test_a_cloud_or_embedding_model_is_never_chosen_unasked(connect, model):
    shown = {
        "large": {"remote_host": "https://cloud.example", "capabilities": ["completion"]},
        "vectors": {"capabilities": ["embedding"]},
        "small": {"capabilities": ["completion"]},
    }
    model.names, model.answers["/api/show"] = list(shown), lambda body: shown[body["model"]]
    assert connect(model.url).find("")[1] == "small"
    model.names.remove("small")
    with pytest.raises(ModelError, match="none is chosen for you"):
        connect(model.url).find("")
    assert connect(model.url).find("large")[1] == "large"


def test_a_distant_server_does_not_stand_in_for_one_that_is_down(connect, model, monkeypatch):
    monkeypatch.setattr(server_module, "is_nearby", lambda url: url != model.url)
    with pytest.raises(ModelError, match="none is chosen for you"):
        connect(f"127.0.0.1:{free_port()}", model.url).find("")
    servers = connect(f"127.0.0.1:{free_port()}", model.url, model="tiny:latest")
    assert servers.find("")[0] is servers.first
    assert servers.find(f"tiny:latest@{servers.all[1].label}")[0] is servers.all[1]


def test_the_first_gets_a_configured_name_that_it_does_not_list(connect, model):
    servers = connect(model.url, f"127.0.0.1:{free_port()}", model="alias")
    assert servers.find("") == (servers.first, "alias")


@pytest.mark.parametrize(
    ("host", "near"),
    [
        *(
            (host, True)
            for host in ("localhost", "127.0.0.1", "[::1]", "192.168.1.9", "tower", "tower.local")
        ),
        *((host, False) for host in ("api.example.com", "8.8.8.8", "localhost.example.com")),
    ],
)
def test_what_counts_as_this_machine_or_network(host, near):
    assert is_nearby(f"http://{host}:8080/v1") is near


def test_the_key_is_for_the_first_server_alone(open_chat, model, other_model):
    model.key = "sk-first"
    chat = open_chat(upstream=f"{model.url} {other_model.url}", upstream_key="sk-first", model="other")
    other_model.say("Hi.")
    chat.send()
    assert chat.last.text == "Hi." and "Authorization" not in other_model.headers[0]


def test_adding_twice_at_once_adds_one(connect, model, other_model):
    servers, refusals = connect(model.url), []

    def add():
        try:
            servers.add(other_model.url, "")
        except Exception as error:
            refusals.append(str(error))

    threads = [threading.Thread(target=add) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert (refusals, servers.saved.addresses()) == (
        ["That server is in the list already."],
        [other_model.url],
    )
