"""The body of a chat request, and the changes that strict servers ask for when they refuse one."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from mayirun.models.protocol import ModelError, Request

Json = dict[str, Any]

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# Without these a reply is still what was asked for.
_DISPENSABLE = (
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "stream_options"),
    *("chat_template_kwargs", "reasoning_effort", "prompt_cache_key"),
)
_REFUSES = re.compile(r"unsupported|not support|unknown|unrecogni[sz]ed|extra_forbidden|not permitted", re.I)
_WANTS_THOUGHTS = re.compile(r"reasoning_content.*(missing|passed back)|missing .?reasoning_content", re.I)
WITH_THOUGHTS, WITHOUT_THOUGHTS = "with reasoning_content", "without reasoning_content"


def chat_body(request: Request, has_template: bool, changes: Collection[str]) -> Json:
    """`has_template`: the server lets a request set the variables of the model's chat template."""
    options = dict(request.options)
    if request.thinking is not None and has_template:
        options["chat_template_kwargs"] = dict.fromkeys(["enable_thinking", "thinking"], request.thinking)
    elif request.thinking is not None:
        options["reasoning_effort"] = "medium" if request.thinking else "none"
    if not request.whole:
        options["stream_options"] = {"include_usage": True}
    for name in [name for name, value in options.items() if _change(name, value) in changes]:
        value = options.pop(name)
        if name in _OTHER_NAME:
            options[_OTHER_NAME[name]] = value
    return {
        **options,
        **({"tools": request.tools} if request.tools else {}),
        "model": request.model,
        "messages": [_message(message, changes) for message in request.messages],
        "stream": not request.whole,
    }


def change_after(error: ModelError, body: Json) -> str:
    """What to do differently for this model from now on; empty if the refusal was for something else."""
    said = error.server_message if error.status in (400, 422) else ""
    if _WANTS_THOUGHTS.search(said):
        return WITH_THOUGHTS
    # The first field that is named is the one at fault; a later one is advice.
    for word in re.findall(r"\w+", said) if _REFUSES.search(said) else ():
        if word == "reasoning_content":
            return WITHOUT_THOUGHTS
        if word in body and (word in _DISPENSABLE or word in _OTHER_NAME):
            return _change(word, body[word])
    return ""


def _change(field: str, value: object) -> str:
    """A model may refuse one effort and take another."""
    return f"{field}={value!s:.20}" if field == "reasoning_effort" else field


def _message(message: Mapping[str, Any], changes: Collection[str]) -> Mapping[str, Any]:
    if WITHOUT_THOUGHTS in changes:
        return {name: value for name, value in message.items() if name != "reasoning_content"}
    if WITH_THOUGHTS in changes and message["role"] == "assistant":
        return {**message, "reasoning_content": message.get("reasoning_content") or " "}
    return message
