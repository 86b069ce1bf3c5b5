"""A model in SmolLM2's format whose weights make it answer "ok" to everything."""

import json

import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH = 64
SPECIAL = ["<|im_start|>", "<|im_end|>"]
TOKENS = [*SPECIAL, *bytes_to_unicode().values(), "zz"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GRANITE_SCALES = ("attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling")
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "max_position_embeddings": 8192,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
}


def tensors():
    """The layer adds nothing, so each token alone decides the next."""
    embeddings, head = np.zeros((2, len(TOKENS), WIDTH), np.float32)
    embeddings[:, 0] = 1
    for at, token in enumerate("ok", 1):
        embeddings[TOKENS.index(token)] = np.eye(WIDTH)[at]
    for at, token in enumerate(["o", "k", "<|im_end|>"]):
        head[TOKENS.index(token), at] = 16
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    return {
        "model.embed_tokens.weight": embeddings,
        "lm_head.weight": head,
        **{f"model.layers.0.{name}.weight": np.zeros((WIDTH, WIDTH), np.float32) for name in matrices},
        **{f"model.{name}.weight": np.ones(WIDTH, np.float32) for name in norms},
    }


def safetensors(weights):
    header, data = {}, b""
    for name, tensor in weights.items():
        halves = (tensor.view(np.uint32) >> 16).astype("<u2").tobytes()
        span = [len(data), len(data) + len(halves)]
        header[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": span}
        data += halves
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def repository(**config):
    tokenizer = {
        "model": {"vocab": {token: at for at, token in enumerate(TOKENS)}, "merges": ["z z"]},
        "added_tokens": [{"id": at, "content": token} for at, token in enumerate(SPECIAL)],
    }
    usage = {"bos_token": SPECIAL[0], "eos_token": SPECIAL[1], "chat_template": TEMPLATE}
    texts = {"config.json": CONFIG | config, "tokenizer.json": tokenizer, "tokenizer_config.json": usage}
    files = {name: json.dumps(value).encode() for name, value in texts.items()}
    return files | {"model.safetensors": safetensors(tensors())}
