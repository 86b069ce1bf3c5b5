"""Testing a model: a few requests in each style, to see in which the model asks for runs as it should.

Nothing is run. The one result that the model is given is made up here.
"""

import logging
import threading
from contextlib import closing
from dataclasses import replace

from mayirun.attached_files import Column, File, Table
from mayirun.chat import reply_calls
from mayirun.errors import BUG, Conflict, Refusal
from mayirun.messages import TOOL_NAMES, Call, Message, Output, Result, Text
from mayirun.models.profiles import ModelProfiles, Profile, Style
from mayirun.models.protocol import (
    CancelHandle,
    Content,
    Finish,
    ModelInfo,
    NativeCall,
    Request,
    ToolsUnsupported,
)
from mayirun.models.queue import Ticket
from mayirun.models.server import ModelServer
from mayirun.prompting import prompt, window
from mayirun.store.owner import OWNER
from mayirun.toolcalls import events

log = logging.getLogger(__name__)

MAX_TOKENS = 400  # of one reply
_COLUMNS = (Column("town", "text"), Column("rain_mm", "integer"))
_TABLE = Table("rain", 365, _COLUMNS, (("Bergen", "12"), ("Porto", "3"), ("Cork", "7")))
_ASKED = (
    Message(1, None, "app", file=File("rain.csv", 4000, "rain", tables=(_TABLE,))),
    Message(2, 1, "user", (Text("How much rain fell in all?"),)),
)
_RESULT = Result((Output.plain("stdout", "867\n"),))
_CALL = Call(
    "test12345",
    3,
    1,
    0,
    TOOL_NAMES["python"],
    {"code": "print(rain['rain_mm'].sum())"},
    "native",
    "finished",
    approved=True,
    result=_RESULT,
)
# What the model should do, the chat so far, and the words of a right answer; None where it should ask for a run.
CHECKS: tuple[tuple[str, tuple[Message, ...], str | None], ...] = (
    ("ask to run code on a table", _ASKED, None),
    ("answer from a run's output", (*_ASKED, Message(3, 2, "assistant", calls=(_CALL,))), "867"),
    ("ask to run code for a calculation", (Message(1, None, "user", (Text("What is 4817 * 9253?"),)),), None),
    ("answer small talk in words", (Message(1, None, "user", (Text("Good morning! How are you?"),)),), ""),
)


class ModelTester:
    def __init__(self, profiles: ModelProfiles) -> None:
        self._profiles = profiles
        self._lock = threading.Lock()
        self._cancel_handle = CancelHandle()
        self.testing = ""  # The key of the profile.
        self.status = ""

    def start(self, server: ModelServer, model: str) -> None:
        key = self._profiles.profile(server, model).key
        with self._lock:
            if self.testing and self.testing != key:
                raise Conflict(f"{self.testing} is being tested; wait for that, or stop it on its page.")
            if not self.testing:
                self.testing, self.status, self._cancel_handle = key, "Waiting for the model", CancelHandle()
                threading.Thread(
                    target=self._run, args=(server, model), name="model test", daemon=True
                ).start()

    def stop(self) -> None:
        self._cancel_handle.cancel()

    def _run(self, server: ModelServer, model: str) -> None:
        profile = self._profiles.build(server, model, server.known(model) or ModelInfo(False, 0))
        try:
            profile = self._profiles.profile(server, model, self._cancel_handle, thinking=False)
            self._test(server, profile)
        except Refusal as refusal:
            if not self._cancel_handle.cancelled:
                self._profiles.learn(profile, test=f"The test failed. {refusal}")
        except Exception:
            log.exception("A model's test failed")
            self._profiles.learn(profile, test=BUG)
        finally:
            self.testing = ""

    def _test(self, server: ModelServer, profile: Profile) -> None:
        info = server.describe(profile.model)
        styles: list[Style] = ["native", "fence"] if info.tools and info.keeps_calls else ["fence"]
        missed: dict[Style, list[str]] = {}
        for style in styles:
            styled = replace(profile, style=style)
            missed[style] = [check[0] for check in CHECKS if not self._passes(server, styled, *check)]
            if not missed[style]:
                break
        summary = " ".join(
            f"In {style} style it passed {len(CHECKS) - len(names)} of {len(CHECKS)}"
            + (f": it did not {' or '.join(names)}." if names else ".")
            for style, names in missed.items()
        )
        is_native = min(missed, key=lambda style: len(missed[style])) == "native"
        prefers_fences = "native" in missed and not is_native
        self._profiles.learn(profile, test=summary, makes_calls=is_native, prefers_fences=prefers_fences)
        if is_native:
            self._profiles.learn(profile, refuses_tools=False)

    def _passes(
        self,
        server: ModelServer,
        profile: Profile,
        name: str,
        history: tuple[Message, ...],
        answer: str | None,
    ) -> bool:
        self.status = f"In {profile.style} style: does it {name}?"
        messages = window.fit(history, profile).messages
        options = {"max_tokens": MAX_TOKENS, "temperature": 0}
        request = Request(
            profile.model, messages, prompt.tools(profile), options, profile.window, thinking=profile.thinking
        )
        with server.queue.slot(Ticket(OWNER, lambda: self._cancel_handle.cancelled)):
            server.warmer.used(OWNER)
            try:
                text, call = self._reply(server, request)
            except ToolsUnsupported:
                return False
        if answer is not None:
            return call is None and bool(text.strip()) and answer in text
        return bool(
            call and call.state == "waiting" and (profile.style != "native" or call.form != "example")
        )

    def _reply(self, server: ModelServer, request: Request) -> tuple[str, Call | None]:
        """Up to its first call."""
        scanner, text = reply_calls.scanner(examples_halt=True), ""
        with closing(server.backend.stream(request, self._cancel_handle)) as chunks:
            for chunk in chunks:
                if isinstance(chunk, NativeCall):
                    return text, reply_calls.from_native(chunk.name, chunk.arguments)
                found = (
                    scanner.feed(chunk.text)
                    if isinstance(chunk, Content)
                    else scanner.finish()
                    if isinstance(chunk, Finish)
                    else []
                )
                for event in found:
                    if isinstance(event, events.Found | events.Incomplete | events.Malformed):
                        return text, reply_calls.from_text(event)
                    text += event.text if isinstance(event, events.Prose) else ""
        return text, None
