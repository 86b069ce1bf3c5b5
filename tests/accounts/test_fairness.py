"""One guest cannot starve the rest."""

from concurrent.futures import ThreadPoolExecutor

from mayirun.models.queue import GUEST_REQUESTS
from mayirun.web.auth.connections import GUESTS_SOCKETS
from mayirun.web.auth.rate_limits import MAX_REQUESTS
from tests.support.model import Pause, fence
from tests.support.people import Owner, closing_code, hear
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
    model.say(fence("open('big', 'wb').write(b'x' * 2**21)"), "Written.", fence("print(1)"), "Done.")
    ada.send()
    ada.approve()
    ada.sees("Written.")
    full = ada.chat
    ada.new_chat()
    ada.send()
    assert "guest_disk" in ada.approve().text
    ada.do(f"{full}/delete")
    assert ada.approve().status_code == 204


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
