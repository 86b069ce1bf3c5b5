"""An Ollama that has no model."""

import pytest

from tests.models.builtin.machine import at
from tests.support.model import Pause
from tests.support.server import wait_for


@pytest.fixture
def ollama(machine):
    return machine.start_ollama()


def test_a_pull_shows_its_progress_and_can_be_cancelled_and_repeated(machine, ollama):
    servers, pause = machine.servers(), Pause()
    ollama.faults = [pause]
    assert at(servers, "offered").offer.terms == "2.5 GB from Ollama's library, licence apache-2.0"
    assert (ollama.pulled, servers.ready) == ([], False)
    servers.proceed()
    servers.proceed()
    wait_for(lambda: (servers.setup.done, servers.setup.total) == (500_000_000, 2_000_000_000))
    servers.cancel()
    assert pause.hung_up.wait(30)
    assert at(servers, "offered").problem == ""
    servers.proceed()
    at(servers, "ready")
    assert (servers.first.backend.models(), len(ollama.pulled)) == (["qwen3:4b-instruct"], 2)
    assert machine.hub.requests == []


def test_a_failed_pull_quotes_ollama(machine, ollama):
    ollama.faults = ["write blob: no space left on device"]
    servers = machine.servers(model="mine:1b")
    assert "size not known" in at(servers, "offered").offer.terms
    servers.proceed()
    assert "could not pull mine:1b (write blob: no space left on device)" in at(servers, "offered").problem


def test_a_model_that_is_pulled_by_hand_ends_the_wait(machine, ollama):
    ollama.names = ["nomic-embed-text:latest"]
    servers = machine.servers()
    at(servers, "offered")
    servers.await_ready(lambda: False, lambda _: ollama.names.append("tiny:latest"))
    assert (servers.ready, ollama.pulled) == (True, [])


def test_a_pull_does_not_carry_another_servers_key(machine, model, ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "sk-first")
    backend = machine.servers(upstream=f"{model.url} {ollama.url}").all[1].backend
    backend.downloader.start(backend.offer_of("mine:1b"))
    assert "sk-first" not in str(wait_for(lambda: ollama.headers))
