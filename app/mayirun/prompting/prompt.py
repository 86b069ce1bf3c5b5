"""From what happened to what the model reads.

The result depends only on the messages, and an earlier message always gives the same text, so the
server's prompt cache holds. Roles alternate and there is one system message: chat templates reject less.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from mayirun.messages import TOOL_NAMES, Call, Message, image_type
from mayirun.models.profiles import Profile
from mayirun.prompting import cues, wording
from mayirun.prompting.wording import lines, say

PromptMessage = dict[str, Any]

MAX_REPEATED = 300  # characters of a request that is said again after a result
CODE_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


def tools(
    profile: Profile, libraries: Sequence[str] = (), others: Sequence[PromptMessage] = ()
) -> list[PromptMessage]:
    if profile.style != "native":
        return []
    has = ", ".join(libraries) or "the standard library"
    descriptions = {
        TOOL_NAMES["python"]: say("tools", "code_interpreter", libraries=has),
        TOOL_NAMES["javascript"]: say("tools", "run_js"),
    }
    return [
        {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": CODE_SCHEMA},
        }
        for name, description in descriptions.items()
    ] + list(others)


def system(profile: Profile, instructions: str = "") -> PromptMessage:
    return {
        "role": "system",
        "content": lines(say("system", profile.style), instructions.strip(), gap="\n\n"),
    }


def user(*texts: str) -> PromptMessage:
    return {"role": "user", "content": lines(*texts, gap="\n\n")}


def render(
    message: Message,
    profile: Profile,
    detail: wording.Detail,
    context: cues.Context,
    pictures: Sequence[str] = (),
) -> list[PromptMessage]:
    chains = [list(chain) for _, chain in groupby(message.calls, key=lambda call: call.position)]
    share = wording.output_budget(profile.window, message.calls)
    if message.role == "assistant":
        entries = _reply(message, chains, profile, share)
        if pictures and entries[-1]["role"] == "tool":  # A tool's message can hold only text.
            entries.append(user(say("context", "charts")))
        return [*entries[:-1], entries[-1] | {"pictures": pictures}]
    entry = user(
        wording.passages(message.passages),
        cues.around(message.text, profile.style, context, profile.is_tiny),
        wording.attachment(message.file, detail, context.as_df) if message.file else "",
        say("context", "unseen") if message.file and image_type(message.file.name) and not pictures else "",
        *(
            note.text if "\n" in note.text else say("context", "note", text=note.text)
            for note in message.notes
            if note.kind != "too_long"
        ),
        *(_own_run(chain, share) for chain in chains),
    )
    asks = bool(chains) and chains[0][0].form != "replay" and bool(entry["content"])
    follow_up = wording.next_step(call_that_counts(chains[-1])) if asks else ""
    return [entry | {"next": follow_up, "spoken": message.text, "pictures": pictures}]


def join(entries: Iterable[PromptMessage]) -> list[PromptMessage]:
    """Merge neighbours of one role. A result ends by saying what to do next, unless the person spoke since."""
    joined: list[PromptMessage] = []
    question = ""
    said = (entry for entry in entries if entry["content"] or entry.get("tool_calls") or entry.get("next"))
    for role, group in groupby(said, lambda entry: entry["role"]):
        same = list(group)
        if role == "tool":
            joined += same
            continue
        texts = [entry["content"] for entry in same]
        if role == "user":
            question = next((entry["spoken"] for entry in reversed(same) if entry.get("spoken")), question)
            texts.append(_request(same, question))
        calls = {name: same[-1][name] for name in ("tool_calls", "reasoning_content") if same[-1].get(name)}
        joined.append({"role": role, "content": _content(lines(*texts, gap="\n\n"), same), **calls})
    return joined


def _content(text: str, entries: Sequence[PromptMessage]) -> str | list[PromptMessage]:
    images = [
        {"type": "image_url", "image_url": {"url": url}}
        for entry in entries
        for url in entry.get("pictures", ())
    ]
    return [{"type": "text", "text": text}, *images] if images else text


def _request(entries: Sequence[PromptMessage], question: str) -> str:
    for entry in reversed(entries):
        if entry.get("spoken"):
            break
        if entry.get("next") == say("next", "finished") and 0 < len(question) <= MAX_REPEATED:
            return lines(say("next", "asked", question=question), entry["next"])
        if entry.get("next"):
            return str(entry["next"])
    return ""


def _reply(
    message: Message, chains: Sequence[Sequence[Call]], profile: Profile, budget: int
) -> list[PromptMessage]:
    """A reply and its results. A chain is one of the model's calls, then the edits and installs it led to."""
    text = message.text.strip()
    if not chains:
        return [{"role": "assistant", "content": text}]
    form = chains[0][0].form
    readable = all(chain[0].state != "unreadable" for chain in chains)
    if profile.style == "native" and profile.keeps_calls and form in ("native", "markup") and readable:
        made = [_native(chain[0]) for chain in chains]
        return [
            # Some thinking models refuse a call that comes back without the thoughts that led to it.
            {"role": "assistant", "content": text, "tool_calls": made, "reasoning_content": message.thinking},
            *(
                {"role": "tool", "tool_call_id": chain[0].id, "content": result(chain, budget)}
                for chain in chains
            ),
        ]

    calls, results = [], []
    for chain in chains:
        last = call_that_counts(chain)
        if last.state == "unreadable":
            calls.append(last.code)
            results.append(result(chain, budget))
        elif not last.is_mcp and (form == "tag" or (profile.style == "tag" and form in ("native", "markup"))):
            calls.append(wording.completed_tag(last, budget))
            results.append(lines(*_by_person(chain), wording.changes(last.result) if last.result else ""))
        else:
            calls.append(wording.fenced_call(chain[0]))
            results.append(result(chain, budget))
    return [
        {"role": "assistant", "content": lines(text, *calls, gap="\n\n")},
        user(*results) | {"next": wording.next_step(call_that_counts(chains[-1]))},
    ]


def _native(call: Call) -> PromptMessage:
    function = {"name": call.tool, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def call_that_counts(chain: Sequence[Call]) -> Call:
    """The call whose result counts. An install that did not happen leaves the failure that led to it."""
    return next(call for call in reversed(chain) if call.form != "install" or call.approved)


def _by_person(chain: Sequence[Call]) -> list[str]:
    last, said = call_that_counts(chain), []
    if last.code != chain[0].code:
        said.append(
            say("result", "recipe" if last.form == "recipe" else "edited", code=wording.fenced_call(last))
        )
    if (declined := chain[-1]) is not last and declined.result:
        reason = declined.result.reason
        said += [
            say("result", "not_installed", package=declined.package),
            reason and say("result", "reason", reason=reason),
        ]
    return said


def result(chain: Sequence[Call], budget: int) -> str:
    return lines(*_by_person(chain), wording.outcome(call_that_counts(chain), budget))


def _own_run(chain: Sequence[Call], budget: int) -> str:
    """A card that the person opened. The model need not hear of one that never ran."""
    last = call_that_counts(chain)
    if not last.approved:
        return ""
    if last.form == "replay" and last.state == "finished":
        return say("result", "replayed")
    return lines(say("result", "by_person", code=wording.fenced_call(last)), wording.outcome(last, budget))
