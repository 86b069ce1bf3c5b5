"""What `--lan` prints and answers to, and HTTPS. Every server here listens on loopback alone."""

import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import psutil
import pytest

from mayirun.settings import Settings
from mayirun.web.auth.request_checks import allowed_hosts
from mayirun.web.network_addresses import shared_urls
from tests.support.model import Pause
from tests.support.people import Member, Owner, hear
from tests.support.server import COMMAND, TOKEN, environment, wait_for


def test_addresses_come_from_the_interfaces_likeliest_first(monkeypatch):
    found = {
        "lo": "127.0.0.1",
        "docker0": "172.17.0.1",
        "eth0": "169.254.3.4",
        "wlan0": "192.168.1.7",
        "eth1": "10.0.0.9",
    }
    entries = {name: [SimpleNamespace(family=socket.AF_INET, address=one)] for name, one in found.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: {"eth1": SimpleNamespace(isup=False)})
    hosts = ("192.168.1.7", "169.254.3.4", "172.17.0.1")
    assert shared_urls(Settings(lan=True), 80) == [f"http://{host}:80" for host in hosts]
    assert shared_urls(Settings(), 80) == []
    assert {*hosts, socket.gethostname().lower()} <= allowed_hosts(Settings(lan=True))
    assert allowed_hosts(Settings(allowed_hosts="Box.test:80, http://b.test/")) == {
        *("localhost", "127.0.0.1", "::1", "box.test", "b.test")
    }


def test_lan_prints_the_address_a_qr_code_and_a_warning(start):
    server = start(lan=True, host="127.0.0.1", public_url="http://box.test:8642")
    wait_for(lambda: "plain http" in server.log.read_text())
    printed = server.log.read_text()
    assert "reach it at http://box.test:8642" in printed and printed.count("█") > 100 and TOKEN not in printed
    owner = Owner(server)
    owner.invite()
    page = owner.get("/share").text
    assert (
        'value="http://box.test:8642/join/' in page and page.count('class="qr"') == 2 and "plain http" in page
    )
    assert owner.get("/healthz", headers={"Host": socket.gethostname()}).status_code == 200


@pytest.fixture
def certificate(tmp_path):
    files = {"certfile": tmp_path / "cert.pem", "keyfile": tmp_path / "key.pem"}
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", files["certfile"], "-keyout", files["keyfile"]], check=True)
    return files


def test_https(start, model, certificate):
    server, trust = start(**certificate), ssl.create_default_context(cafile=certificate["certfile"])
    assert server.url.startswith("https:")
    with pytest.raises(httpx.TransportError):
        httpx.get(server.url.replace("https", "http"), trust_env=False)
    with httpx.Client(base_url=server.url, verify=trust, trust_env=False, timeout=30) as client:
        cookie = client.get(server.link).headers["Set-Cookie"]
        assert "Secure" in cookie
        chat, held = "/c/chat000000000001", Pause()
        listening = Member(server.url, client.cookies).socket(chat, ssl=trust)
        model.say("Sealed.", ["Hm", held])
        client.post(f"{chat}/messages", data={"text": "Hi"}, headers={"Origin": server.url})
        hear(listening, "Sealed.")
        ask = {"model": "tiny:latest", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
        with client.stream(
            "POST", "/v1/chat/completions", json=ask, headers={"Authorization": f"Bearer {TOKEN}"}
        ):
            assert held.reached.wait(30)
    assert held.hung_up.wait(10)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"certfile": __file__}, "PEM"),
        ({"certfile": "absent"}, "cannot be read"),
        ({"trusted_proxy": "x"}, "such as"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, model, settings, words):
    env = environment(data_dir=tmp_path, upstream=model.url, port=0, **settings)
    done = subprocess.run([*COMMAND, "--no-browser"], env=env, text=True, capture_output=True, timeout=60)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)
