"""One guest cannot starve the rest."""

import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from socket import SO_LINGER, SOL_SOCKET, create_connection

import psutil
import pytest

from mayirun.models.queue import GUEST_REQUESTS
from mayirun.web.auth.connections import GUESTS_SOCKETS
from mayirun.web.auth.rate_limits import MAX_REQUESTS
from mayirun.web.http_worker import MAX_ANONYMOUS
from tests.support.model import Pause, fence
from tests.support.people import Owner, closing_code, hear, link_in
from tests.support.server import wait_for


def join_queue(member, text, place):
    """Waits for the place: each reply joins from a thread of its own, so a later one could overtake it."""
    member.new_chat()
    member.send(text)
    hear(socket := member.socket(), "you are next" if place == 1 else f"number {place} in line")
    return socket


def test_people_take_turns_at_the_model_with_programs_too(start, model):
    owner = Owner(start(model_slots=1))
    ada, bob, cy = (owner.guest(name) for name in ("Ada", "Bob", "Cy"))
    held = Pause()
    model.say(["Hm", held])
    model.forever = "Done."
    ada.send("ada 1")
    assert held.reached.wait(30)
    for number in (2, 3, 4):
        last = join_queue(ada, f"ada {number}", place=number - 1)
    bob.send("bob 1")
    hear(bob.socket(), "you are next")
    ask = {"model": "tiny:latest", "messages": [{"role": "user", "content": "cy 1"}]}
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(
            cy.http.post, "/v1/chat/completions", json=ask, headers={"Authorization": f"Bearer {cy.key()}"}
        )
        hear(last, "number 5 in line")
        ada.do(f"{ada.chat}/stop")
        ada.sees("Stopped.")
        held.release.set()
        assert call.result().status_code == 200
    wait_for(lambda: len(model.requests) == 5)
    asked = [request["messages"][-1]["content"][:5].strip() for request in model.requests]
    assert asked == ["ada 1", "bob 1", "cy 1", "ada 2", "ada 3"]


def test_a_guest_has_only_so_many_places_in_the_queue(start, model):
    ada = Owner(start(model_slots=1)).guest("Ada")
    model.say(["Hm", held := Pause()])
    ada.send()
    assert held.reached.wait(30)
    for place in range(1, GUEST_REQUESTS):
        join_queue(ada, "Hi", place).close()
    ada.new_chat()
    ada.send("kept")
    assert "Retry" in ada.sees("which is the limit")
    ask = {"model": "tiny:latest", "messages": [{"role": "user", "content": "Hi"}]}
    refusal = ada.http.post(
        "/v1/chat/completions", json=ask, headers={"Authorization": f"Bearer {ada.key()}"}
    )
    assert (refusal.status_code, refusal.json()["error"]["type"]) == (429, "rate_limit_error")


