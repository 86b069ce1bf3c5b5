"""A request in OpenAI's vocabulary, as the body that Ollama's /api/chat takes."""

import json
from collections.abc import Mapping
from typing import Any

from mayirun.models.protocol import ModelError, Request

# What Ollama reads from `options`. Any other field is passed on at the top level.
_OPTIONS = {
    *("temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop"),
    *("presence_penalty", "frequency_penalty", "repeat_penalty", "repeat_last_n"),
    *("mirostat", "mirostat_tau", "mirostat_eta"),
    *("num_predict", "num_keep", "num_ctx", "num_batch", "num_gpu", "num_thread", "main_gpu", "use_mmap"),
}
_RENAMED = {
    "max_tokens": "num_predict",
    "max_completion_tokens": "num_predict",
    "repetition_penalty": "repeat_penalty",
}
_EFFORTS = {"none": False, "minimal": "low", "low": "low", "medium": "medium"}


def chat_body(request: Request, can_think: bool) -> dict[str, Any]:
    options: dict[str, Any] = {"num_ctx": request.window} if request.window else {}
    # Left to itself, Ollama drops old messages without a word when the window is full.
    body: dict[str, Any] = {"truncate": False, "shift": False}
    if can_think and request.thinking is not None:
        body["think"] = request.thinking
    for field, value in request.options.items():
        name = _RENAMED.get(field, field)
        if name in _OPTIONS:
            options[name] = [value] if name == "stop" and isinstance(value, str) else value
        elif name == "options" and isinstance(value, Mapping):
            options |= value
        elif name == "response_format":
            if value["type"] != "text":
                body["format"] = (value.get("json_schema") or {}).get("schema") or "json"
        elif name == "reasoning_effort":
            if can_think:  # Ollama refuses it otherwise.
                body["think"] = _EFFORTS.get(value, "high")
        else:
            body[name] = value
    if options.get("temperature") == 0:  # Ollama's default penalty makes a model miscopy figures and names.
        options.setdefault("repeat_penalty", 1)
    names: dict[str, str] = {}
    messages = [_message(message, names) for message in request.messages]
    return body | {
        "model": request.model,
        "messages": messages,
        "tools": request.tools,
        "options": options,
        "stream": not request.whole,
    }


def _message(message: Mapping[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """Ollama takes arguments as an object, and ties a result to its call by name where OpenAI uses an id."""
    translated = {"role": message["role"], **_content(message.get("content") or "")}
    if thought := message.get("reasoning_content"):
        translated["thinking"] = thought
    if calls := message.get("tool_calls"):
        names.update({call["id"]: call["function"]["name"] for call in calls})
        translated["tool_calls"] = [
            {"function": {"name": function["name"], "arguments": json.loads(function["arguments"])}}
            for function in (call["function"] for call in calls)
        ]
    if message["role"] == "tool":
        translated["tool_name"] = names.get(message["tool_call_id"], "")
    return translated


def _content(content: str | list[dict[str, Any]]) -> dict[str, Any]:
    if isinstance(content, str):
        return {"content": content}
    return {
        "content": "\n".join(part["text"] for part in content if part["type"] == "text"),
        "images": [_image(part) for part in content if part["type"] != "text"],
    }


def _image(part: dict[str, Any]) -> str:
    if part["type"] != "image_url":
        raise ModelError(
            f"Ollama takes only text and images in messages; remove the {part['type'][:40]}.", 400
        )
    head, _, data = str(part["image_url"]["url"]).partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise ModelError("Nothing is fetched for Ollama; send each image_url as a base64 data: URL.", 400)
    return data
