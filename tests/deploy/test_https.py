"""deploy/nginx-https.conf, in front of mayirun."""

import re
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from wsproto import ConnectionType, WSConnection, events

from mayirun.web.auth.rate_limits import MAX_GUESSES
from tests.support.model import Pause
from tests.support.people import Member, new_chat
from tests.support.server import TOKEN, free_port, wait_for

NAME = "chat.example.org"  # Only ever sent as a header; every connection goes to loopback.
KEY = {"Authorization": f"Bearer {TOKEN}"}


class Site:
    def __init__(self, port, certificate, stack):
        self.port, self.host, self._stack = port, f"{NAME}:{port}", stack
        self.url = f"https://{self.host}"
        self.tls = ssl.create_default_context(cafile=certificate)

    def visitor(self, address="127.0.0.1"):
        client = httpx.Client(
            base_url=f"https://127.0.0.1:{self.port}",
            headers={"Host": self.host, "Origin": self.url},
            transport=httpx.HTTPTransport(verify=self.tls, local_address=address),
            timeout=30,
            trust_env=False,
        )
        return self._stack.enter_context(client)

    def owner(self):
        client = self.visitor()
        assert client.get(f"/?token={TOKEN}").status_code == 303
        return Member(self.url, http=client)


@pytest.fixture
def publish(nginx, start, tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)

    def publish(**settings):
        site = Site(free_port(), tmp_path / "fullchain.pem", stack)
        site.server = start(public_url=site.url, warm_up=False, **settings)
        replacements = {
            "listen 443": f"listen 127.0.0.1:{site.port}",
            "http://127.0.0.1:8642": site.server.url,
            "/etc/ssl/mayirun": str(tmp_path),
        }
        site.logs = nginx("nginx-https.conf", site.port, replacements)
        return site

    with ExitStack() as stack:
        yield publish


@pytest.fixture
def site(publish):
    return publish(trusted_proxy="127.0.0.1")


@pytest.mark.parametrize("trusted", [True, False])
def test_signing_in_and_guessing(publish, trusted):
    site = publish(trusted_proxy="127.0.0.1" if trusted else "")
    welcome = site.visitor().get(f"/?token={TOKEN}")
    assert welcome.headers["Location"] == "/" and "; Secure" in welcome.headers["Set-Cookie"]

    guesser, neighbour = site.visitor("127.0.0.2"), site.visitor("127.0.0.3")
    for number in range(MAX_GUESSES):
        headers = {"Authorization": f"Bearer wrong-{number}", "X-Forwarded-For": f"127.0.1.{number}"}
        assert guesser.get("/v1/models", headers=headers).status_code == 401
    assert guesser.get("/v1/models", headers=KEY).status_code == 429
    assert neighbour.get("/v1/models", headers=KEY).status_code == (200 if trusted else 429)


def test_a_reply_streams_over_the_socket(site, model):
    person, chat, protocol = site.owner(), new_chat(), WSConnection(ConnectionType.CLIENT)
    headers = [(b"Origin", site.url.encode()), (b"Cookie", person.cookie_header.encode())]
    plain = socket.create_connection(("127.0.0.1", site.port), timeout=30)
    with site.tls.wrap_socket(plain, server_hostname="127.0.0.1") as connection:

        def heard():
            while data := connection.recv(65536):
                protocol.receive_data(data)
                yield from protocol.events()

        connection.sendall(protocol.send(events.Request(site.host, f"{chat}/socket", extra_headers=headers)))
        frames = heard()
        assert isinstance(next(frames), events.AcceptConnection)
        model.say(["Ahoy", Pause()])
        assert person.send_once("Hello.", chat).is_success
        assert any("Ahoy" in frame.data for frame in frames)


def test_uploads_and_streams_are_not_held_back(site, model):
    person, chat, arrived = site.owner(), new_chat(), threading.Event()
    data = bytes(range(256)) * 12_000

    def pieces():
        yield data[:100_000]
        arrived.wait(60)
        yield data[100_000:]

    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(person.attach, chat, "large.bin", data, pieces())
        try:
            wait_for(lambda: person.get(chat).is_success)  # The upload's start makes the chat.
        finally:
            arrived.set()
        assert upload.result().is_success
    person.check_nothing_is_lost()

    model.say(["Ahoy there.\n", pause := Pause()])
    body = {"model": "tiny:latest", "stream": True, "messages": [{"role": "user", "content": "Hello."}]}
    with site.visitor().stream("POST", "/v1/chat/completions", headers=KEY, json=body) as response:
        assert any("Ahoy" in line for line in response.iter_lines())
    assert pause.hung_up.wait(30)


def test_links_stay_out_of_the_logs(site, model):
    owner, guest, chat = site.owner(), site.visitor(), new_chat()
    model.say("Hello yourself.")
    owner.ask("Hello.", chat)
    owner.http.post("/share/invitations", data={"places": 1, "hours": 1}).raise_for_status()
    pages = owner.http.get("/share").text + owner.http.post(f"{chat}/share?on=true").text
    door, window = (re.search(rf"{site.url}(/{kind}/[\w-]+)", pages)[1] for kind in ("join", "w"))
    assert "Hello yourself." in guest.get(window).text
    assert guest.post(door, data={"name": "Guest"}, headers={"Referer": site.url + door}).status_code == 303

    site.server.stop()  # Now nginx has errors to log.
    for path in (f"/?token={TOKEN}", door, window, f"{window}/socket", "/healthz"):
        assert guest.get(path).status_code == 502
    wait_for(lambda: "/healthz 502" in (site.logs / "https-access.log").read_text())
    logged = "".join(log.read_text() for log in site.logs.glob("*.log"))
    assert "POST /join/- 303" in logged and "GET /w/- 200" in logged
    assert [link for link in (TOKEN, door, window) if link.rpartition("/")[2] in logged] == []
