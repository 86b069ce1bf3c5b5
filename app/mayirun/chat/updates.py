"""What a viewer is given to show: the chat as it is stored, and the step that is under way."""

from dataclasses import dataclass, replace

from mayirun.chat import states
from mayirun.chat.open_chat import PAGE, OpenChat
from mayirun.chat.steps import Draft, ReplyStep, RunStep
from mayirun.chat.viewers import Viewer
from mayirun.execution.jobs import Progress
from mayirun.messages import Call, ChatInfo, Message, Turn

MAX_PAGE = 2000  # messages, on a page that reaches back to a search result


@dataclass(frozen=True)
class ChatState:
    info: ChatInfo
    turn: Turn | None
    offered: Call | None
    messages: list[Message]
    whole: bool  # Whether `messages` is the end of the branch, or only those that changed.
    revision: str


@dataclass(frozen=True)
class Update:
    stored: ChatState | None  # None if nothing stored has changed since the last update.
    draft: Draft | None
    progress: tuple[Call, Progress] | None
    chats_changed: bool
    status: str  # What a reply is waiting for, or how fast it is coming.


def next_update(chat: OpenChat, viewer: Viewer) -> Update:
    with chat.lock:
        viewer.wake.clear()
        if viewer.revision not in (None, chat.registry.revision(chat.owner)):
            viewer.messages, viewer.chats_changed = None, True
        if chats_changed := viewer.chats_changed:
            viewer.chats_changed = False
        stored = read_state(chat, viewer.messages, viewer.since) if viewer.changed.is_set() else None
        viewer.changed.clear()
        viewer.messages, viewer.revision = set(), None
        step = chat.step
        draft = step.draft() if isinstance(step, ReplyStep) and step.message else None
        progress = (step.call, step.progress) if isinstance(step, RunStep) else None
        return Update(
            stored, draft, progress, chats_changed, step.status if isinstance(step, ReplyStep) else ""
        )


def read_state(chat: OpenChat, only: set[int] | None = None, since: int = 0) -> ChatState:
    with chat.lock:
        repo, revision = chat.repo, chat.registry.revision(chat.owner)
        info = repo.find_info()
        if info is None:
            return ChatState(ChatInfo(chat.id, chat.owner), None, None, [], only is None, revision)
        if only is None:
            wanted = repo.branch(MAX_PAGE if since else PAGE)
            wanted = wanted[wanted.index(since) if since in wanted[:-PAGE] else -PAGE :]
        else:
            # A waiting card shows the chat's policy and its place in line, which change without it.
            changed = only | {call.message for call in (*repo.waiting(), repo.offered()) if call}
            in_view = repo.branch(start=min(changed)) if changed else []
            wanted = [message for message in in_view if message in changed]
        turn = repo.turn()
        if turn and states.is_busy(turn) and chat.step is None:
            turn = replace(turn, state="failed", notice=chat.unsaved_failure)
        return ChatState(
            info, turn, repo.offered(), repo.messages(wanted) if wanted else [], only is None, revision
        )
