"""Every route and socket, as another guest, as the owner and as a watcher."""

import json
import re

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.model import Pause, fence
from tests.support.people import Member, closing_code, hear, link_in
from tests.support.routes import requests_for

KEEP = """async ({getTool, sql}) => {
  await sql`CREATE TABLE walks AS SELECT 'classified' AS route`;
  await getTool('createTool')('walk', 'classified', () => 1);
}"""
DRAW = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nopen('notes.txt', 'w').write('class' + 'ified')"


def test_nobody_else_reaches_a_guests_things(app, owner, ada, model):
    model.say(fence(KEEP, "run-js"), fence("print('classified')"))
    assert ada.http.post(f"{ada.chat}/files?name=notes.txt", content=b"classified").status_code == 204
    ada.send("classified")
    ada.approve()
    ada.sees("Finished")
    card, fingerprint = ada.card()
    ada.key()
    project = ada.new_project("classified")
    assert ada.http.post(f"{project}/files", files={"file": ("walk", b"classified")}).is_success
    ada.do(project, name="classified", instructions="classified")
    ada.do("/account/instructions", instructions="classified")
    ada.do(f"{ada.chat}/share?on=true")
    values = {
        "chat_id": ada.chat[3:],
        "call": card.rpartition("/")[2],
        "path": "notes.txt",
        "kind": "json",
        "project": project.rpartition("/")[2],
    }
    values |= dict.fromkeys(["message", "version", "key", "invitation"], 1) | {
        "offset": 0,
        "index": 0,
        "block": 0,
    }
    form = {
        "text": "x",
        "title": "x",
        "fingerprint": fingerprint,
        "query": "SELECT * FROM walks",
        "on": "true",
        "project": values["project"],
    }
    query = {"q": "classif", "table": "walks", "on": "true"}

    tools = [{"name": "sum", "description": "", "code": "print('classified')", "inputs": []}]
    ada.go("/tools/import", {"file": json.dumps(tools).encode()})
    ada.do(f"{project}/recipes", recipe="sum")
    recipe = f"{project}/recipes/sum"

    def state():
        pages = [ada.get(path).text for path in (ada.chat, "/tools", "/data", "/account", project, recipe)]
        return [re.sub(r"revision=[\w-]+", "", page) for page in pages]

    before = state()
    assert all("classified" in page for page in before)
    assert "classified" in ada.get("/search", params=query).text
    routes = [
        (method, path, tuple(headers.items()), rule)
        for name in ("walk", "sum")
        for method, path, headers, rule in requests_for(app, **values | {"name": name})
    ]
    for other in (owner.guest("Bob"), owner):
        assert other.http.post(f"{ada.chat}/share?on=false").status_code == 404
        for method, path, headers, rule in dict.fromkeys(routes):
            headers = dict(headers)
            if path.startswith(("/account/sign-out", "/log", "/share/approvals")) and (
                other is owner or "sign" in path
            ):
                continue
            if headers and (rule == "signed in" or (other is owner and rule == "owner")):
                listening = other.socket(path.removesuffix("/socket"))
                assert "classified" not in listening.recv(10)
                listening.close()
                continue
            data = form if method == "POST" else None
            response = other.http.request(method, path, headers=headers, data=data, params=query)
            assert response.status_code < 500 and "classified" not in response.text, path
            if rule == "owner" and other is not owner:
                assert response.status_code == 403, path
    assert state() == before


def test_a_guests_code_sees_neither_anothers_data_nor_the_apps(owner, ada, model, server):
    model.say(fence(KEEP, "run-js"), "Kept.")
    ada.send()
    ada.approve()
    ada.sees("Kept.")
    bob = owner.guest("Bob")
    paths = [str(server.data / name) for name in ("mayirun.db", "users/2/data.db")]
    probe = f"""
for path in {paths}:
    try: print('opened', open(path))
    except OSError: print('shut', end=' ')
print(sql('SELECT name FROM sqlite_master'), sql('SELECT * FROM tools'))"""
    model.say(fence(probe), "Looked.")
    bob.send()
    bob.approve()
    assert "shut shut [] []" in bob.sees("Looked.")
    assert "walk" not in model.prompt


def test_a_watcher_follows_live_and_can_do_nothing(app, ada, model):
    midway = Pause()
    model.say(fence(DRAW), "Drawn.", "Other branch.", ["Live ", midway, "words.\n", fence("print(77)")])
    ada.http.post(f"{ada.chat}/files?name=private.txt", content=b"classified")
    ada.send("Draw.")
    call = ada.card()[0].rpartition("/")[2]
    ada.approve()
    ada.sees("Drawn.")
    link, watcher = link_in(ada.do(f"{ada.chat}/share?on=true").text), Member(ada.url)
    listening = watcher.socket(link)
    ada.do(re.findall(r'hx-post="([^"]+/regenerate)', ada.get(ada.chat).text)[-1])
    ada.sees("Other branch.")
    ada.send()
    hear(listening, "Live")
    midway.release.set()
    hear(listening, "Waiting for approval")

    page = watcher.get(link).text
    assert not re.search(r"hx-post|data-post|<form|fingerprint|/c/|classified|Drawn", page)
    assert watcher.get(re.search(r'<img src="([^"]+)', page)[1]).content.startswith(b"\x89PNG")
    for hidden in (
        "files/private.txt",
        f"calls/{call}/changes/0",
        f"calls/{call}/record/log.txt",
        "earlier/4",
    ):
        assert watcher.get(f"{link}/{hidden}").status_code == 404, hidden
    assert {method for method, _, _, rule in requests_for(app) if rule == "watcher"} == {"GET"}
    assert watcher.get(ada.chat).status_code == 401

    ada.do(f"{ada.chat}/share?on=false")
    assert closing_code(listening) == 4401
    assert watcher.get(link).status_code == 404
    with pytest.raises(InvalidStatus):
        watcher.socket(link)
    assert link_in(ada.do(f"{ada.chat}/share?on=true").text) != link
