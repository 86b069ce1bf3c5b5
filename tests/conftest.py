import os
from contextlib import closing

import pytest

from mayirun.settings import Settings
from mayirun.web.app import create_app
from mayirun.wiring import wire
from tests.support.model import Model
from tests.support.server import TOKEN, Server


@pytest.fixture
def model():
    with closing(Model()) as scripted:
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
def app(tmp_path, model):
    """The Flask application alone, for its list of routes."""
    with wire(Settings(data_dir=tmp_path / "routes", upstream=model.url, token=TOKEN), {}) as services:
        yield create_app(services)


def pytest_sessionfinish(session):
    """In CI a skipped test is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which CI does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
