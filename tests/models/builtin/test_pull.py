"""An Ollama that has no model."""

import pytest

from tests.models.builtin.machine import at
from tests.support.model import Pause
from tests.support.server import wait_for


@pytest.fixture
def ollama(machine):
    return machine.start_ollama()


def test_a_pull_shows_its_progress_and_can_be_cancelled_and_repeated(machine, ollama):
    source, pause = machine.source(), Pause()
    ollama.faults = [pause]
    assert at(source, "offered").offer.terms == "2.5 GB from Ollama's library, licence apache-2.0"
    assert (ollama.pulled, source.ready) == ([], False)
    source.proceed()
    source.proceed()
    wait_for(lambda: (source.setup.done, source.setup.total) == (500_000_000, 2_000_000_000))
    source.cancel()
    assert pause.hung_up.wait(30)
    assert at(source, "offered").problem == ""
    source.proceed()
    at(source, "ready")
    assert (source.models(), len(ollama.pulled)) == (["qwen3:4b-instruct"], 2)
    assert machine.hub.requests == []


def test_a_failed_pull_quotes_ollama(machine, ollama):
    ollama.faults = ["write blob: no space left on device"]
    source = machine.source(model="mine:1b")
    assert "size not known" in at(source, "offered").offer.terms
    source.proceed()
    assert "could not pull mine:1b (write blob: no space left on device)" in at(source, "offered").problem


def test_a_model_that_is_pulled_by_hand_ends_the_wait(machine, ollama):
    ollama.names = ["nomic-embed-text:latest"]
    source = machine.source()
    at(source, "offered")
    source.await_ready(lambda: False, lambda _: ollama.names.append("tiny:latest"))
    assert (source.ready, ollama.pulled) == (True, [])
