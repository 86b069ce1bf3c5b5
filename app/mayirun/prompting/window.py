"""Fitting a chat into the model's window, because servers either refuse a long prompt or cut it silently.

The system prompt, the current request and its latest step are always kept. Older exchanges go whole, many
at a time, so that the prompt's start stays the same, and cached, for many turns.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from mayirun.attached_files import File
from mayirun.errors import TooLarge
from mayirun.messages import Call, Message, Passage, image_type
from mayirun.models.profiles import Profile
from mayirun.prompting import cues, inventory, mcp_tools, prompt, wording
from mayirun.prompting.prompt import PromptMessage

REFILL_SHARE = 0.6  # How full the window is left when exchanges have to go.
TOKENS_PER_MESSAGE = 5
PICTURE_TOKENS = 800
MAX_PICTURES = 4
MAX_MEASURED = 20_000  # messages
# A tokenizer is not to be had from most servers. These pieces err on the side of too many tokens.
_PIECE = re.compile(r" ?[A-Za-z]{1,6}| {1,4}|[\s\S]")
_WIDE = re.compile(r"[^\x00-\u07ff]")
_measured: dict[int, int] = {}

# An attached image, or with a call one that it showed, as a data: URL; nothing if it cannot be sent.
PictureReader = Callable[[str, Call | None], str]


def estimate(text: str) -> int:
    return _PIECE.subn("", text)[1] + _WIDE.subn("", text)[1]


@dataclass(frozen=True)
class FittedPrompt:
    messages: list[PromptMessage]
    tokens: int
    start: int  # The id of the first message after what was left out; 0 if nothing was.
    passages: frozenset[Passage]  # Those that it holds.


def prompt_tokens(profile: Profile) -> int:
    """As `estimate` counts them. The rest of the window is held back for the reply."""
    return int((profile.window - min(profile.window // 4, 2048)) / profile.density)


def fit(
    history: Sequence[Message],
    profile: Profile,
    instructions: str = "",
    picture: PictureReader | None = None,
    libraries: Sequence[str] = (),
    described: Sequence[mcp_tools.Definition] = (),
) -> FittedPrompt:
    system = prompt.system(profile, instructions)
    tools = prompt.tools(profile, libraries, described)
    mcp_cue = "" if tools else mcp_tools.cue(described)
    request = next((message for message in reversed(history) if message.role == "user"), None)
    fixed = _cost([system]) + (estimate(json.dumps(tools)) + 100 if tools else estimate(mcp_cue))
    budget = prompt_tokens(profile) - fixed

    exchanges = _exchanges(history)
    pictures = _pictures(history, picture, budget)
    details: dict[int, wording.Detail] = {}
    costs: dict[int, int] = {}
    too_long = [prompt.user(wording.say("context", "too_long"))]
    oversized: set[int] = set()
    contexts: dict[int, cues.Context] = {}
    for exchange, context in zip(exchanges, cues.contexts(exchanges), strict=True):
        files = [message.file for message in exchange if message.file]
        detail = _detail(files, budget // 2) if files else "name"
        for message in exchange:
            details[message.id], contexts[message.id] = detail, context
            size = _measure(message, profile, detail, context)
            size += PICTURE_TOKENS * len(pictures.get(message.id, ()))
            # An earlier message that could never fit must not push out all that came before it.
            if size > budget and message.role == "user" and exchange is not exchanges[-1]:
                oversized.add(message.id)
                size = _cost(too_long)
            costs[message.id] = size

    def render(message: Message) -> list[PromptMessage]:
        if message.id in oversized:
            return too_long
        context = replace(contexts[message.id], has_samples=has_samples)
        entries = prompt.render(message, profile, details[message.id], context, pictures.get(message.id, ()))
        return [*entries, prompt.user(mcp_cue)] if message is request else entries

    def cost(messages: Iterable[Message]) -> int:
        return sum(costs[message.id] for message in messages)

    first = _first_kept([cost(exchange) for exchange in exchanges], budget)
    while True:
        left_out = [message for exchange in exchanges[:first] for message in exchange]
        kept = [message for exchange in exchanges[first:] for message in exchange]
        preface = _preface(left_out, budget)
        space = budget - _cost(preface)
        if cost(kept) <= space or first == len(exchanges) - 1:
            break
        first += 1

    has_samples = not any(message.file for message in left_out) and all(
        details[message.id] == "sample" for message in kept if message.file
    )
    start = kept[0].id if left_out else 0
    steps = [message for message in kept if message.role == "assistant" or message.calls]
    dropped = 0
    while cost(kept) > space and len(steps) > 1:
        kept.remove(steps.pop(0))
        start, dropped = steps[0].id, dropped + 1
    if dropped:
        preface.append(prompt.user(wording.say("context", "steps_left_out", count=dropped)))

    tokens = int((fixed + _cost(preface) + cost(kept)) * profile.density)
    # A request that stands alone may use some of the room that is held back for the reply.
    if tokens > profile.window * 0.95:
        raise TooLarge(
            f"This request needs about {tokens:,} tokens but the model's window holds {profile.window:,}; "
            "shorten it, attach the text as a file, or raise context_window."
        )
    messages = prompt.join([system, *preface, *(entry for m in kept for entry in render(m))])
    passages = frozenset(passage for m in kept if m.id not in oversized for passage in m.passages)
    return FittedPrompt(messages, tokens, start, passages)


def _measure(message: Message, profile: Profile, detail: wording.Detail, context: cues.Context) -> int:
    """Remembered by hash, so that no message is kept alive; a collision could only spoil an estimate."""
    key = hash(
        (message, profile.style, profile.is_tiny, profile.keeps_calls, profile.window, detail, context)
    )
    if (size := _measured.get(key)) is None:
        if len(_measured) >= MAX_MEASURED:
            _measured.clear()
        size = _measured[key] = _cost(prompt.render(message, profile, detail, context))
    return size


def _pictures(history: Sequence[Message], picture: PictureReader | None, budget: int) -> dict[int, list[str]]:
    """The newest images and charts, by message. They leave room for words, however small the window is."""
    most = min(MAX_PICTURES, (budget - PICTURE_TOKENS // 2) // PICTURE_TOKENS)
    if picture is None or most < 1:
        return {}
    images: list[tuple[int, str, Call | None]] = []
    for message in history:
        if message.file and image_type(message.file.name):
            images.append((message.id, message.file.name, None))
        for call in message.calls:
            outputs = call.result.outputs if call.result else ()
            images += [(message.id, output.image, call) for output in outputs if output.image]
    found: dict[int, list[str]] = {}
    for number, name, shown_by in images[-most:]:
        if url := picture(name, shown_by):
            found.setdefault(number, []).append(url)
    return found


def _cost(entries: Iterable[PromptMessage]) -> int:
    return sum(
        TOKENS_PER_MESSAGE
        + estimate(entry["content"] + entry.get("next", "") + entry.get("reasoning_content", ""))
        + estimate(str(entry.get("tool_calls", "")))
        for entry in entries
    )


def _exchanges(history: Sequence[Message]) -> list[list[Message]]:
    """Each request with what answered it. Files and notes belong to the request that follows them."""
    exchanges: list[list[Message]] = [[]]
    loose: list[Message] = []
    for message in history:
        loose.append(message)
        if message.role == "user" and exchanges[-1]:
            exchanges.append([])
        if message.role != "app" or message.calls:
            exchanges[-1] += loose
            loose = []
    exchanges[-1] += loose
    return exchanges


def _first_kept(costs: Sequence[int], budget: int) -> int:
    """Replays the chat's growth, so that the answer stays the same until the window is full again."""
    first = total = 0
    for last, cost in enumerate(costs):
        total += cost
        if total > budget:
            while first < last and total > budget * REFILL_SHARE:
                total -= costs[first]
                first += 1
    return first


def _preface(left_out: Sequence[Message], budget: int) -> list[PromptMessage]:
    """Tells the model that something is missing, and what it must still know: files, tools and tables."""
    if not left_out:
        return []
    notes = [note.text for note in inventory.current_notes(left_out).values()]
    files = [message.file for message in left_out if message.file]
    detail = _detail(files, budget // 4, wording.DETAILS[1:])
    described = [wording.attachment(file, detail) for file in files]
    while estimate("".join(described)) > budget // 4:
        del described[: 1 + len(described) // 8]
    if unnamed := len(files) - len(described):
        described.append(wording.say("context", "more_files", count=unnamed))
    return [prompt.user(wording.say("context", "left_out", count=len(left_out)), *described, *notes)]


def _detail(
    files: Sequence[File], budget: int, choices: Sequence[wording.Detail] = wording.DETAILS
) -> wording.Detail:
    """The most that can be said of all these files."""
    fitting = (d for d in choices if sum(estimate(wording.attachment(file, d)) for file in files) <= budget)
    return next(fitting, "name")
