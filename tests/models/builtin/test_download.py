import errno
import os
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from mayirun.models.builtin import download
from tests.models.builtin import tiny
from tests.models.builtin.machine import SECOND, USUAL, at
from tests.models.builtin.servers import Hub
from tests.models.streams import read, text_of
from tests.support.model import Pause
from tests.support.server import free_port, wait_for


def accepted(machine, *faults, **options):
    machine.hub.faults = list(faults)
    servers = machine.servers(**options)
    at(servers, "offered")
    servers.proceed()
    return servers


def halfway(machine):
    pause = Pause()
    servers = accepted(machine, pause)
    wait_for(lambda: servers.setup.done == len(machine.gguf) // 2)
    return servers, pause


def is_whole(machine, servers):
    at(servers, "ready")
    return machine.cached() == ["usual-Q4_K_M.gguf"] and (
        (machine.cache / USUAL / "usual-Q4_K_M.gguf").read_bytes() == machine.gguf
    )


def test_a_model_is_downloaded_once_and_then_needs_no_network(machine):
    assert is_whole(machine, accepted(machine))
    machine.hub.requests.clear()
    assert is_whole(machine, machine.servers())
    assert machine.hub.requests == []


def test_safetensors_are_converted_into_a_model_that_answers(machine):
    servers = accepted(machine, model=f"hf:{SECOND}")
    at(servers, "ready")
    assert machine.cached() == ["SmolLM2-1.7B-Instruct-Q8_0.gguf"]
    assert text_of(read(servers.first.backend)) == "ok"


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("SmolLM3-3B", {"model_type": "smollm3"}),
        ("granite-3.3-2b", {"model_type": "granite", **dict.fromkeys(tiny.GRANITE_SCALES, 1.0)}),
    ],
)
def test_the_other_families_are_converted_from_shards(machine, name, config):
    files, weights = tiny.repository(**config), list(tiny.tensors().items())
    files["model-00001-of-00002.safetensors"] = tiny.safetensors(dict(weights[:4]))
    files["model-00002-of-00002.safetensors"] = tiny.safetensors(dict(weights[4:]))
    del files["model.safetensors"]
    machine.hub.repositories[f"a/{name}"] = files
    servers = accepted(machine, model=f"hf:a/{name}")
    at(servers, "ready")
    assert machine.cached() == [f"{name}-Q4_0.gguf"]
    assert text_of(read(servers.first.backend)) == "ok"


def test_a_gated_model_says_how_to_get_access(machine):
    machine.hub.gated = True
    assert "request access in a browser" in at(machine.servers(), "unavailable").problem
    servers = accepted(machine, environ={"HF_TOKEN": "of another account"}, model=f"hf:{USUAL}")
    assert "request access in a browser" in wait_for(lambda: servers.setup.problem)


def test_what_cannot_be_converted_leaves_no_model(machine):
    machine.hub.repositories[SECOND] = tiny.repository(rope_scaling={"factor": 2})
    problem = at(accepted(machine, model=f"hf:{SECOND}"), "offered").problem
    assert "could not be converted (its architecture is not supported" in problem
    assert machine.cached() == []


@pytest.mark.parametrize("then", [None, "whole"], ids=["ranges", "no ranges"])
def test_a_broken_connection_is_resumed(machine, then):
    assert is_whole(machine, accepted(machine, "cut", then))
    assert machine.hub.ranges == [None, f"bytes={len(machine.gguf) // 2}-"]


def test_a_download_that_keeps_failing_says_so_and_goes_on_later(machine):
    servers = accepted(machine, "cut", 503, 503)
    assert "broke off" in at(servers, "offered").problem
    assert [name[-5:] for name in machine.cached()] == [".part"]
    servers.proceed()
    assert is_whole(machine, servers)
    assert machine.hub.ranges[-1] == f"bytes={len(machine.gguf) // 2}-"


def test_the_next_start_goes_on_from_where_this_one_stopped(machine):
    servers, pause = halfway(machine)
    servers.close()
    assert is_whole(machine, accepted(machine))
    assert machine.hub.ranges == [None, f"bytes={len(machine.gguf) // 2}-"]
    pause.release.set()


def test_a_wrong_checksum_leaves_nothing(machine):
    servers = accepted(machine, "damage")
    assert "checksum is wrong" in at(servers, "offered").problem
    assert machine.cached() == []
    servers.proceed()
    assert is_whole(machine, servers)


def test_cancelling_a_stalled_download_leaves_nothing(machine):
    servers, pause = halfway(machine)
    servers.cancel()
    assert (at(servers, "offered").problem, machine.cached()) == ("", [])
    pause.release.set()


def test_space_is_checked_before_a_byte_is_fetched(machine, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5_000_000))
    assert "and 5 MB is free; free some space" in at(accepted(machine), "offered").problem
    assert machine.hub.ranges == []


def test_a_disk_that_fills_up_meanwhile_is_given_its_space_back(machine, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(download.os, "fsync", full)
    assert "free some space" in at(accepted(machine), "offered").problem
    assert machine.cached() == []


def test_a_cache_that_cannot_be_written_is_named(machine):
    machine.cache.write_text("a file")
    assert "MAYIRUN_CACHE_DIR" in at(accepted(machine), "offered").problem


def test_those_who_share_a_cache_download_once(machine):
    first, pause = halfway(machine)
    second, onlooker = accepted(machine), machine.servers()
    wait_for(lambda: second.setup.done)
    at(onlooker, "offered")
    pause.release.set()
    assert all(is_whole(machine, servers) for servers in (first, second, onlooker))
    assert machine.hub.ranges == [None]


def test_the_token_goes_to_the_hub_and_not_to_where_it_redirects(machine):
    with closing(Hub()) as storage:
        storage.repositories, machine.hub.elsewhere = machine.hub.repositories, storage
        assert is_whole(machine, accepted(machine, environ={"HF_TOKEN": "secret"}))
    assert {headers["Authorization"] for _, headers in machine.hub.requests} == {"Bearer secret"}
    assert [headers["Authorization"] for _, headers in storage.requests] == [None]


def test_a_proxy_is_used(machine, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", machine.hub.url)
    assert is_whole(machine, accepted(machine, environ={"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}))
