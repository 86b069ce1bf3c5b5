"""Writes the safetensors of a SmolLM or Granite model as a GGUF file, a few rows at a time.

On failure the last line printed is the reason, or the error's number if the disk is at fault.
"""

import json
import math
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import gguf
import numpy as np
from numpy.typing import NDArray

Q8 = gguf.GGMLQuantizationType.Q8_0
# By `model_type`: the architecture, and llama.cpp's name for the way that the family splits text.
FAMILIES = {
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
    "granite": (gguf.MODEL_ARCH.GRANITE, "refact"),
}
HEADS_AT_ONCE = 2  # Rows are taken in whole attention heads, since a head's rows change places.
MAX_HEADER = 10_000_000  # bytes

Json = dict[str, Any]


def describe_model(writer: gguf.GGUFWriter, config: Json) -> None:
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def describe_tokens(writer: gguf.GGUFWriter, tokenizer: Json, usage: Json) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    # A control token is left out of the reply's text, which must not happen to <think> or <tool_call>.
    kinds = {
        token["content"]: gguf.TokenType.CONTROL
        if token.get("special", True)
        else gguf.TokenType.USER_DEFINED
        for token in added
    }
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    for kind in ("bos", "eos", "unk", "pad"):
        if token := usage.get(f"{kind}_token"):
            getattr(writer, f"add_{kind}_token_id")(
                ids[token if isinstance(token, str) else token["content"]]
            )
    writer.add_add_bos_token(False)
    if "chat_template" not in usage:
        raise ValueError("it has no chat template")
    writer.add_chat_template(usage["chat_template"])


def read_header(path: Path) -> Json:
    """The tensors, each with its file and where its data starts."""
    with path.open("rb") as weights:
        length = int.from_bytes(weights.read(8), "little")
        if length > MAX_HEADER:
            raise ValueError("its weights are not safetensors")
        header: Json = json.loads(weights.read(length))
    header.pop("__metadata__", None)
    if any(entry["dtype"] != "BF16" for entry in header.values()):
        raise ValueError("only BF16 weights are supported")
    return {
        name: entry | {"path": path, "start": 8 + length + entry["data_offsets"][0]}
        for name, entry in header.items()
    }


def read_rows(weights: BinaryIO, shape: list[int], at_once: int) -> Iterator[NDArray[np.float32]]:
    rows, width = math.prod(shape[:-1]), shape[-1]
    for first in range(0, rows, at_once):
        count = min(at_once, rows - first)
        halves = np.frombuffer(weights.read(2 * count * width), "<u2")
        # bfloat16 is the upper half of a float32.
        yield (halves.astype(np.uint32) << 16).view(np.float32).reshape(count, width)


def interleave(rows: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """llama.cpp rotates neighbouring rows of a head, where transformers rotates its two halves."""
    return rows.reshape(-1, 2, head_size // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def convert(files: dict[str, str], target: str, quant: str) -> None:
    def load(name: str) -> Any:
        return json.loads(Path(files[name]).read_bytes())

    config, usage = load("config.json"), load("tokenizer_config.json")
    if config["model_type"] not in FAMILIES or config.get("rope_scaling"):
        raise ValueError("its architecture is not supported")
    if "chat_template.jinja" in files:
        usage["chat_template"] = Path(files["chat_template.jinja"]).read_text(encoding="utf-8")
    architecture, splitting = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
    writer.add_tokenizer_pre(splitting)
    describe_model(writer, config)
    describe_tokens(writer, load("tokenizer.json"), usage)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tensors: Json = {}
    for name in sorted(name for name in files if name.endswith(".safetensors")):
        tensors |= read_header(Path(files[name]))
    for name, entry in tensors.items():
        if not (new_name := names.get_name(name, try_suffixes=(".weight",))):
            raise ValueError(f"{name} is not a known tensor")
        # Rounding the embeddings, which also choose the next token, costs the most.
        usual = gguf.GGMLQuantizationType[quant] if new_name.startswith("blk.") else Q8
        entry["kind"] = gguf.GGMLQuantizationType.F32 if len(entry["shape"]) == 1 else usual
        block, block_bytes = gguf.GGML_QUANT_SIZES[entry["kind"]]
        size = math.prod(entry["shape"]) // block * block_bytes
        writer.add_tensor_info(new_name, entry["shape"], np.dtype(np.float32), size, entry["kind"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    # The writer would want each tensor whole, and the embeddings alone are up to 1 GB as floats.
    assert writer.fout
    out = writer.fout[0]
    for name, entry in tensors.items():
        writer.write_padding(out, out.tell())
        with entry["path"].open("rb") as weights:
            weights.seek(entry["start"])
            for rows in read_rows(weights, entry["shape"], head_size * HEADS_AT_ONCE):
                if name.endswith(("q_proj.weight", "k_proj.weight")):
                    rows = interleave(rows, head_size)
                out.write(gguf.quantize(rows, entry["kind"]).tobytes())
    writer.write_padding(out, out.tell())
    writer.close()


def exit_with_parent() -> None:
    os.read(0, 1)  # Not sys.stdin, whose lock would stop the interpreter from ending.
    os._exit(1)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        convert(job["files"], job["target"], job["quant"])
    except OSError as error:
        sys.exit(str(error.errno))
    except ValueError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
