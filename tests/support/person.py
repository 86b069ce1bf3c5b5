"""Someone who uses the real server over HTTP, and remembers all that it acknowledged."""

import html
import re
import secrets
from collections import defaultdict

from tests.support.server import wait_for

_CARD = re.compile(r'hx-post="([^"]+/approve)".*?name="fingerprint" value="(\w+)"', re.DOTALL)


def new_chat():
    return secrets.token_hex(8)


class Person:
    def __init__(self, client):
        self.client = client
        self.said = defaultdict(list)
        self.attached = defaultdict(dict)

    def page(self, chat):
        response = self.client.get(f"/c/{chat}")
        assert response.status_code == 200, response.text
        return html.unescape(response.text)

    def settled(self, chat):
        """The page, once it shows a card or the end of the turn."""
        return wait_for(lambda: page if 'id="send"' in (page := self.page(chat)) else None, 90)

    def send(self, chat, text):
        response = self.client.post(f"/c/{chat}/messages", data={"text": text})
        if response.is_success:
            self.said[chat].append(text)
        return response

    def ask(self, chat, text):
        response = self.send(chat, text)
        assert response.is_success, response.text
        return self.settled(chat)

    def attach(self, chat, name, data, pieces=None):
        headers = {"Content-Length": str(len(data))}
        response = self.client.post(
            f"/c/{chat}/files", params={"name": name}, content=pieces or data, headers=headers, timeout=90
        )
        if response.is_success:
            self.attached[chat][name] = data
        return response

    def card(self, chat):
        """What approves the waiting card."""
        page = self.settled(chat)
        found = _CARD.search(page)
        assert found, page
        return {"url": found[1], "data": {"fingerprint": found[2]}}

    def approve(self, card):
        return self.client.post(**card)

    def retry(self, chat):
        response = self.client.post(f"/c/{chat}/retry")
        assert response.is_success, response.text
        return self.settled(chat)

    def check_nothing_is_lost(self):
        for chat in self.said.keys() | self.attached.keys():
            self.page(chat)
            exported = self.client.get(f"/c/{chat}/export/md").text.partition("\n")[2]  # without the title
            assert [text for text in self.said[chat] if exported.count(text) != 1] == []
            for name, data in self.attached[chat].items():
                assert name in exported
                is_whole = self.client.get(f"/c/{chat}/files/{name}").content == data
                assert is_whole, name
