"""Limits on guessing secrets, and on how hard one guest may drive the server."""

import ipaddress
import threading
import time
from collections import Counter, OrderedDict

from werkzeug.exceptions import TooManyRequests

MINUTE = 60
MAX_GUESSES = 10  # different wrong secrets in a minute, from one address
MAX_ADDRESSES = 10_000  # remembered
MAX_REQUESTS = 1200  # in a minute, from one guest
MAX_AT_ONCE = 16


class GuessLimiter:
    """Repeating one stale secret, as a class with an old link or a program with an old key does, is one guess."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wrong: OrderedDict[str, dict[int, float]] = OrderedDict()

    def check(self, address: str) -> None:
        """Before a secret is looked at: a right guess must get the same refusal as a wrong one."""
        with self._lock:
            recent = self._recent(_network(address))
        if len(recent) >= MAX_GUESSES:
            wait = int(min(recent.values()) + MINUTE - time.monotonic()) + 1
            raise TooManyRequests(
                f"Too many wrong links or keys came from your address; try again in {wait} seconds.",
                retry_after=wait,
            )

    def wrong(self, address: str, secret: str) -> None:
        with self._lock:
            network = _network(address)
            self._wrong[network] = {hash(secret): time.monotonic()} | self._recent(network)
            self._wrong.move_to_end(network)
            if len(self._wrong) > MAX_ADDRESSES:
                self._wrong.popitem(last=False)

    def _recent(self, network: str) -> dict[int, float]:
        since = time.monotonic() - MINUTE
        return {guess: when for guess, when in self._wrong.get(network, {}).items() if when > since}


def _network(address: str) -> str:
    """One IPv6 machine has a whole /64 to choose from."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return address[:64]
    return str(ipaddress.ip_network((parsed, 64), strict=False)) if parsed.version == 6 else address


class RequestLimiter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._minute = 0
        self._begun: Counter[object] = Counter()
        self._open: Counter[object] = Counter()

    def begin(self, who: object, factor: int = 1) -> None:
        minute, second = divmod(int(time.monotonic()), MINUTE)
        with self._lock:
            if minute != self._minute:
                self._minute, self._begun = minute, Counter()
            if self._begun[who] >= MAX_REQUESTS * factor:
                wait = MINUTE - second
                raise TooManyRequests(
                    f"The limit is {MAX_REQUESTS * factor:,} requests a minute; try again in {wait} seconds.",
                    retry_after=wait,
                )
            if self._open[who] >= MAX_AT_ONCE * factor:
                raise TooManyRequests(
                    f"The limit is {MAX_AT_ONCE * factor} requests at once; let some end.", retry_after=1
                )
            self._begun[who] += 1
            self._open[who] += 1

    def end(self, who: object) -> None:
        with self._lock:
            self._open[who] -= 1
