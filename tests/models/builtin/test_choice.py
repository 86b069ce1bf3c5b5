"""Which server is used, and what is offered."""

import pytest

from mayirun.errors import Refusal
from mayirun.models.builtin import program_choice, threads
from mayirun.models.builtin.names import ModelReference
from mayirun.models.protocol import ModelError
from tests.models.builtin import tiny
from tests.models.builtin.machine import USUAL, at
from tests.support.server import free_port


def test_the_order_is_upstream_then_ollama_host_then_the_usual_address_then_the_engine(machine, model):
    assert machine.servers().first.is_built_in
    ollama = machine.start_ollama()
    assert machine.servers().first.backend.address == ollama.url
    assert machine.servers({"OLLAMA_HOST": model.url}).first.backend.address == model.url
    named = machine.servers({"OLLAMA_HOST": ollama.url}, upstream=f"{model.url}/v1")
    assert (named.first.backend.address, named.ready, named.first.backend.usual_slots) == (
        f"{model.url}/v1",
        True,
        8,
    )


def test_a_server_that_was_named_and_is_down_is_an_error(machine):
    down = f"127.0.0.1:{free_port()}"
    for servers in (
        machine.servers(upstream=down),
        machine.servers({"OLLAMA_HOST": down}),
        machine.servers(model="llama3"),
    ):
        assert servers.refresh().stage == "ready"
        with pytest.raises(ModelError, match="is not answering"):
            servers.first.backend.models()
    assert machine.hub.requests == []


def test_a_file_is_for_the_engine_unless_an_upstream_is_named(machine, model):
    assert machine.servers({"OLLAMA_HOST": model.url}, model=machine.model_file()).first.is_built_in
    assert not machine.servers(upstream=f"{model.url}/v1", model="served.gguf").first.is_built_in
    assert not machine.servers(model="hf.co/a/b:c.gguf").first.is_built_in


def test_the_usual_model_is_offered_and_nothing_is_fetched_unasked(machine):
    offer = at(machine.servers(), "offered").offer
    assert (offer.name, offer.size, offer.licence) == (
        USUAL.partition("/")[2],
        len(machine.gguf),
        "apache-2.0",
    )
    assert (offer.note, machine.hub.ranges, machine.cache.exists()) == ("", [], False)


@pytest.mark.parametrize("refused", ["listing", "file"])
def test_the_second_is_offered_where_the_usual_one_cannot_be_had(machine, refused):
    if refused == "listing":
        del machine.hub.repositories[USUAL]
    servers = machine.servers()
    if refused == "file":
        machine.hub.faults = [403]
        at(servers, "offered")
        servers.proceed()
    setup = at(servers, "offered")
    assert (setup.offer.name, setup.problem) == ("SmolLM2-1.7B-Instruct", "")
    assert f"{USUAL.partition('/')[2]}, cannot be downloaded" in setup.offer.note


def test_an_ollama_that_is_started_instead_is_taken(machine):
    servers = machine.servers()
    at(servers, "offered")
    machine.start_ollama().names = ["tiny:latest"]
    servers.await_ready(lambda: False, lambda _: None)
    assert (servers.first.backend.models(), servers.first.backend.usual_slots) == (["tiny:latest"], 2)


@pytest.mark.parametrize(
    ("model", "files", "words"),
    [
        ("hf:a/b", None, "does not give out a/b (403)"),
        ("hf:a/b", b"<html>Sign in to the hotel's network", "did not answer like Hugging Face"),
        ("hf:a/b", b'{"sha": "../.."}', "did not answer like Hugging Face"),
        ("hf:a/b:Q2_K", {"b-Q8_0.gguf": b"", "b.F16.gguf": b""}, "one of F16, Q8_0"),
        ("hf:a/b", {"b-Q4_K_M-00001-of-00002.gguf": b""}, "no model in a single GGUF file"),
        ("hf:a/b", tiny.repository(), "no model in a single GGUF file"),
        ("hf:a/SmolLM2:Q5_0", tiny.repository(), "only to Q8_0"),
    ],
    ids=["withheld", "portal", "revision", "quant", "split", "family", "conversion"],
)
def test_what_cannot_be_offered_is_explained_and_can_be_tried_again(machine, model, files, words):
    repository = model.split(":")[1]
    machine.hub.repositories = {repository: files}
    servers = machine.servers(model=model)
    assert words in at(servers, "unavailable").problem
    machine.hub.repositories = {repository: {"b-Q2_K.gguf": b"", "b-Q4_0.gguf": b"", "b-Q5_0.gguf": b""}}
    servers.proceed()
    at(servers, "offered")


def test_no_network_is_explained(machine):
    for environ, words in (
        ({"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}, "cannot be reached; check the network"),
        ({"HF_ENDPOINT": "nonsense"}, "Correct HF_ENDPOINT"),
        ({"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE forbids"),
        ({"REQUESTS_CA_BUNDLE": str(machine.folder / "absent")}, "certificate settings cannot be used"),
    ):
        assert words in at(machine.servers(environ), "unavailable").problem


def test_a_wrong_model_setting_is_refused_at_the_start(machine):
    for model, words in (
        ("hf:../../etc", "hf:OWNER/REPO"),
        ("hf:a", "hf:OWNER/REPO"),
        (str(machine.folder / "absent.gguf"), "There is no file"),
        (str(machine.folder), "There is no file"),
        (machine.model_file(b"<html>"), "is not a GGUF model"),
    ):
        with pytest.raises(Refusal, match=words):
            machine.servers(model=model)


def test_without_the_engine_no_download_is_offered(machine, monkeypatch):
    monkeypatch.setattr(program_choice, "find_spec", lambda name: None)
    with pytest.raises(ModelError, match="start Ollama"):
        machine.servers().await_ready(lambda: False, lambda _: None)
    assert machine.hub.requests == []


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        ("", "m-Q4_K_M.gguf"),
        ("q8_0", "sub/m.Q8_0.gguf"),
        ("F16", None),
        ("Q4_K", None),
        ("UD-Q4_K_M", "m-UD-Q4_K_M.gguf"),
        ("m-BF16.gguf", "m-BF16.gguf"),
    ],
)
def test_a_quant_picks_one_file(quant, chosen):
    paths = [
        "m-UD-Q4_K_M.gguf",
        "m-Q4_K_M.gguf",
        "sub/m.Q8_0.gguf",
        "mmproj-F16.gguf",
        "m-BF16.gguf",
        "README.md",
    ]
    assert ModelReference("a/b", quant).choose(paths) == chosen


def test_a_draft_is_not_taken_for_the_model():
    paths = ["eagle3-gpt-oss-120b-Q8_0.gguf", "gpt-oss-120b-MXFP4.gguf", "eagle3-gpt-oss-120b-BF16.gguf"]
    assert [ModelReference("a/b", quant).choose(paths) for quant in ("", "Q8_0")] == [paths[1], None]


def test_threads_follow_the_cores_and_heed_a_containers_quota(tmp_path, monkeypatch):
    assert [threads.choose(0, cores) for cores in (1, 2, 32)] == [(1, 1), (2, 2), (32, 8)]
    assert threads.choose(3, 32) == (3, 3)
    monkeypatch.setattr(threads, "QUOTA", tmp_path / "cpu.max")
    threads.QUOTA.write_text("50000 100000\n")
    assert threads.usable_cores() == 1
