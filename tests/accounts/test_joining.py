"""Invitations, second devices, keys and removal."""

import re
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.model import Pause, fence
from tests.support.people import Member, Owner, closing_code, hear, link_in
from tests.support.server import wait_for

ASK = {"model": "tiny:latest", "messages": [{"role": "user", "content": "Hi"}]}


def with_key(member, key, **headers):
    return Member(member.url).get("/v1/models", headers={"Authorization": f"Bearer {key}", **headers})


def test_an_invitation_admits_only_its_number_even_all_at_once(owner):
    link = owner.invite(places=3)
    people = [Member(owner.url) for _ in range(8)]
    assert all("Your name" in person.get(link).text for person in people)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: people[n].post(link, name=f"Pupil {n}").status_code, range(8))
    assert sorted(answers) == [303] * 3 + [404] * 5
    assert sorted(person.get("/").status_code for person in people) == [200] * 3 + [401] * 5


def test_an_invitation_expires_and_can_be_revoked(owner):
    stranger = Member(owner.url)
    brief = owner.invite(hours=5 / 3600)
    wait_for(lambda: stranger.get(brief).status_code == 404)
    assert "ask for a new one" in stranger.post(brief, name="Late").text
    link = owner.invite()
    owner.do(re.search(r"/share/invitations/\d+/revoke", owner.get("/share").text)[0])
    assert stranger.post(link, name="Late").status_code == 404
    for form in ({"places": 0, "hours": 1}, {"places": 1, "hours": "nan"}, {"places": "many"}):
        assert owner.post("/share/invitations", **form).status_code == 400


def test_a_refused_name_or_the_owners_own_visit_uses_no_place(owner, ada):
    link, newcomer = owner.invite(), Member(owner.url)
    for name, words in {
        " ada ": "already",
        "OWNER": "already",
        "": "Type",
        "A\u202eb": "invisible",
        "x" * 41: "40",
    }.items():
        refusal = newcomer.post(link, name=name)
        assert (refusal.status_code, words in refusal.text) == (400, True), name
    assert "was not used" in owner.get(link).text
    assert owner.post(link, name="Me").status_code == 409
    newcomer.do(link, name="<b>Zoë</b>")
    assert "&lt;b&gt;Zoë" in owner.get("/share").text
    assert newcomer.get(link).headers["Location"] == "/"


def test_a_link_signs_in_a_second_device_once(ada, model):
    model.say("Noted.")
    ada.send("my plans")
    link, phone = link_in(ada.do("/account/device").text), Member(ada.url)
    phone.do(link)
    phone.sees("my plans", ada.chat)
    assert Member(ada.url).post(link).status_code == 404

    listening = phone.socket(ada.chat)
    ada.do("/account/sign-out?others")
    assert closing_code(listening) == 4401
    assert (phone.get("/").status_code, ada.get("/").status_code) == (401, 200)
    ada.do("/account/sign-out")
    assert ada.get("/").status_code == 401


def test_a_key_opens_only_the_api_and_only_until_it_is_revoked(owner, ada, server):
    key = ada.key()
    assert with_key(ada, key).status_code == 200
    assert key not in ada.get("/account").text
    stranger = Member(ada.url)
    assert stranger.get(f"/?token={key}").status_code == 401
    assert stranger.post(f"/join/{key}").status_code == 404
    assert with_key(ada, owner.invite().removeprefix("/join/")).status_code == 401

    device = link_in(ada.do("/account/device").text).removeprefix("/join/")
    stored = b"".join(path.read_bytes() for path in server.data.glob("mayirun.db*"))
    assert not any(secret.encode() in stored for secret in (key, device, *ada.http.cookies.values()))
    assert {path.stat().st_mode & 0o077 for path in server.data.glob("mayirun.db*")} == {0}

    revoke = re.search(r"/account/keys/\d+/revoke", ada.get("/account").text)[0]
    owner.guest("Bob").do(revoke)
    assert with_key(ada, key).status_code == 200
    ada.do(revoke)
    assert with_key(ada, key).status_code == 401


@pytest.mark.parametrize("guess", ["/?token={}", "/join/{}", "/w/{}", "key"])
def test_guessing_is_slowed_but_people_who_are_in_are_not(owner, server, guess):
    stranger = Member(owner.url)

    def attempt(secret, **headers):
        if guess == "key":
            return with_key(stranger, secret, **headers)
        return stranger.get(guess.format(secret), headers=headers)

    assert {attempt("stale").status_code for _ in range(15)} <= {401, 404}
    answers = [attempt(f"guess{n}", **{"X-Forwarded-For": f"10.0.0.{n}"}) for n in range(12)]
    assert [answer.status_code == 429 for answer in answers] == [False] * 9 + [True] * 3
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 61
    assert stranger.get(server.link).status_code == 429
    assert owner.get("/").status_code == 200


def test_removing_a_guest_ends_all_that_they_have_going(start, model):
    owner = Owner(server := start(model_slots=3))
    ada = owner.guest("Ada")
    replying, asking = Pause(), Pause()
    model.say(
        fence("import time\nprint('begun', flush=True)\ntime.sleep(600)"), ["Well", replying], ["Hm", asking]
    )
    ada.send("first")
    running, listening = ada.chat, ada.socket()
    ada.approve()
    hear(listening, '<pre class="stdout">')
    watching = Member(ada.url).socket(link_in(ada.do(f"{running}/share?on=true").text))
    ada.new_chat()
    ada.send("second")
    assert replying.reached.wait(30)
    key, number = ada.key(), owner.number_of("Ada")
    assert "here now" in owner.get("/share/guests").text

    def workers():
        family = psutil.Process(server.process.pid).children(recursive=True)
        return [child for child in family if f"/users/{number}/" in " ".join(child.cmdline()) + child.cwd()]

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(
            ada.http.post, "/v1/chat/completions", json=ASK, headers={"Authorization": f"Bearer {key}"}
        )
        assert asking.reached.wait(30)
        assert workers()
        owner.do(f"/share/guests/{number}/remove")
        assert call.result().status_code == 401
    assert workers() == []
    assert replying.hung_up.wait(10) and asking.hung_up.wait(10)
    assert (closing_code(listening), closing_code(watching)) == (4401, 4401)
    assert (ada.get(running).status_code, with_key(ada, key).status_code) == (401, 401)
    assert "Stopped" in owner.get("/log").text

    ada.do(link_in(owner.do(f"/share/guests/{number}/link").text))
    ada.sees("begun", running)
    assert owner.post(f"/share/guests/{number}/erase").status_code == 409
    owner.do(f"/share/guests/{number}/remove")
    owner.do(f"/share/guests/{number}/erase")
    assert not (server.data / "users" / number).exists()
    assert "Ada" not in owner.get("/share").text
    assert "time.sleep" not in re.sub("<[^>]+>", "", owner.get("/log").text)
    assert owner.post("/share/guests/1/remove").status_code == 404


def test_guests_outlast_a_restart(server):
    ada = Owner(server).guest("Ada")
    key = ada.key()
    server.restart()
    assert (Member(server.url, ada.http.cookies).get("/").status_code, with_key(ada, key).status_code) == (
        200,
        200,
    )
