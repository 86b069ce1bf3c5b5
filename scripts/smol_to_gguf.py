"""Download a SmolLM2 model and write it as a Q8_0 GGUF file, for tests against a real model.

Usage: python scripts/smol_to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct OUT.gguf
Needs the `gguf` and `huggingface_hub` packages. `ollama create` can read safetensors itself, but it takes
minutes and picks the wrong pre-tokenizer for this family.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def read_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    data = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}; only BF16 weights are supported.")
        begin, end = entry["data_offsets"]
        # bfloat16 is the upper half of a float32.
        widened = data[start + begin : start + end].view(np.uint16).astype(np.uint32) << 16
        yield name, np.asarray(widened).view(np.float32).reshape(entry["shape"])


def interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head, where transformers rotates its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def write_vocabulary(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)
    writer.add_add_bos_token(False)


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    write_vocabulary(writer, source)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, weights in read_tensors(source / "model.safetensors"):
        if (layer := name.split(".")[-2]) in heads:
            weights = interleave(weights, heads[layer])
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(new_name, weights)
        else:
            writer.add_tensor(new_name, gguf.quantize(weights, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    repository, out = sys.argv[1:]
    convert(Path(snapshot_download(repository, allow_patterns=FILES)), Path(out))
