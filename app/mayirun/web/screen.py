"""What one page shows, and the htmx frames that bring it up to date.

htmx looks up all of a frame's targets before it swaps anything, so an element is never targeted in the
frame that creates it.
"""

from dataclasses import dataclass

from flask import g
from markupsafe import Markup, escape

from mayirun.chat import states
from mayirun.chat.gate import Policy
from mayirun.chat.room import Room, Stored, View
from mayirun.chat.steps import Draft
from mayirun.chat.wording import output_budget
from mayirun.messages import Call, Chat, Message, Tool
from mayirun.runtimes.jobs import Progress
from mayirun.web.context import engine, macros
from mayirun.web.streaming import GrowingMarkdown, GrowingText, partial

CHATS_PER_PAGE = 100


@dataclass(frozen=True)
class Scene:
    """What the templates need to know about a chat, besides the thing they draw."""

    chat: Chat
    offered: str
    fingerprint: str
    tools: list[Tool]  # The saved tools that the offered call names.

    @property
    def url(self) -> str:
        return f"/c/{self.chat.id}"

    @property
    def policy(self) -> Policy:
        return engine().gate.policy(self.chat)

    def is_shortened(self, call: Call, message: Message) -> bool:
        """Whether the model is given less of this call's output than the card shows."""
        size = sum(len(output.text) for output in call.result.outputs) if call.result else 0
        return bool(self.chat.window) and size > output_budget(self.chat.window, message.calls)


def chat_list(owner: int, current: str, offset: int = 0) -> str:
    chats = engine().feed.store.recent(owner, CHATS_PER_PAGE + 1, offset)
    more = offset + CHATS_PER_PAGE if len(chats) > CHATS_PER_PAGE else 0
    return str(macros("sidebar.html").chats(chats[:CHATS_PER_PAGE], current, more))


def frame(section: str) -> dict[str, object]:
    """What a page that is not a chat needs for its sidebar."""
    return {"regions": {"chats": Markup(chat_list(g.user, ""))}, "section": section}


class Screen:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._scene: Scene | None = None
        self._regions: dict[str, str] = {}
        self._newest = 0  # The id of the last message on the page.
        self._stream: tuple[int, GrowingText, GrowingMarkdown, GrowingText] | None = None
        self.flowing = False

    def whole(self, stored: Stored) -> dict[str, Markup]:
        """Every region of the page, by element id."""
        scene = self._set_scene(stored)
        regions = self._surroundings(stored, scene) | {
            "thread": self._thread(stored.messages, scene),
            "chats": chat_list(self._room.owner, self._room.id),
        }
        return {name: Markup(html) for name, html in regions.items()}

    def update(self, view: View) -> list[str]:
        frames = [self._stored(view.stored)] if view.stored else []
        if view.chats_changed:
            frames.append(self._region("chats", chat_list(self._room.owner, self._room.id)))
        if view.draft:
            frames += self._draft(view.draft)
        if view.progress:
            frames.append(self._progress(*view.progress))
        self.flowing = bool(view.draft and (view.draft.text or view.draft.thinking or view.draft.call))
        return [frame for frame in frames if frame]

    def _set_scene(self, stored: Stored) -> Scene:
        chat, call, gate = stored.chat, stored.offered, engine().gate
        self._scene = Scene(chat, "", "", [])
        if call:
            with self._room.store.transaction():  # The tools that are shown are those of the fingerprint.
                self._scene = Scene(chat, call.id, gate.fingerprint(chat, call), gate.tools_named(chat, call))
        return self._scene

    def _thread(self, messages: list[Message], scene: Scene) -> str:
        return "".join(macros("message.html").message(message, scene) for message in messages)

    def _surroundings(self, stored: Stored, scene: Scene) -> dict[str, str]:
        composer, turn = macros("composer.html"), stored.turn
        regions = {
            "title": escape(stored.chat.title),
            "status": composer.status(scene, turn, states.can_retry(turn)),
            "controls": composer.controls(scene, turn.state if turn and states.is_active(turn) else "idle"),
            "standing": composer.standing(scene),
        }
        # Listing the folder would only delay a run's first output.
        if stored.whole or not (turn and turn.state == "running"):
            folder = engine().files.folder(stored.chat)
            regions["files"] = macros("files.html").panel(scene, *(folder.entries() if folder else ([], 0)))
        return regions

    def _stored(self, stored: Stored) -> str:
        before, scene = self._scene, self._set_scene(stored)
        if not stored.whole and before and before.chat.window_start != scene.chat.window_start:
            stored = self._room.stored()
            scene = self._set_scene(stored)
        if before is None and not stored.whole:  # The page came with this very revision.
            self._newest = stored.chat.head or 0

        if stored.whole:
            parts = [partial("thread", "innerMorph", self._thread(stored.messages, scene))]
        else:
            parts = [
                partial("thread", "beforeend", self._thread([message], scene))
                if message.id > self._newest
                else partial(f"m{message.id}", "outerMorph", self._thread([message], scene))
                for message in stored.messages
            ]
        self._newest = max([self._newest, *(message.id for message in stored.messages)])
        if self._stream and any(message.id == self._stream[0] for message in stored.messages):
            self._stream = None
        self._regions = {name: html for name, html in self._regions.items() if not name.startswith("live-")}
        return "".join(
            parts + [self._region(*region) for region in self._surroundings(stored, scene).items()]
        )

    def _region(self, name: str, html: str) -> str:
        if self._regions.get(name) == html:
            return ""
        self._regions[name] = html
        return partial(name, "innerMorph", html)

    def _draft(self, draft: Draft) -> list[str]:
        assert self._scene
        frames = []
        if self._stream is None or self._stream[0] != draft.message:
            name = f"m{draft.message}"
            self._stream = (
                draft.message,
                GrowingText(f"{name}-thinking"),
                GrowingMarkdown(name, self._scene.url),
                GrowingText(f"{name}-call"),
            )
            frames.append(partial(name, "outerHTML", macros("message.html").streaming(draft.message)))
        _, thinking, text, call = self._stream
        return [*frames, thinking.update(draft.thinking) + text.update(draft.text) + call.update(draft.call)]

    def _progress(self, call: Call, progress: Progress) -> str:
        card = macros("card.html")
        return self._region(
            f"live-{call.id}", card.outputs(call, progress.outputs, self._scene)
        ) + self._region(f"live-{call.id}-input", card.question(call, progress, self._scene))
