"""Writes a SmolLM2 model's safetensors as a Q8_0 GGUF file, a few rows at a time.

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
HEADS_AT_ONCE = 2  # Rows are taken in whole attention heads, since a head's rows change places.
MAX_HEADER = 10_000_000  # bytes

Json = dict[str, Any]


def describe_model(writer: gguf.GGUFWriter, config: Json) -> None:
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise ValueError("only the plain Llama architecture is supported")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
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
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in added else gguf.TokenType.NORMAL for t in tokens])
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


def read_header(weights: BinaryIO) -> tuple[Json, int]:
    """The tensors, and where their data starts."""
    length = int.from_bytes(weights.read(8), "little")
    if length > MAX_HEADER:
        raise ValueError("its weights are not safetensors")
    header: Json = json.loads(weights.read(length))
    header.pop("__metadata__", None)
    if any(entry["dtype"] != "BF16" for entry in header.values()):
        raise ValueError("only BF16 weights are supported")
    return header, 8 + length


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


def convert(files: dict[str, str], target: str) -> None:
    def load(name: str) -> Any:
        return json.loads(Path(files[name]).read_bytes())

    config = load("config.json")
    writer = gguf.GGUFWriter(target, "llama")
    describe_model(writer, config)
    describe_tokens(writer, load("tokenizer.json"), load("tokenizer_config.json"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with Path(files["model.safetensors"]).open("rb") as weights:
        header, start = read_header(weights)
        for name, entry in header.items():
            shape, count = entry["shape"], math.prod(entry["shape"])
            if not (new_name := names.get_name(name, try_suffixes=(".weight",))):
                raise ValueError(f"{name} is not a known tensor")
            size, kind = (count * 4, None) if len(shape) == 1 else (count // 32 * 34, Q8)
            writer.add_tensor_info(new_name, shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        # The writer would want each tensor whole, and the embeddings alone are 400 MB as floats.
        assert writer.fout
        out = writer.fout[0]
        for name, entry in header.items():
            writer.write_padding(out, out.tell())
            weights.seek(start + entry["data_offsets"][0])
            for rows in read_rows(weights, entry["shape"], head_size * HEADS_AT_ONCE):
                if name.endswith(("q_proj.weight", "k_proj.weight")):
                    rows = interleave(rows, head_size)
                out.write((rows if len(entry["shape"]) == 1 else gguf.quantize(rows, Q8)).tobytes())
        writer.write_padding(out, out.tell())
    writer.close()


def exit_with_parent() -> None:
    os.read(0, 1)  # Not sys.stdin, whose lock would stop the interpreter from ending.
    os._exit(1)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        convert(job["files"], job["target"])
    except OSError as error:
        sys.exit(str(error.errno))
    except ValueError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
