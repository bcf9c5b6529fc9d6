"""Converts a SmolLM3 checkpoint to 8-bit GGUF: to_gguf.py DIRECTORY OUTPUT.

llama.cpp's own converter needs PyTorch; this one needs only the gguf package and NumPy.
"""

import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


def read_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yields each tensor of a bfloat16 safetensors file."""
    raw = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    for name, entry in json.loads(raw[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}; only bfloat16 checkpoints are supported")
        first, last = entry["data_offsets"]
        halves = raw[start + first : start + last].view(np.uint16)
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates adjacent rows of a head; the checkpoint pairs its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]
) -> None:
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    kinds = [gguf.TokenType.NORMAL] * len(tokens)

    # The server leaves control tokens out of a reply, so <tool_call> must not become one.
    for added in sorted(tokenizer["added_tokens"], key=lambda token: token["id"]):
        tokens.append(added["content"])
        kinds.append(gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED)

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def convert(directory: Path, output: Path) -> None:
    config = json.loads((directory / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "smollm3")
    add_shape(writer, config)
    add_vocabulary(writer, json.loads((directory / "tokenizer.json").read_bytes()), config)
    writer.add_chat_template((directory / "chat_template.jinja").read_text(encoding="utf-8"))

    files = sorted(directory.glob("*.safetensors"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    for name, weights in chain.from_iterable(map(read_tensors, files)):
        if "q_proj" in name:
            weights = interleave(weights, config["num_attention_heads"])
        if "k_proj" in name:
            weights = interleave(weights, config["num_key_value_heads"])
        types = gguf.GGMLQuantizationType
        kind = types.Q8_0 if weights.ndim == 2 else types.F32
        new_name = names.get_name(name, try_suffixes=[".weight"])
        if new_name is None:
            sys.exit(f"{name} is not a tensor of SmolLM3")
        writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
