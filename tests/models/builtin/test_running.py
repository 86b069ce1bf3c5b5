"""The real engine, with a tiny model."""

import os
import signal
import threading

import httpx
import psutil
import pytest

from mayirun.models.builtin.llama_server import MAX_CRASHES
from mayirun.models.builtin.subprocesses import child
from mayirun.models.profiles import ModelProfiles
from mayirun.models.protocol import CancelHandle, ModelError, Request
from mayirun.settings import Settings
from tests.models.builtin.machine import at, engines
from tests.models.streams import HELLO, read, text_of
from tests.support.model import Pause
from tests.support.server import wait_for


def ready(servers):
    servers.await_ready(lambda: False, lambda _: None)
    return servers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_answers_to_any_name_with_the_window_that_was_set(machine):
    servers = machine.servers(model=machine.model_file(), context_window=1024, model_slots=2)
    profile = ModelProfiles(machine.folder, Settings()).profile(ready(servers).first, "an-older-model")
    assert (servers.first.backend.models(), profile.model, profile.window) == (["my model"], "my model", 1024)
    assert (text_of(read(servers.first.backend)), servers.first.backend.usual_slots) == ("ok", 1)


def test_it_listens_on_loopback_and_wants_a_key_that_is_on_show_nowhere(machine):
    servers = ready(machine.servers(model=machine.model_file()))
    (engine,) = engines()
    (address,) = (c.laddr for c in engine.net_connections() if c.status == psutil.CONN_LISTEN)
    assert address.ip == "127.0.0.1"
    url = f"http://127.0.0.1:{address.port}/v1/chat/completions"
    assert httpx.post(url, json={"messages": []}, trust_env=False).status_code == 401
    key = servers.first.backend._server._key
    assert len(key) > 32
    assert key not in str([engine.cmdline(), engine.environ()])
    servers.close()
    assert has_ended(engine)


def test_it_restarts_after_a_crash_but_not_for_ever(machine):
    servers = machine.servers(model=machine.model_file())
    for _ in range(MAX_CRASHES):
        assert text_of(read(servers.first.backend)) == "ok"
        (engine,) = engines()
        engine.kill()
        wait_for(lambda engine=engine: not engine.is_running())
    assert "stopped 3 times in a row (it was killed" in at(servers, "broken").problem
    assert engines() == []
    assert text_of(read(servers.first.backend)) == "ok"


def test_a_crash_in_a_reply_is_explained_and_a_retry_works(machine):
    servers = machine.servers(model=machine.model_file())
    reply = servers.first.backend.stream(Request("any", HELLO, options={"ignore_eos": True}), CancelHandle())
    next(reply)
    engines()[0].kill()
    with pytest.raises(ModelError, match="stopped in the middle of a reply"):
        list(reply)
    assert text_of(read(servers.first.backend)) == "ok"


def test_a_file_that_does_not_load_is_explained(machine):
    servers = machine.servers(model=machine.model_file(machine.gguf[:-20_000]))
    with pytest.raises(ModelError, match=r"could not load my model \(.*corrupted.*\); check the file"):
        ready(servers)


def test_it_ends_with_a_server_that_is_killed_and_stays_out_of_that_process(machine):
    server = machine.serve(model=machine.model_file())
    with server.client() as owner:
        wait_for(lambda: 'value="my model"' in owner.get("/models").text)
    (engine,) = engines(server.process.pid)
    if psutil.LINUX:
        maps = psutil.Process(server.process.pid).memory_maps()
        assert [m.path for m in maps if "numpy" in m.path or "xllamacpp" in m.path] == []
    server.stop(kill=True)
    assert wait_for(lambda: has_ended(engine))


def test_it_ends_with_its_parent_even_while_it_loads(tmp_path):
    os.mkfifo(endless := tmp_path / "endless.gguf")
    job = {
        "program": "",
        "path": str(endless),
        "key": "k",
        "window": 256,
        "slots": 1,
        "reading_threads": 1,
        "writing_threads": 1,
    }
    with child("serve.py", job) as engine, endless.open("wb") as feed:
        engine.stdin.close()
        if not psutil.LINUX:  # There it ends once loading has.
            feed.close()
        assert engine.wait(30) == -signal.SIGIO or not psutil.LINUX


def test_a_wait_outlasts_a_failed_download_and_says_what_it_is_for(machine):
    servers, told, pause = machine.servers(), [], Pause()
    machine.hub.faults = ["damage", pause]
    waiter = threading.Thread(target=servers.await_ready, args=(lambda: False, told.append), daemon=True)
    waiter.start()
    for _ in range(2):
        at(servers, "offered")
        servers.proceed()
    assert pause.reached.wait(30)
    assert waiter.is_alive() and not servers.ready
    with pytest.raises(ModelError, match="no model yet"):
        servers.first.backend.describe("any")
    pause.release.set()
    waiter.join(30)
    assert servers.ready
    assert told == ["Waiting for the model to be downloaded", "Loading the model"]


def test_a_wait_can_be_stopped(machine):
    servers, told = machine.servers(), []
    servers.await_ready(lambda: bool(told), told.append)
    assert told and not servers.ready


def test_any_cached_model_is_used_and_one_that_fails_to_load_locks_nobody_out(machine):
    for name, data in (("good", machine.gguf), ("torn", machine.gguf[:-20_000])):
        (folder := machine.cache / "someone" / name).mkdir(parents=True)
        (folder / f"{name}.gguf").write_bytes(data)
    servers = machine.servers()
    at(servers, "ready")
    with pytest.raises(ModelError, match="could not load torn"):
        servers.first.backend.load("torn", CancelHandle())
    assert machine.servers().first.backend.finder.stored().name == "good"
    assert not servers.needs_setup("good")
    servers.first.backend.load("good", CancelHandle())
    assert servers.ready and machine.hub.requests == []


def test_a_name_that_no_server_has_does_not_wait_for_a_download(machine, model):
    servers = machine.servers()
    (machine.folder / "data").mkdir()
    servers.add(model.url, "")
    assert not servers.needs_setup("gone")
