"""Deny by default: every route and socket, as a stranger and from another site."""

import http.client

import httpx

from tests.support.people import Owner, closing_code
from tests.support.routes import requests_for
from tests.support.server import TOKEN

CHAT = "/c/chat000000000001"


def test_every_route_declares_a_rule_and_refuses_strangers(app, server):
    routes = list(requests_for(app))
    assert all(rule for *_, rule in routes)
    with httpx.Client(base_url=server.url, headers={"Origin": server.url}, trust_env=False) as stranger:
        answers = {(m, path): stranger.request(m, path, headers=h).status_code for m, path, h, _ in routes}
    by_link = {(method, path) for method, path, _, rule in routes if rule in ("invited", "watcher")}
    assert {answers[route] for route in by_link} == {404}
    assert {route for route, status in answers.items() if status != 401} - by_link == {
        ("GET", "/healthz"),
        ("GET", "/assets/chat.css"),
        ("GET", "/frames/styled"),
        ("GET", "/static/icon.svg"),
        ("OPTIONS", "/static/icon.svg"),
    }
    assert len(answers) > 20


def test_every_route_refuses_a_foreign_host_and_every_change_a_foreign_origin(app, server):
    with server.client() as owner:
        owner.headers["Authorization"] = f"Bearer {TOKEN}"
        for method, path, headers, _ in requests_for(app):
            rebound = {"Host": "evil.test", "Origin": "http://evil.test"}
            assert owner.request(method, path, headers=headers | rebound).status_code == 403, path
            for origin in (
                ("http://evil.test", "http://127.0.0.1:1", "null") if method != "GET" or headers else ()
            ):
                assert owner.request(method, path, headers=headers | {"Origin": origin}).status_code == 403, (
                    path
                )
        del owner.headers["Origin"]
        assert owner.post(f"{CHAT}/messages", data={"text": "Hi"}).status_code == 403


def test_a_route_without_a_rule_is_refused_even_to_the_owner(app):
    app.get("/forgotten")(lambda: "secret")
    client = app.test_client()
    assert client.get(f"/?token={TOKEN}").status_code == 303
    assert client.get("/forgotten").status_code == 403


def test_signing_in(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        assert client.get("/?token=wröng").status_code == 401
        assert "mayirun link" in client.get("/").text
        response = client.get(server.link)
        assert response.headers["Location"] == "/"
        cookie = response.headers["Set-Cookie"]
        assert all(word in cookie for word in ("HttpOnly", "SameSite=Lax", "Max-Age"))
        assert TOKEN not in cookie + server.log.read_text()

        server.restart()
        page = client.get("/")
        assert page.status_code == 200
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        server.settings["token"] = "another-token"
        server.restart()
        assert client.get("/").status_code == 401


def test_a_public_url_adds_its_host_and_origin(start):
    server = start(public_url="https://chat.example.test")
    with server.client() as owner:
        behind_proxy = {"Origin": "https://chat.example.test"}
        assert owner.post(f"{CHAT}/stop", headers=behind_proxy).status_code == 204
        assert owner.get("/healthz", headers={"Host": "chat.example.test"}).status_code == 200
        assert owner.get("/healthz", headers={"Host": "other.example.test"}).status_code == 403


def test_files_are_served_inert_and_links_are_not_followed(server, tmp_path):
    (tmp_path / "canary").write_text("outside")
    with server.client() as owner:
        for name in ("page.html", "script.js"):
            assert owner.post(f"{CHAT}/files", params={"name": name}, content=b"alert(1)").status_code == 204
        page, script = owner.get(f"{CHAT}/files/page.html"), owner.get(f"{CHAT}/files/script.js")
        assert page.headers["Content-Security-Policy"].startswith("sandbox;")
        assert page.headers["X-Content-Type-Options"] == "nosniff"
        assert (script.headers["Content-Type"], script.content) == ("application/octet-stream", b"alert(1)")

        folder = next(server.data.glob("users/1/folders/*/page.html")).parent
        (folder / "link").symlink_to(tmp_path / "canary")
        for path in ("link", "%2e%2e/%2e%2e/%2e%2e/%2e%2e/mayirun.db"):
            assert owner.get(f"{CHAT}/files/{path}").status_code == 404


def test_an_upload_past_the_limit_is_refused_before_its_body_is_sent(server):
    with server.client() as owner:
        cookie = "; ".join(f"{name}={value}" for name, value in owner.cookies.items())
    connection = http.client.HTTPConnection("127.0.0.1", server.settings["port"], timeout=20)
    headers = {"Cookie": cookie, "Origin": server.url, "Content-Length": str(10**12)}
    connection.request("POST", f"{CHAT}/files?name=huge.csv", headers=headers)
    response = connection.getresponse()
    assert (response.status, b"upload_limit" in response.read()) == (413, True)
    connection.close()


def test_a_socket_only_listens_and_is_told_of_a_restart(server):
    talker, listener = Owner(server).socket(), Owner(server).socket()
    talker.send('{"text": "run this"}')
    closing_code(talker)
    listener.recv(20)
    server.process.terminate()
    assert closing_code(listener) == 1012
