"""What one page shows, and the htmx frames that bring it up to date.

htmx looks up all of a frame's targets before it swaps anything, so an element is never targeted in the
frame that creates it.
"""

from collections.abc import Iterator

from markupsafe import Markup, escape

from mayirun.chat import states
from mayirun.chat.room import PAGE, Room, Stored, View
from mayirun.chat.steps import Draft
from mayirun.messages import Call, Message
from mayirun.runtimes.jobs import Progress
from mayirun.store.sessions import OWNER
from mayirun.web.context import engine, macros
from mayirun.web.frame import chat_list, inbox_count
from mayirun.web.scene import Audience, Scene
from mayirun.web.streaming import GROWING, GROWN, GrowingMarkdown, GrowingText, partial


class Screen:
    def __init__(self, room: Room, watch_secret: str = "") -> None:
        self.room, self._mine = room, not watch_secret
        self._url = f"/w/{watch_secret}" if watch_secret else f"/c/{room.id}"
        self._scene: Scene | None = None
        self._regions: dict[str, str] = {}
        self._newest = 0  # The id of the last message on the page.
        self._stream: tuple[int, GrowingText, GrowingMarkdown, GrowingText] | None = None
        self.flowing = False

    def whole(self, stored: Stored) -> dict[str, Markup]:
        """Every region of the page, by element id."""
        scene = self._set_scene(stored)
        regions = self._surroundings(stored, scene) | {"thread": self._page(stored.messages, scene)}
        return {name: Markup(html) for name, html in regions.items()}

    def up_to(self, message: int) -> str:
        """The page of messages that ends with this one."""
        stored = self.room.stored(set())
        messages = self.room.store.messages(
            self.room.id, self.room.store.branch(self.room.chat(), PAGE, message)
        )
        return self._page(messages, self._set_scene(stored))

    def update(self, view: View) -> Iterator[str]:
        """Each frame is to be sent before the next is made: a reply's last words do not wait for its full render."""
        self.flowing = bool(view.draft and (view.draft.text or view.draft.thinking or view.draft.call))
        return filter(None, self._frames(view))

    def _frames(self, view: View) -> Iterator[str]:
        if view.stored and not view.draft:
            yield self._last_words(view.stored)
        frame = self._stored(view.stored) if view.stored else ""
        if self._mine and view.chats_changed:
            frame += self._region("chats", chat_list(self.room.owner, self.room.id))
        if self._mine and self.room.owner == OWNER:
            frame += self._region("waiting-cards", inbox_count())
        if view.draft:
            yield frame
            yield self._begin_draft(view.draft)
            growth = self._growth(view.draft) + self._region("pace", escape(view.status), "innerHTML")
            yield growth and GROWING + growth
        else:
            yield frame + self._region("pace", escape(view.status))
        if view.progress:
            yield self._progress(*view.progress)

    def _set_scene(self, stored: Stored) -> Scene:
        audience: Audience = "self" if self._mine else "watcher"
        self._scene = Scene.of(self.room, stored.chat, stored.offered, self._url, audience)
        return self._scene

    def _page(self, messages: list[Message], scene: Scene) -> str:
        before = messages[0].parent if messages else None
        return (str(macros("message.html").earlier(before, scene)) if before else "") + self._thread(
            messages, scene
        )

    def _thread(self, messages: list[Message], scene: Scene) -> str:
        return "".join(macros("message.html").message(message, scene) for message in messages)

    def _surroundings(self, stored: Stored, scene: Scene) -> dict[str, str]:
        composer, turn = macros("composer.html"), stored.turn
        regions = {
            "title": escape(stored.chat.title),
            "status": composer.status(scene, turn, states.can_retry(turn)),
        }
        if not self._mine:
            return regions
        regions["controls"] = composer.controls(
            scene, turn.state if turn and states.is_active(turn) else "idle"
        )
        regions["standing"] = composer.standing(scene)
        # Listing the folder would only delay a run's first output.
        if stored.whole or not (turn and turn.state == "running"):
            folder = engine().files.folder(stored.chat)
            regions["files"] = macros("files.html").panel(scene, *(folder.entries() if folder else ([], 0)))
        return regions

    def _stored(self, stored: Stored) -> str:
        before, scene = self._scene, self._set_scene(stored)
        if not stored.whole and before and before.chat.window_start != scene.chat.window_start:
            stored = self.room.stored()
            scene = self._set_scene(stored)
        if before is None and not stored.whole:  # The page came with this very revision.
            self._newest = stored.chat.head or 0

        if stored.whole:
            parts = [partial("thread", "innerMorph", self._page(stored.messages, scene))]
            self._newest, self._stream = 0, None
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

    def _region(self, name: str, html: str, swap: str = "innerMorph") -> str:
        if self._regions.get(name) == html:
            return ""
        self._regions[name] = html
        return partial(name, swap, html)

    def _begin_draft(self, draft: Draft) -> str:
        assert self._scene
        if self._stream and self._stream[0] == draft.message:
            return ""
        name = f"m{draft.message}"
        self._stream = (
            draft.message,
            GrowingText(f"{name}-thinking"),
            GrowingMarkdown(name, self._scene.url),
            GrowingText(f"{name}-call"),
        )
        return partial(name, "outerHTML", macros("message.html").streaming(draft.message))

    def _growth(self, draft: Draft) -> str:
        assert self._stream
        _, thinking, text, call = self._stream
        return thinking.update(draft.thinking) + text.update(draft.text) + call.update(draft.call)

    def _last_words(self, stored: Stored) -> str:
        for message in stored.messages:
            if self._stream and self._stream[0] == message.id:
                return GROWN + self._stream[2].finish(message.text)
        return ""

    def _progress(self, call: Call, progress: Progress) -> str:
        card = macros("card.html")
        outputs = self._region(f"live-{call.id}", card.outputs(call, progress.outputs, self._scene))
        question = card.question(call, progress, self._scene) if self._mine else ""
        return outputs + self._region(f"live-{call.id}-input", question)
