"""Makes every POST safe to send twice.

A page names each action with a key, and sends the same key until it has an answer. A repeat waits for the first request
and gets its answer. One that failed is forgotten, so that it can be tried again.
"""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from flask import Flask, Response, g, request

from mayirun.errors import Busy

KEEP_SECONDS = 3600
MAX_KEPT = 100  # for each person, and for all who are not signed in five times that
MAX_ANSWER = 20_000  # bytes; a longer answer is the result of a query, which changes nothing
MAX_KEY = 100
WAIT_SECONDS = 60


@dataclass
class _Action:
    begun: float = field(default_factory=time.monotonic)
    ended: threading.Event = field(default_factory=threading.Event)
    answer: tuple[bytes, int, list[tuple[str, str]]] | None = None
    cookie: str | None = None


def install(app: Flask) -> None:
    """After the access rules, which still decide whether a repeat is let in."""
    lock = threading.Lock()
    people: defaultdict[int | None, dict[tuple[str, str], _Action]] = defaultdict(dict)

    @app.before_request
    def answer_repeat() -> Response | None:
        # A form that works without scripts has its key in the address, and signs someone in.
        form_key = request.args.get("action", "")
        key = form_key or request.headers.get("Idempotency-Key", "")
        if request.method != "POST" or request.blueprint in ("proxy", "mcp") or "user" not in g or not key:
            return None
        name = request.full_path[:2000], key[:MAX_KEY]
        person = None if form_key and request.endpoint == "account.join" else g.user
        while True:
            with lock:
                actions = people[person]
                earlier = actions.get(name)
                if not earlier or (earlier.ended.is_set() and not _is_usable(earlier)):
                    actions.pop(name, None)
                    g.action = actions[name] = _Action()
                    if len(actions) > MAX_KEPT * (1 if person else 5):
                        del actions[next(iter(actions))]
                    return None
            if not earlier.ended.wait(WAIT_SECONDS):
                raise Busy("That is still being done; wait a moment.")
            if earlier.answer:
                if earlier.cookie is not None:
                    g.cookie = earlier.cookie
                return Response(*earlier.answer)

    @app.after_request
    def keep_answer(response: Response) -> Response:
        is_short = not response.is_streamed and (response.content_length or 0) <= MAX_ANSWER
        if "action" in g and response.status_code < 400 and is_short:
            g.action.answer = response.get_data(), response.status_code, list(response.headers)
            g.action.cookie = g.get("cookie")
        return response

    @app.teardown_request
    def end(_: BaseException | None) -> None:
        if "action" in g:
            g.pop("action").ended.set()


def _is_usable(action: _Action) -> bool:
    return action.answer is not None and time.monotonic() - action.begun < KEEP_SECONDS
