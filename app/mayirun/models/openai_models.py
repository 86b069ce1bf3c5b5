"""What an OpenAI-compatible server says of a model. OpenAI's own list says nothing, and each other has its way."""

from typing import Any

from mayirun.models.protocol import ModelInfo, is_for_chat

Json = dict[str, Any]

_WINDOW_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length")
# These refuse tools or images that a model cannot take, so trying is safe. llama.cpp drops tools silently.
_HOSTED = ("openai", "openai-internal", "system", "google", "deepseek", "moonshot")
_REFUSING = ("vllm", *_HOSTED)
HOSTED_WINDOW = 32_768


def from_entry(model: str, entry: Json, more_abilities: list[str]) -> ModelInfo:
    """From /v1/models: vLLM, OpenRouter, Mistral and the like."""
    stated = entry.get("capabilities") or []
    abilities = {*(filter(stated.get, stated) if isinstance(stated, dict) else stated), *more_abilities}
    abilities.update(entry.get("supported_parameters") or ())
    nested = entry.get("architecture")  # OpenRouter's.
    inputs = (nested if isinstance(nested, dict) else entry).get("input_modalities") or ()
    status = entry.get("status")  # Of llama.cpp's router.
    assumed = not abilities and entry.get("owned_by") in _REFUSING
    only_other = "embedding" in abilities or (
        isinstance(stated, dict) and stated.get("completion_chat") is False
    )
    return ModelInfo(
        tools=assumed or bool(abilities & {"tools", "function_calling"}),
        window=_size(*map(entry.get, _WINDOW_KEYS), HOSTED_WINDOW if entry.get("owned_by") in _HOSTED else 0),
        tool_choice=True,
        vision=assumed or "vision" in abilities or "image" in inputs,
        thinks=bool(abilities & {"thinking", "reasoning"}),
        chat=is_for_chat(model) and not only_other,
        loaded=not isinstance(status, dict) or status.get("value", "loaded") == "loaded",
        assumed=assumed,
    )


def from_llama_cpp(model: str, props: Json) -> ModelInfo:
    caps = props.get("chat_template_caps") or {}
    return ModelInfo(
        tools=bool(caps.get("supports_tools")),
        window=_size((props.get("default_generation_settings") or {}).get("n_ctx")),
        tool_choice=True,
        vision=bool((props.get("modalities") or {}).get("vision")),
        keeps_calls=caps.get("supports_tool_calls") is not False,
        thinks="enable_thinking" in (props.get("chat_template") or ""),
        chat=is_for_chat(model),
    )


def from_lm_studio(entry: Json) -> ModelInfo:
    abilities, running = entry.get("capabilities") or {}, entry.get("loaded_instances") or []
    return ModelInfo(
        tools=bool(abilities.get("trained_for_tool_use")),
        window=_size(*((one.get("config") or {}).get("context_length") for one in running)),
        tool_choice=True,
        vision=bool(abilities.get("vision")),
        thinks=bool(abilities.get("reasoning")),
        chat=entry.get("type") != "embedding",
        loaded=bool(running),
    )


def _size(*sizes: object) -> int:
    return next((size for size in sizes if isinstance(size, int) and size > 0), 0)
