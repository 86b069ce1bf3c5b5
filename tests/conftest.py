import os
import subprocess
from contextlib import closing

import pytest

from mayirun.settings import Settings
from mayirun.web.app import create_app
from mayirun.wiring import wire
from tests.support.driver import Driver
from tests.support.executors import CLUSTER, NodePatches, share_one_connection
from tests.support.model import Model, fence
from tests.support.people import Owner
from tests.support.server import COMMAND, TOKEN, Server, environment

RUN_TRACEBACK = 'Traceback (most recent call last):\n  File "<run '


@pytest.fixture
def model():
    with closing(Model()) as scripted:
        yield scripted


@pytest.fixture
def other_model():
    """A second server."""
    with closing(Model()) as scripted:
        scripted.names = ["other"]
        yield scripted


@pytest.fixture
def start(tmp_path, model):
    """Starts mayirun with the given settings, in front of the scripted model."""
    servers = []

    def start(upstream=None, **settings):
        servers.append(Server(tmp_path, upstream or model.url, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def owner(server):
    return Owner(server)


@pytest.fixture
def ada(owner):
    return owner.guest("Ada")


@pytest.fixture
def mayirun(tmp_path, model):
    """Runs the command, on the data folder that a server of the same test has."""

    def run(*arguments, typed="", **settings):
        env = environment(**{"data_dir": tmp_path / "data", "upstream": model.url, **settings})
        done = subprocess.run(
            [*COMMAND, *arguments], env=env, input=typed, text=True, capture_output=True, timeout=90
        )
        assert "Traceback (most recent call last)" not in done.stderr.replace(RUN_TRACEBACK, "")
        return done

    return run


@pytest.fixture
def app(tmp_path, model):
    """The Flask application alone, for its list of routes."""
    with wire(Settings(data_dir=tmp_path / "routes", upstream=model.url, token=TOKEN), {}) as services:
        yield create_app(services)


@pytest.fixture
def open_chat(tmp_path, model):
    drivers = []

    def open_chat(**settings):
        usual = {"data_dir": tmp_path / "data", "upstream": model.url, "cluster": CLUSTER}
        drivers.append(Driver(Settings(**usual | settings)))
        return drivers[-1]

    yield open_chat
    for driver in drivers:
        driver.close()


@pytest.fixture
def chat(open_chat):
    return open_chat()


@pytest.fixture(params=["", "/v1"], ids=["ollama", "openai"])
def either(request, open_chat, model):
    """A chat on each kind of server."""
    return open_chat(upstream=model.url + request.param)


@pytest.fixture
def run(chat, model):
    """The model proposes some code, and the person approves it."""

    def run(code, label="python"):
        model.say(fence(code, label), "Done.")
        chat.send()
        return chat.approve()

    return run


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """The only place from which pip installs."""
    (folder := tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


if CLUSTER:

    @pytest.fixture(scope="session", autouse=True)
    def ray_connection():
        with pytest.MonkeyPatch.context() as patch:
            share_one_connection(patch)
            yield

    @pytest.fixture
    def monkeypatch():
        with NodePatches.context() as patch:
            yield patch

    def pytest_collection_modifyitems(config, items):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("local")])
        items[:] = [item for item in items if not item.get_closest_marker("local")]


def pytest_sessionfinish(session):
    """In CI a skipped test is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which CI does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
