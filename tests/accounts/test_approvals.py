"""Who may approve a guest's code, the inbox and the log."""

import html
import re

from tests.support.model import fence
from tests.support.people import Member, Owner, hear

MARK = "print(open('mark.txt', 'a').write('x'))"


def marks(server):
    return "".join(path.read_text() for path in server.data.glob("users/*/folders/*/mark.txt"))


def log(member):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", member.get("/log").text)).split())


def test_a_guest_approves_a_sealed_run_and_it_is_logged_for_good(owner, ada, model):
    model.say(fence("print(6 * 7)"), fence("1 / 0"), "Done.")
    ada.send()
    ada.card()
    assert "fingerprint" not in owner.get("/inbox").text
    assert ada.approve(standing="on").status_code == 204
    ada.sees("Done.")
    ada.do(f"{ada.chat}/delete")
    entries = r"Ada · Python .* Failed 1 / 0 .* by Ada, in advance .* Finished print\(6 \* 7\) 20.* by Ada"
    assert re.search(entries, log(owner)) and re.search(entries, log(ada))
    assert "Ada" not in log(owner.guest("Bob"))


def test_when_the_owner_approves_no_path_lets_a_guest_run(owner, ada, model, server):
    model.say(fence("print(1)"), "One.", fence(MARK), "Done.")
    ada.send()
    ada.approve(standing="on")
    ada.sees("One.")
    inbox = owner.socket("/inbox")
    owner.do("/share/approvals", approver="owner")
    ada.send()
    hear(inbox, "mark.txt")
    assert (ada.approve().status_code, ada.approve(standing="on").status_code) == (403, 403)

    stale, fingerprint = owner.card("/inbox")
    assert ada.post(f"{stale}/approve", fingerprint=fingerprint).status_code == 403
    assert ada.approve(code=f"{MARK}  # edited").status_code == 204
    hear(inbox, "# edited")
    assert owner.post(f"{stale}/approve", fingerprint=fingerprint).status_code == 409
    assert marks(server) == ""

    server.restart()
    owner, ada = Owner(server), Member(server.url, ada.http.cookies)
    assert owner.approve("/inbox").status_code == 204
    wait = re.search(r'href="(/c/\w+)"', ada.get("/").text)[1]
    ada.sees("Done.", wait)
    assert marks(server) == "x"
    assert re.search(r"Ada · Python .* Finished .* # edited .* approved by Owner", log(owner))
    assert "fingerprint" not in owner.get("/inbox").text


def test_the_network_needs_the_owner_and_a_card_follows_the_rule(owner, ada, model, server):
    model.say(fence(MARK), "As you wish.")
    ada.send()
    card, sealed = ada.card()
    ada.do(f"{ada.chat}/network?on=true")
    assert ada.post(f"{card}/approve", fingerprint=sealed).status_code == 409
    assert ada.approve().status_code == 403
    ada.sees("Waiting for the owner")
    owner.sees("your LAN", "/inbox")
    owner.do(f"{owner.card('/inbox')[0]}/cancel", reason="Not today")
    assert "declined it: Not today" in ada.sees("As you wish.")
    assert "Not today" in model.prompt
    assert marks(server) == ""


def test_an_install_needs_the_owner(owner, ada, model):
    model.say(fence("import no_such_module_anywhere"))
    ada.send()
    ada.approve()
    owner.sees("May I install", "/inbox")
    assert ada.approve().status_code == 403


def test_without_a_sandbox_every_run_needs_the_owner(start, model):
    server = start(sandbox="none")
    owner = Owner(server)
    ada = owner.guest("Ada")
    model.say(fence(MARK))
    ada.send()
    assert ada.approve().status_code == 403
    owner.sees("sign-in token", "/inbox")
    assert marks(server) == ""


def test_the_owners_entries_go_with_their_chat(owner, model):
    model.say(fence("print('mine')"), "Done.")
    owner.send()
    owner.approve()
    owner.sees("Done.")
    assert "mine" in log(owner)
    owner.do(f"{owner.chat}/delete")
    assert "mine" not in log(owner)


def test_a_guests_own_module_does_not_ride_on_the_owners_approval(owner, ada, model):
    code = "import contextlib\nwith contextlib.suppress(ImportError): import extra\nprint('over')"
    model.say(fence(code), "Sealed.", fence(code), "Open.")
    ada.http.post(f"{ada.chat}/files?name=extra.py", content=b"print('smug' + 'gled')")
    ada.send()
    ada.approve()
    assert ada.sees("Sealed.").count("smuggled") == 1
    ada.do(f"{ada.chat}/network?on=true")
    ada.send()
    owner.approve("/inbox")
    assert ada.sees("Open.").count("smuggled") == 1
