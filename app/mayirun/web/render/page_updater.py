"""What one page shows, and the htmx frames that bring it up to date.

htmx looks up all of a frame's targets before it swaps anything, so an element is never targeted in the
frame that creates it.
"""

from collections.abc import Iterator

from markupsafe import Markup, escape

from mayirun.chat import branches, figure_sources, states
from mayirun.chat.open_chat import PAGE, OpenChat
from mayirun.chat.steps import Draft
from mayirun.chat.updates import ChatState, Update, read_state
from mayirun.execution.jobs import Progress
from mayirun.messages import TOOL_NAMES, Call, Message
from mayirun.prompting.wording import output_budget
from mayirun.store.owner import OWNER
from mayirun.web.context import chat_service, macros
from mayirun.web.render import attempts
from mayirun.web.render.chat_context import Audience, ChatContext
from mayirun.web.render.sidebar import chat_list, inbox_count
from mayirun.web.render.streaming import GROWING, GROWN, GrowingMarkdown, GrowingText, partial


class PageUpdater:
    def __init__(self, chat: OpenChat, watch_secret: str = "") -> None:
        self.chat, self._mine = chat, not watch_secret
        self._url = f"/w/{watch_secret}" if watch_secret else f"/c/{chat.id}"
        self._context: ChatContext | None = None
        self._regions: dict[str, str] = {}
        self._newest = 0  # The id of the last message on the page.
        self._stream: tuple[int, GrowingText, GrowingMarkdown, GrowingText] | None = None
        self._writing = 0  # The id of the reply that is being written.
        self.is_streaming = False

    def whole(self, stored: ChatState) -> dict[str, Markup]:
        """Every region of the page, by element id."""
        context = self._set_context(stored)
        regions = self._other_regions(stored, context) | {"thread": self._page(stored.messages, context)}
        return {name: Markup(html) for name, html in regions.items()}

    def up_to(self, message: int) -> str:
        """The page of messages that ends with this one."""
        stored = read_state(self.chat, set())
        messages = self.chat.repo.messages(self.chat.repo.branch(PAGE, message))
        return self._page(messages, self._set_context(stored))

    def frames(self, update: Update) -> Iterator[str]:
        """Each frame is to be sent before the next is made: a reply's last words do not wait for its full render."""
        self.is_streaming = bool(
            update.draft and (update.draft.text or update.draft.thinking or update.draft.call)
        )
        self._writing = update.draft.message if update.draft else 0
        return filter(None, self._all_frames(update))

    def _all_frames(self, update: Update) -> Iterator[str]:
        if update.stored and not update.draft:
            yield self._last_words(update.stored)
        frame = self._stored(update.stored) if update.stored else ""
        if self._mine and update.chats_changed:
            frame += self._region("chats", chat_list(self.chat.owner, self.chat.id))
        if self._mine and self.chat.owner == OWNER:
            frame += self._region("waiting-cards", inbox_count())
        if update.draft:
            yield frame
            yield self._begin_draft(update.draft)
            growth = self._growth(update.draft) + self._region(
                "reply-status", escape(update.status), "innerHTML"
            )
            yield growth and GROWING + growth
        else:
            yield frame + self._region("reply-status", escape(update.status))
        if update.progress:
            yield self._progress(*update.progress)

    def _set_context(self, stored: ChatState) -> ChatContext:
        audience: Audience = "self" if self._mine else "watcher"
        self._context = ChatContext.of(self.chat, stored.info, stored.offered, self._url, audience)
        return self._context

    def _page(self, messages: list[Message], context: ChatContext) -> str:
        before = messages[0].parent if messages else None
        earlier = str(macros("message.html").earlier(before, context)) if before else ""
        if not messages:
            return ""
        history = [*self._before(messages[0]), *messages]
        folds = attempts.find_folds([*history, *self._after(messages[-1])])
        return earlier + "".join(
            self._message(history[at], context, folds, history[max(0, at - PAGE) : at])
            for at in range(len(history) - len(messages), len(history))
        )

    def _before(self, message: Message) -> list[Message]:
        repo, count = self.chat.repo, max(PAGE, attempts.REACH)
        return repo.messages(repo.branch(count, message.parent)) if message.parent else []

    def _after(self, message: Message) -> list[Message]:
        later = self.chat.repo.branch(start=message.id + 1)[: attempts.REACH]
        return self.chat.repo.messages(later) if later else []

    def _folds_around(self, message: Message) -> attempts.Folds:
        if not attempts.can_fold(message):
            return attempts.Folds()
        return attempts.find_folds([*self._before(message), message, *self._after(message)])

    def _changed_messages(self, changed: list[Message], context: ChatContext) -> list[str]:
        """A run that works also changes the earlier replies that fold under it."""
        folds = {message.id: self._folds_around(message) for message in changed}
        messages = {
            attempt.message.id: attempt.message
            for message in changed
            for call in message.calls
            for attempt in folds[message.id].under.get(call.id, ())
        } | {message.id: message for message in changed}
        parts = []
        for number, message in sorted(messages.items()):
            html = self._message(message, context, folds.get(number) or self._folds_around(message))
            is_new = number > self._newest
            parts.append(
                partial("thread", "beforeend", html) if is_new else partial(f"m{number}", "outerMorph", html)
            )
        return parts

    def _message(
        self,
        message: Message,
        context: ChatContext,
        folds: attempts.Folds,
        history: list[Message] | None = None,
    ) -> str:
        sources = None
        if message.role == "assistant" and message.text and not message.calls and message.id != self._writing:
            sources = figure_sources.find(message.text, self._before(message) if history is None else history)
        folded = [attempt.message for call in message.calls for attempt in folds.under.get(call.id, ())]
        shortened = [
            call for each in (message, *folded) for call in _shortened_calls(each, context.info.window)
        ]
        others = branches.alternatives(self.chat, message) if self._mine else []
        return str(
            macros("message.html").message(
                message, context, others, shortened, message.id == self._writing, sources, folds
            )
        )

    def _other_regions(self, stored: ChatState, context: ChatContext) -> dict[str, str]:
        composer, turn = macros("composer.html"), stored.turn
        # A regeneration that came to nothing has no message to put arrows on.
        replies = (
            self.chat.repo.children(stored.info.head) if turn and turn.notice and stored.info.head else []
        )
        regions = {
            "title": escape(stored.info.title),
            "status": composer.status(context, turn, states.can_retry(turn), max(replies, default=0)),
        }
        if not self._mine:
            return regions
        regions["controls"] = composer.controls(
            context, turn.state if turn and states.is_active(turn) else "idle"
        )
        regions["standing"] = composer.standing(context)
        regions["project"] = composer.project_link(chat_service().files.projects.get(stored.info.project))
        has_steps = not states.is_active(turn) and self.chat.repo.has_run(TOOL_NAMES["python"])
        regions["recipe"] = composer.recipe_button(context) if has_steps else ""
        assert context.policy
        needs_owner = chat_service().gate.needs_owner(context.policy)
        regions["cell-reach"] = macros("cell.html").reach(context.policy, needs_owner)
        # Listing the folder would only delay a run's first output.
        if stored.whole or not (turn and turn.state == "running"):
            folder = chat_service().files.folder(stored.info)
            regions["files"] = macros("files.html").panel(context, *(folder.entries() if folder else ([], 0)))
            regions |= self._variable_regions(stored, context)
        else:
            regions["lost"] = ""
        return regions

    def _variable_regions(self, stored: ChatState, context: ChatContext) -> dict[str, str]:
        variables, templates = chat_service().variables, macros("variables.html")
        note, saved = variables.losses(self.chat, stored.info)
        return {
            "lost": templates.lost(context, note) if note else "",
            "variable-list": templates.panel(context, variables.shown(self.chat, saved)),
        }

    def _stored(self, stored: ChatState) -> str:
        before, context = self._context, self._set_context(stored)
        if not stored.whole and before and before.info.window_start != context.info.window_start:
            stored = read_state(self.chat)
            context = self._set_context(stored)
        if before is None and not stored.whole:  # The page came with this very revision.
            self._newest = stored.info.head or 0

        if stored.whole:
            parts = [partial("thread", "innerMorph", self._page(stored.messages, context))]
            self._newest, self._stream = 0, None
        else:
            parts = self._changed_messages(stored.messages, context)
        self._newest = max([self._newest, *(message.id for message in stored.messages)])
        if self._stream and any(message.id == self._stream[0] for message in stored.messages):
            self._stream = None
        self._regions = {name: html for name, html in self._regions.items() if not name.startswith("live-")}
        return "".join(
            parts + [self._region(*region) for region in self._other_regions(stored, context).items()]
        )

    def _region(self, name: str, html: str, swap: str = "innerMorph") -> str:
        if self._regions.get(name) == html:
            return ""
        self._regions[name] = html
        return partial(name, swap, html)

    def _begin_draft(self, draft: Draft) -> str:
        assert self._context
        if self._stream and self._stream[0] == draft.message:
            return ""
        name = f"m{draft.message}"
        self._stream = (
            draft.message,
            GrowingText(f"{name}-thinking"),
            GrowingMarkdown(name, self._context.url),
            GrowingText(f"{name}-call"),
        )
        return partial(name, "outerHTML", macros("message.html").streaming(draft.message))

    def _growth(self, draft: Draft) -> str:
        assert self._stream
        _, thinking, text, call = self._stream
        return thinking.update(draft.thinking) + text.update(draft.text) + call.update(draft.call)

    def _last_words(self, stored: ChatState) -> str:
        for message in stored.messages:
            if self._stream and self._stream[0] == message.id:
                return GROWN + self._stream[2].finish(message.text)
        return ""

    def _progress(self, call: Call, progress: Progress) -> str:
        outputs = macros("outputs.html").outputs(call, progress.outputs, self._context)
        question = macros("card.html").question(call, progress, self._context) if self._mine else ""
        return self._region(f"live-{call.id}", outputs) + self._region(f"live-{call.id}-input", question)


def _shortened_calls(message: Message, window: int) -> list[str]:
    """The ids of those whose output the model gets only the start and end of."""
    budget = output_budget(window, message.calls)
    return [
        call.id
        for call in message.calls
        if window and call.result and sum(len(output.text) for output in call.result.outputs) > budget
    ]
