"""The owner and guests of a real server, doing over HTTP what their pages would do."""

import html
import re
import secrets
from contextlib import ExitStack

import httpx
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.server import wait_for


class Member:
    def __init__(self, url, cookies=None):
        self.url = url
        self.http = httpx.Client(
            base_url=url, headers={"Origin": url}, cookies=cookies, timeout=30, trust_env=False
        )
        self._open = ExitStack()
        self._open.push(self.http)
        self.get, self.close = self.http.get, self._open.close
        self.chat = self.new_chat()

    def new_chat(self):
        self.chat = f"/c/{secrets.token_hex(8)}"
        return self.chat

    def post(self, path, **form):
        return self.http.post(path, data=form)

    def do(self, path, **form):
        response = self.post(path, **form)
        assert response.status_code < 400, response.text
        return response

    def send(self, text="Go on."):
        """A turn shows its last words a moment before it is over."""
        wait_for(lambda: self.post(f"{self.chat}/messages", text=text).status_code == 204)

    def sees(self, words, path=None):
        return wait_for(lambda: words in (page := html.unescape(self.get(path or self.chat).text)) and page)

    def card(self, path=None):
        """The address of the first waiting card's actions, and its fingerprint."""
        page = self.sees('name="fingerprint"', path)
        return re.search(r'hx-post="([^"]+)/approve"', page)[1], re.search(
            r'"fingerprint" value="(\w+)', page
        )[1]

    def approve(self, path=None, **form):
        card, fingerprint = self.card(path)
        return self.post(f"{card}/approve", fingerprint=fingerprint, **form)

    def socket(self, path=None, **options):
        cookies = "; ".join(f"{name}={value}" for name, value in self.http.cookies.items())
        address = f"{self.url.replace('http', 'ws', 1)}{path or self.chat}/socket"
        opening = connect(
            address,
            origin=self.url,
            additional_headers={"Cookie": cookies},
            proxy=None,
            max_queue=None,
            **options,
        )
        return self._open.enter_context(opening)

    def key(self):
        return re.search(r'value="(mr-[^"]+)', self.do("/account/keys").text)[1]


class Owner(Member):
    def __init__(self, server):
        super().__init__(server.url, httpx.get(server.link, trust_env=False).cookies)

    def invite(self, places=1, hours=1):
        self.do("/share/invitations", places=places, hours=hours)
        return link_in(self.get("/share").text)

    def guest(self, name, invitation=None):
        guest = Member(self.url)
        guest.do(invitation or self.invite(), name=name)
        return guest

    def number_of(self, name):
        return re.search(rf'id="guest-(\d+)"(?:(?!</li>).)*<bdi>{name}<', self.get("/share").text, re.DOTALL)[
            1
        ]


def link_in(page):
    return re.search(r"/(?:join|w)/[\w-]+", page)[0]


def hear(socket, words):
    while words not in html.unescape(frame := socket.recv(30)):
        pass
    return frame


def closing_code(socket):
    try:
        while True:
            socket.recv(20)
    except ConnectionClosed as closed:
        return closed.rcvd.code
