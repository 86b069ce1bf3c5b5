import re
import subprocess

import httpx
import pytest

from tests.models.builtin.machine import USUAL
from tests.support.server import environment


@pytest.fixture
def env(machine):
    return environment(**machine.settings)


@pytest.fixture
def mayirun(machine, env):
    def run(*arguments, typed=""):
        done = subprocess.run(
            [*machine.command, *arguments], env=env, input=typed, text=True, capture_output=True, timeout=90
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def test_ask_downloads_only_with_consent(machine, mayirun):
    assert "pass --yes" in mayirun("ask", "Hi").stderr
    assert "Nothing was downloaded" in mayirun("ask", "Hi", typed="n\n").stderr
    assert machine.hub.ranges == []
    done = mayirun("ask", "Hi", typed="y\n")
    assert (done.returncode, done.stdout) == (0, "ok\n")
    assert re.search(r"SmolLM3-3B \(.* MB from 127.0.0.1, licence apache-2.0\)", done.stderr)


def test_a_failed_download_ends_ask_with_its_reason(machine, mayirun):
    machine.hub.faults = ["damage"]
    done = mayirun("ask", "Hi", "--yes")
    assert (done.returncode, done.stdout) == (1, "")
    assert "checksum is wrong" in done.stderr.splitlines()[-1]


def test_ask_tries_each_model_once_where_no_file_can_be_had(machine, mayirun):
    machine.hub.faults = [403, 403]
    assert "does not give out HuggingFaceTB" in mayirun("ask", "Hi", "--yes").stderr.splitlines()[-1]


def test_ask_pulls_into_an_empty_ollama(machine, mayirun):
    machine.start_ollama().say("Hello.")
    assert mayirun("ask", "Hi", "--yes").stdout == "Hello.\n"


def test_the_proxy_serves_the_engine(machine, mayirun, env):
    del machine.hub.repositories[USUAL]
    assert "pass --yes" in mayirun("proxy", "--port", "0").stderr
    command = [*machine.command, "proxy", "--port", "0", "--yes"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            url = re.search(r"http://\S+", proxy.stdout.readline())[0]
            body = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                assert client.get("/models").json()["data"][0]["id"] == "SmolLM2-1.7B-Instruct"
                reply = client.post("/chat/completions", json=body).json()
            assert reply["choices"][0]["message"]["content"] == "ok"
        finally:
            proxy.terminate()


def test_doctor_downloads_nothing_and_says_what_would_happen(machine, mayirun):
    assert "will offer to download SmolLM3-3B" in mayirun("doctor").stdout
    assert (machine.hub.ranges, machine.cache.exists()) == ([], False)
    assert "my model in the built-in engine" in mayirun("doctor", "--model", machine.model_file()).stdout
