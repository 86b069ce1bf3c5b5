"""The owner and guests of a real server, doing over HTTP what their pages would do."""

import html
import re
import secrets
import time
from collections import defaultdict
from contextlib import ExitStack

import httpx
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.server import wait_for

CARD = re.compile(r'hx-post="([^"]+)/approve".*?"fingerprint" value="(\w+)', re.DOTALL)


def new_chat():
    return f"/c/{secrets.token_hex(8)}"


class Member:
    """Remembers all that the server acknowledged. A chat is given by its path, and is `self.chat` by default."""

    def __init__(self, url, cookies=None, http=None):
        self.url = url
        self.http = http or httpx.Client(
            base_url=url, headers={"Origin": url}, cookies=cookies, timeout=30, trust_env=False
        )
        self._open = ExitStack()
        self._open.push(self.http)
        self.get, self.close = self.http.get, self._open.close
        self.chat = new_chat()
        self.said, self.attached = defaultdict(list), defaultdict(dict)

    @property
    def cookie_header(self):
        return "; ".join(f"{name}={value}" for name, value in self.http.cookies.items())

    def new_chat(self):
        self.chat = new_chat()
        return self.chat

    def post(self, path, **form):
        return self.http.post(path, data=form)

    def do(self, path, **form):
        response = self.post(path, **form)
        assert response.status_code < 400, response.text
        return response

    def send_once(self, text, chat=None):
        response = self.post(f"{chat or self.chat}/messages", text=text)
        if response.is_success:
            self.said[chat or self.chat].append(text)
        return response

    def send(self, text="Go on."):
        """A turn shows its last words a moment before it is over."""
        wait_for(lambda: self.send_once(text).status_code == 204)

    def ask(self, text, chat=None):
        response = self.send_once(text, chat)
        assert response.is_success, response.text
        return self.settled(chat)

    def retry(self, chat):
        response = self.post(f"{chat}/retry")
        assert response.is_success, response.text
        return self.settled(chat)

    def attach(self, chat, name, data, pieces=None):
        headers = {"Content-Length": str(len(data))}
        response = self.http.post(
            f"{chat}/files", params={"name": name}, content=pieces or data, headers=headers, timeout=90
        )
        if response.is_success:
            self.attached[chat][name] = data
        return response

    def page(self, path=None):
        response = self.get(path or self.chat)
        assert response.status_code == 200, response.text
        return html.unescape(response.text)

    def settled(self, chat=None):
        """The page, once it shows a card or the end of the turn."""
        return wait_for(lambda: 'id="send"' in (page := self.page(chat)) and page, 90)

    def sees(self, words, path=None):
        return wait_for(lambda: words in (page := html.unescape(self.get(path or self.chat).text)) and page)

    def card(self, path=None):
        """The address of the first waiting card's actions, and its fingerprint."""
        return wait_for(lambda: CARD.search(self.page(path)), 90).groups()

    def approve(self, path=None, card=None, **form):
        actions, fingerprint = card or self.card(path)
        return self.post(f"{actions}/approve", fingerprint=fingerprint, **form)

    def check_nothing_is_lost(self):
        for chat in self.said.keys() | self.attached.keys():
            self.page(chat)
            exported = self.get(f"{chat}/export/md").text.partition("\n")[2]  # without the title
            assert [text for text in self.said[chat] if exported.count(text) != 1] == []
            for name, data in self.attached[chat].items():
                assert name in exported
                is_whole = self.get(f"{chat}/files/{name}").content == data
                assert is_whole, name

    def socket(self, path=None, **options):
        address = f"{self.url.replace('http', 'ws', 1)}{path or self.chat}/socket"
        opening = connect(
            address,
            origin=self.url,
            additional_headers={"Cookie": self.cookie_header},
            proxy=None,
            max_queue=None,
            **options,
        )
        return self._open.enter_context(opening)

    def run(self, code):
        """As a cell. Gives the page once it has ended."""
        page = self.get(self.chat).text
        policy = re.search(
            r'name="policy" value="(\w+)', page if 'name="policy"' in page else self.get("/").text
        )[1]
        self.do(f"{self.chat}/cells", language="python", code=code, policy=policy)
        return self.settled()

    def go(self, path, files=None, **form):
        """Sends a form, and gives the address that it leads to."""
        response = self.http.post(path, data=form, files=files, timeout=90)
        assert response.status_code == 303, response.text
        return response.headers["Location"]

    def new_project(self, name, **files):
        project = self.go("/projects", name=name)
        for stem, data in files.items():
            added = self.http.post(f"{project}/files", files={"file": (f"{stem}.csv", data)}, timeout=90)
            assert added.is_success, added.text
        return project

    def start_in(self, project):
        self.chat = self.go(f"{project}/chats")

    def draft(self):
        """The fields of the form that "Save as recipe" opens."""
        page = self.get(f"{self.chat}/recipe").text
        fields = defaultdict(list)
        for name, value in re.findall(r'name="(policy|shown|column)" value="([^"]*)', page):
            fields[name].append(value)
        return {
            **fields,
            "code": html.unescape(re.search(r'name="code"[^>]*>(.*?)</textarea>', page, re.DOTALL)[1]),
        }

    def save_recipe(self, name, **changes):
        """Gives the recipe's page."""
        return self.page(self.go(f"{self.chat}/recipe", **self.draft() | {"name": name} | changes))

    def mcp_key(self):
        return re.search(r'value="(mrm-[^"]+)', self.do("/account/keys?kind=mcp", label="Laptop").text)[1]

    def key(self):
        return re.search(r'value="(mr-[^"]+)', self.do("/account/keys").text)[1]


class Owner(Member):
    def __init__(self, server):
        super().__init__(server.url, http=server.client())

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
    deadline = time.monotonic() + 90  # Heartbeats would keep each wait for a frame from timing out.
    while words not in html.unescape(frame := socket.recv(30)):
        assert time.monotonic() < deadline, f"Never heard: {words}"
    return frame


def closing_code(socket):
    try:
        while True:
            socket.recv(20)
    except ConnectionClosed as closed:
        return closed.rcvd.code
