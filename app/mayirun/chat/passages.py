"""Giving the model the attached documents with a request: a short one whole, and of a long one what fits.

The passages are stored in the request's message. Only the latest request's ever change, so the prompt's start holds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from mayirun.attached_files import Document
from mayirun.chat import answer_check
from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.messages import Message, Passage
from mayirun.prompting.passage_index import IndexedPassage, PassageIndex
from mayirun.prompting.window import FittedPrompt, estimate

# Tokens for one request, however large the window is: a CPU takes seconds for each hundred.
MAX_WHOLE, MAX_SEARCHED = 12_000, 2_000
MAX_CANDIDATES = 30  # passages of one document
BEFORE_OPENINGS = 2  # The best matches, which outrank even the start that says what a document is.
MAX_OPENINGS = 2
MAX_TOKEN_LENGTH = 7  # characters, as `estimate` counts


@dataclass(frozen=True, eq=False)
class _Source:
    name: str
    document: Document
    index: PassageIndex

    def passage(self, page: int, text: str, whole: bool = False) -> Passage:
        place = self.document.unit and f"{self.document.unit} {page}"
        return Passage(self.name, text.strip(), place, whole)


def give(chat: OpenChat, files: ChatFiles, tokens: int, fit: Callable[[list[Message]], FittedPrompt]) -> None:
    """`tokens` is what the prompt may have. Passages that it still holds from earlier requests are not repeated."""
    history = chat.history()
    at = next((at for at in reversed(range(len(history))) if history[at].role == "user"), None)
    if at is None or answer_check.is_request(request := history[at]):
        return
    latest = {message.file.name: (message.id, message.file) for message in history[:at] if message.file}
    sources = [
        _Source(name, file.document, index)
        for name, (message, file) in latest.items()
        if file.document and (index := files.passage_index(chat, message, file)).exists()
    ]
    if not sources:
        return
    wanted = _choose(sources, request.text, tokens - estimate(request.text))
    own = tuple(part for part in request.parts if not isinstance(part, Passage))
    given: list[Passage] = []
    while True:  # What is added may push out an earlier request, and its passages with it.
        history[at] = replace(request, parts=(*own, *given))
        held = fit(history).passages
        if held.issuperset(wanted):
            break
        given = [passage for passage in wanted if passage in given or passage not in held]
        if tuple(given) == history[at].passages:
            break
    if history[at] != request:
        files.quota.add(chat.owner, sum(len(passage.text.encode()) for passage in given))
        with chat.change():
            chat.repo.save_parts(request.id, history[at].parts)


def _choose(sources: Sequence[_Source], question: str, tokens: int) -> list[Passage]:
    room, whole, long = min(tokens // 2, MAX_WHOLE), [], []
    for source in sorted(sources, key=lambda source: source.document.characters):
        pages = _pages(source) if source.document.characters <= room * MAX_TOKEN_LENGTH else []
        if pages and (cost := _cost(pages)) <= room:
            room -= cost
            whole += pages
        else:
            long.append(source)
    room = min(tokens // 4, MAX_SEARCHED)
    chosen: set[tuple[_Source, IndexedPassage]] = set()
    for source, found in _by_merit(long, question):
        if (source, found) not in chosen and found.text.strip():
            if (room := room - _cost([source.passage(found.page, found.text)])) < 0 and chosen:
                break
            chosen.add((source, found))
    in_order = sorted(chosen, key=lambda pair: (long.index(pair[0]), pair[1].number))
    return whole + [source.passage(found.page, found.text) for source, found in in_order]


def _pages(source: _Source) -> list[Passage]:
    pages = groupby(source.index.first(), lambda found: found.page)
    return [source.passage(page, "".join(one.text for one in found), whole=True) for page, found in pages]


def _by_merit(sources: Sequence[_Source], question: str) -> Iterator[tuple[_Source, IndexedPassage]]:
    """Where the question's words run out, as for "Summarise it", each document is read from its start."""
    scored = [(score, s, found) for s in sources for score, found in s.index.best(question, MAX_CANDIDATES)]
    matches = [(source, found) for _, source, found in sorted(scored, key=lambda each: each[0])]
    starts = [(source, found) for source in sources for found in source.index.first(MAX_CANDIDATES)]
    starts.sort(key=lambda pair: pair[1].number)
    yield from matches[:BEFORE_OPENINGS]
    yield from starts[: min(len(sources), MAX_OPENINGS)]
    yield from matches
    yield from starts


def _cost(passages: Sequence[Passage]) -> int:
    return sum(estimate(f"[{passage.source}]\n{passage.text}\n\n") for passage in passages)
