"""Converts a Hugging Face model of the SmolLM family to the GGUF file that llama.cpp reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from shellgames.backends.contract import Progress, Report
from shellgames.errors import OperatorError

HEADER_SIZE_BYTES = 8  # a safetensors file starts with the length of its JSON header
# Writing a token reads every weight, so fewer bits are faster. These tensors lose most by that, and
# so do all those of a narrow model: they keep 8 bits, and the others get 4.
SENSITIVE_TENSORS = ("token_embd", "output", "attn_v", "ffn_down")
NARROW_MODEL_WIDTH = 1024
STORED_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}
# llama.cpp knows a tokenizer's splitting rules only by name. These are the ones called "smollm".
PRE_TOKENIZERS = ["Digits", "ByteLevel"]


def check_convertible(folder: Path) -> None:
    """Judge by the small files, before gigabytes of weights are fetched."""
    config, tokenizer = _read_json(folder / "config.json"), _read_json(folder / "tokenizer.json")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    is_llama = config.get("model_type") == "llama" and not config.get("rope_scaling")
    if not is_llama or [step["type"] for step in steps] != PRE_TOKENIZERS:
        raise OperatorError(
            "only models built like SmolLM2 can be converted; "
            "for any other, download a GGUF file and use local:PATH.gguf"
        )


def convert(folder: Path, target: Path, report: Report) -> None:
    check_convertible(folder)
    config = _read_json(folder / "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, config["vocab_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = {
        name: stored
        for source, stored in _stored_tensors(folder)
        if (name := names.get_name(source, try_suffixes=(".weight", ".bias")))
    }
    if not tensors:
        raise OperatorError(f"{folder} holds no weights; add the model's .safetensors files")
    for name, stored in tensors.items():
        kind = _target_type(name, stored, config)
        shape = gguf.quant_shape_to_byte_shape(stored.shape, kind)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), int(np.prod(shape)), kind)
    done, total = 0, sum(stored.nbytes for stored in tensors.values())
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, stored in tensors.items():
            values = _reorder_for_rope(name, _as_float(stored), config)
            writer.write_tensor_data(gguf.quantize(values, _target_type(name, stored, config)))
            done += stored.nbytes
            report(Progress("Converting the model", done, total))
    finally:
        writer.close()


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8-sig"))


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = _read_json(folder / "tokenizer.json")
    tokens = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False
    special.add_to_gguf(writer, quiet=True)


def _stored_tensors(folder: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """Map the weights into memory. The safetensors library cannot give bfloat16 to NumPy."""
    for path in sorted(folder.glob("*.safetensors")):
        content = np.memmap(path, mode="r")
        start = HEADER_SIZE_BYTES + int.from_bytes(content[:HEADER_SIZE_BYTES].tobytes(), "little")
        header = json.loads(content[HEADER_SIZE_BYTES:start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            first, last = entry["data_offsets"]
            stored = content[start + first : start + last].view(STORED_TYPES[entry["dtype"]])
            yield name, stored.reshape(entry["shape"])


def _target_type(
    name: str, stored: NDArray[Any], config: dict[str, Any]
) -> gguf.GGMLQuantizationType:
    kinds = gguf.GGMLQuantizationType
    is_sensitive = name.split(".")[-2] in SENSITIVE_TENSORS
    kind = kinds.Q8_0 if is_sensitive or config["hidden_size"] < NARROW_MODEL_WIDTH else kinds.Q4_0
    block, _ = gguf.GGML_QUANT_SIZES[kind]
    return kind if stored.ndim == 2 and stored.shape[1] % block == 0 else kinds.F32


def _as_float(stored: NDArray[Any]) -> NDArray[np.float32]:
    if stored.dtype == np.uint16:  # bfloat16 is the upper half of a float32
        stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
    return np.asarray(stored, dtype=np.float32)


def _reorder_for_rope(
    name: str, values: NDArray[np.float32], config: dict[str, Any]
) -> NDArray[np.float32]:
    """Hugging Face rotates the two halves of each head, and llama.cpp neighbouring pairs."""
    if ".attn_q." in name:
        heads = config["num_attention_heads"]
    elif ".attn_k." in name:
        heads = config["num_key_value_heads"]
    else:
        return values
    halves = values.reshape(heads, 2, values.shape[0] // heads // 2, -1)
    return halves.swapaxes(1, 2).reshape(values.shape)