def test_a_program_that_stops_reading_gives_up_its_slot(start, model):
    owner = Owner(start(model_slots=1))
    ada = owner.guest("Ada")
    model.say(["words " * 5] * 100_000, "Served.")
    ask = {"model": "tiny:latest", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    with ada.http.stream(
        "POST", "/v1/chat/completions", json=ask, headers={"Authorization": f"Bearer {ada.key()}"}
    ):
        listening = owner.socket()
        owner.send()
        hear(listening, "you are next")
        hear(listening, "Served.")


def test_sockets_are_limited_for_each_guest(owner, ada):
    sockets = [ada.socket() for _ in range(GUESTS_SOCKETS)]
    assert all(socket.recv(30) for socket in sockets)
    assert closing_code(ada.socket()) == 1013
    assert "hx-partial" in owner.guest("Bob").socket().recv(30)


def test_requests_are_limited_for_each_guest(owner, ada):
    answers = (ada.get("/chats/0") for _ in range(2 * MAX_REQUESTS + 1))
    assert "a minute" in next(answer for answer in answers if answer.status_code == 429).text
    assert owner.guest("Bob").get("/").status_code == 200


def test_disk_is_limited_for_each_guest_and_deleting_frees_it(start, model):
    owner = Owner(start(guest_disk=1))
    ada = owner.guest("Ada")
    for member, status in ((ada, 413), (owner, 204)):
        assert member.http.post(f"{member.chat}/files?name=a.bin", content=bytes(2**21)).status_code == status
    model.say(fence("print(1)"), fence("open('big', 'wb').write(b'x' * 2**21)"), "Written.", "Done.")
    ada.ask("Later.", waiting := ada.chat)
    ada.new_chat()
    ada.send()
    ada.approve()
    ada.sees("Written.")
    assert "guest_disk" in ada.approve(waiting).text
    ada.do(f"{ada.chat}/delete")
    assert ada.approve(waiting).status_code == 204


def test_a_guest_has_two_runs_at_once(owner, ada, model):
    model.forever = fence("import time\ntime.sleep(600)")
    statuses = []
    for member in (ada, ada, ada, owner.guest("Bob")):
        member.new_chat()
        member.send()
        statuses.append(member.approve().status_code)
    assert statuses == [204, 204, 429, 204]


def test_whoever_has_most_workers_loses_one(start, model):
    owner = Owner(start(max_workers=3))
    ada, bob = owner.guest("Ada"), owner.guest("Bob")
    for member in (bob, ada, ada, ada):
        model.say(fence("kept = 41"), "Set.")
        member.new_chat()
        member.send()
        member.approve()
        member.sees("Set.")
    model.say(fence("print(kept + 1001)"), "Read.")
    bob.send()
    bob.approve()
    assert "1042" in bob.sees("Read.")


@pytest.mark.parametrize("first", ["guest", "owner"])
def test_nobody_holds_every_slot(start, model, first):
    owner = Owner(start(model_slots=2))
    ada = owner.guest("Ada")
    greedy, other = (ada, owner) if first == "guest" else (owner, ada)
    model.say(["Hm", held := Pause()], "At once.")
    greedy.send()
    assert held.reached.wait(30)
    join_queue(greedy, "And more.", place=1)
    other.send()
    other.sees("At once.")
    limits = [request["options"].get("num_predict", 0) > 0 for request in model.requests]
    assert limits == [greedy is ada, other is ada]


@pytest.mark.parametrize(
    "start_of_request",
    [
        b"",
        b"GET / HTTP/1.1\r\nHost: localhost\r\n",
        b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n",
        b"HEAD WATCHED/files/none HTTP/1.1\r\nHost: localhost\r\n\r\nGET / HT",
    ],
)
def test_strangers_connections_do_not_lock_the_owner_out(server, owner, start_of_request):
    owner.do(f"{owner.chat}/options")
    watched, listening = link_in(owner.do(f"{owner.chat}/share?on=true").text), owner.socket()
    with ExitStack() as strangers:
        for _ in range(900):
            stranger = strangers.enter_context(create_connection(("127.0.0.1", server.settings["port"])))
            stranger.sendall(start_of_request.replace(b"WATCHED", watched.encode()))
        assert Owner(server).get("/").status_code == 200
        assert psutil.Process(server.process.pid).num_threads() < 2 * MAX_ANONYMOUS
        owner.do(f"{owner.chat}/rename", title="Still here")
        hear(listening, "Still here")


def test_a_socket_that_is_reset_as_it_opens_leaves_no_traceback(server, owner):
    headers = {
        "Host": server.url.removeprefix("http://"),
        "Origin": server.url,
        "Cookie": owner.cookie_header,
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    request = f"GET {owner.chat}/socket HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items())
    for number in range(200):
        with create_connection(("127.0.0.1", server.settings["port"])) as client:
            client.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0))
            client.sendall(f"{request}\r\n".encode())
            time.sleep(number % 20 / 10_000)
    hear(owner.socket(), "thread")
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    ("path", "field", "size"), [("messages", "text", 90_000), ("options", "instructions", 8000)]
)
def test_text_counts_against_a_guests_disk(start, model, path, field, size):
    ada = Owner(start(guest_disk=1)).guest("Ada")
    model.forever = "Done."
    chats = []
    while (answer := ada.post(f"{ada.new_chat()}/{path}", **{field: "x" * size})).is_success:
        chats.append(ada.chat)
        assert len(chats) * size < 2**20
    assert "guest_disk" in answer.text and len(chats) * size > 2**19
    for chat in chats[:3]:
        ada.do(f"{chat}/delete")
    ada.do(f"{ada.new_chat()}/{path}", **{field: "x" * size})


def test_an_upload_under_way_stays_counted_when_another_ends(start):
    ada = Owner(start(guest_disk=4)).guest("Ada")
    large, go_on = b"x" * 2_500_000, threading.Event()

    def slowly():
        yield large[:10]
        go_on.wait(15)
        yield large[10:]

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(ada.attach, ada.new_chat(), "slow.bin", large, slowly())
        ada.sees("take 3 of 4 MB", "/account")
        assert ada.attach(ada.new_chat(), "small.bin", b"x").is_success
        assert ada.attach(ada.new_chat(), "large.bin", large).status_code == 413
        go_on.set()
        assert slow.result().is_success
