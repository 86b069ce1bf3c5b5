"""Guests who chat, approve and run code, and the model that answers them. Every token names its guest and turn."""

import random
import re
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.rig import paced
from tests.support.model import Native
from tests.support.people import CARD, Member

RATE = 30  # tokens a second, in each reply
BEFORE_RUN, AFTER_RUN = 40, 160  # tokens
TYPING, READING = (5, 25), (1, 5)  # seconds
CHAT_TURNS = 20  # after which a guest starts a new chat
FRAME_TIMEOUT = 120
NUISANCE_SECONDS = 50
NUISANCES = {"flood": "print(os.urandom(2000).hex()); time.sleep(0.05)", "spin": "pass"}
_LOOP = f"import os, time\nend = time.time() + {NUISANCE_SECONDS}\nwhile time.time() < end:\n    "

_TOKEN = re.compile(r"g(\d+)t(\d+)n(\d+)")
_MARK = re.compile(r"\bg(\d+)t\d+(?:ask|out|n\d+\b)")
_IDLE = 'class="round idle"'


@dataclass
class Tally:
    sent: dict[str, float] = field(
        default_factory=dict
    )  # When the model sent each token that is still on its way.
    delays: list[tuple[float, float]] = field(default_factory=list)  # When a token arrived, and its delay.
    requests: list[float] = field(default_factory=list)  # Seconds to accept a message or an approval.
    runs: list[float] = field(default_factory=list)  # Seconds from an approval to its output.
    faults: list[str] = field(default_factory=list)

    def answer(self, request: dict) -> Iterator[str | Native]:
        """The scripted model."""
        messages = request["messages"]
        if nuisance := NUISANCES.get(messages[1]["content"]):
            yield "Done." if len(messages) > 2 else Native("python", {"code": _LOOP + nuisance})
            return
        # A note may follow a result, such as that the worker had to make room for another's.
        said = "\n".join(message.get("content") or "" for message in messages)
        turn = re.findall(r"g\d+t\d+(?=ask)", said)[-1]
        if f"{turn}n0" in (since := said.rpartition(f"{turn}ask")[2]):
            if f"{turn}out499500" not in since:
                self.faults.append(f"{turn}: the model was told {since[-200:]!r}")
            yield from self._stream(turn, range(BEFORE_RUN, BEFORE_RUN + AFTER_RUN))
            return
        yield from self._stream(turn, range(BEFORE_RUN))
        if turn.endswith(("4", "9")):
            yield Native("run_js", {"code": f'() => "{turn}out" + 999 * 1000 / 2'})
        else:
            yield Native("code_interpreter", {"code": f'print("{turn}out" + str(sum(range(1000))))'})

    def _stream(self, turn: str, numbers: range) -> Iterator[str]:
        for number, name in zip(numbers, paced((f"{turn}n{n}" for n in numbers), RATE), strict=True):
            self.sent[name] = time.monotonic()
            yield f"\n\n{name}" if number % 40 == 0 else f" **{name}**" if number % 15 == 0 else f" {name}"


class Guest:
    def __init__(self, number: int, member: Member, tally: Tally) -> None:
        self._number, self.member, self._tally = number, member, tally
        self._random = random.Random(number)
        self.socket = member.socket()
        self.turns = self._first_turn = 0  # In all, and before the present chat.

    def chat(self, over: threading.Event) -> None:
        pause = self._random.uniform(0, TYPING[1])
        try:
            while not over.wait(pause):
                self._take_turn(f"g{self._number}t{self.turns}")
                self.turns += 1
                if self.turns % CHAT_TURNS == 0:
                    self._start_new_chat()
                pause = self._random.uniform(*TYPING)
        except Exception as error:  # The edge of a thread.
            self._tally.faults.append(f"guest {self._number}, turn {self.turns}: {error!r}")

    def disturb(self, nuisance: str) -> None:
        self._post(f"{self.member.chat}/messages", text=nuisance)
        card = self._hear(CARD)
        self._post(f"{card[1]}/approve", fingerprint=card[2])
        self._hear("Done")

    def check_record(self) -> None:
        """Everything is stored once, in order, and nothing of anyone else's."""
        expected = []
        for turn in (f"g{self._number}t{n}" for n in range(self._first_turn, self.turns)):
            tokens = [f"{turn}n{n}" for n in range(BEFORE_RUN + AFTER_RUN)]
            expected += [f"{turn}ask", *tokens[:BEFORE_RUN], f"{turn}out499500", *tokens[BEFORE_RUN:]]
        if expected:
            export = self.member.get(f"{self.member.chat}/export/md").text.partition("\n")[
                2
            ]  # without the title
            if re.findall(r"g\d+t\d+(?:ask|n\d+|out\d+)", export) != expected:
                self._tally.faults.append(f"guest {self._number}: the stored chat is not what was said")

    def _start_new_chat(self) -> None:
        self.check_record()
        self.socket.close()
        self.member.new_chat()
        self.socket, self._first_turn = self.member.socket(), self.turns

    def _take_turn(self, turn: str) -> None:
        self._post(f"{self.member.chat}/messages", text=f"Please add up the numbers, {turn}ask.")
        card = self._hear(CARD)
        time.sleep(self._random.uniform(*READING))
        approved = time.monotonic()
        self._post(f"{card[1]}/approve", fingerprint=card[2])
        self._hear(f"{turn}out499500")
        self._tally.runs.append(time.monotonic() - approved)
        self._hear(_IDLE)

    def _post(self, path: str, **form: str) -> None:
        self._tally.requests.append(self.member.do(path, **form).elapsed.total_seconds())

    def _hear(self, wanted: str | re.Pattern[str]) -> re.Match[str]:
        while True:
            frame, now = self.socket.recv(FRAME_TIMEOUT), time.monotonic()
            if strangers := set(_MARK.findall(frame)) - {str(self._number)}:
                self._tally.faults.append(f"guest {self._number} was sent the words of {strangers}")
            for token in _TOKEN.finditer(frame):
                if sent := self._tally.sent.pop(token[0], None):
                    self._tally.delays.append((now, now - sent))
            if found := re.search(wanted, frame):
                return found


def stalled_reader(member: Member) -> socket.socket:
    """A socket on the member's chat that takes no compression, has little room and is never read."""
    host = member.url.removeprefix("http://")
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    connection.connect(("127.0.0.1", int(host.partition(":")[2])))
    connection.sendall(
        f"GET {member.chat}/socket HTTP/1.1\r\nHost: {host}\r\nOrigin: {member.url}\r\n"
        f"Cookie: {member.cookie_header}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    assert b" 101 " in connection.recv(20)
    return connection
