"""Converts a Hugging Face checkpoint to an 8-bit GGUF file, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, in which most checkpoints are stored)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from selfevolve.core.errors import InputError

_Q8 = gguf.GGMLQuantizationType.Q8_0
_TENSORS_A_LAYER = 9  # four of attention, three of the feed-forward network, and two norms


def check_convertible(folder: Path) -> None:
    """Refuses a checkpoint that `convert` would get wrong. Reads no weights."""
    config = _read(folder / "config.json")
    steps = (_read(folder / "tokenizer.json").get("pre_tokenizer") or {}).get("pretokenizers", [])
    # llama.cpp knows pre-tokenizers by name, and this sequence is the one that it calls `smollm`.
    is_smollm = [step["type"] for step in steps] == ["Digits", "ByteLevel"]
    if config.get("model_type") != "llama" or config.get("rope_scaling") or not is_smollm:
        raise InputError(
            f"Only checkpoints of the SmolLM family can be converted, and this is a {config.get('model_type')!r} model "
            "of another kind. Name a GGUF file instead: local/<path>.gguf or local/<owner>/<repository>/<file>.gguf."
        )
    if not _read(folder / "tokenizer_config.json").get("chat_template"):
        raise InputError("The checkpoint has no chat template. Use its instruction-tuned edition.")


def convert(folder: Path, target: Path) -> None:
    config = _read(folder / "config.json")
    shards = sorted(folder.glob("*.safetensors"))
    if not shards:
        raise InputError(f"{folder} holds no .safetensors file.")
    _require_whole(folder, shards, config)
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for shard in shards:
        with safe_open(shard, framework="numpy") as tensors:
            for source in tensors.keys():  # noqa: SIM118  (not a mapping)
                name = names.get_name(source, try_suffixes=(".weight", ".bias"))
                if name is None:
                    raise InputError(f"The checkpoint has a tensor that llama.cpp does not know: {source}.")
                _add_tensor(writer, name, tensors.get_tensor(source).astype(np.float32), config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _require_whole(folder: Path, shards: list[Path], config: dict[str, Any]) -> None:
    found = 0
    for shard in shards:
        try:
            with safe_open(shard, framework="numpy") as tensors:
                found += len(tensors.keys())
        except SafetensorError as error:
            raise InputError(f"{shard} is cut short or damaged ({error}). Delete it, and fetch it again.") from error
    outside_layers = 2 if config.get("tie_word_embeddings", False) else 3
    if found < (needed := config["num_hidden_layers"] * _TENSORS_A_LAYER + outside_layers):
        raise InputError(f"{folder} holds {found} of the model's {needed} tensors: a .safetensors file is missing.")


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a model checkpoint: it has no {path.name}.")
    return json.loads(path.read_bytes())


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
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
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(folder / "tokenizer.json")
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    texts = {index: text for text, index in tokenizer["model"]["vocab"].items()} | added
    indices = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts.get(index, f"[PAD{index}]") for index in indices])
    writer.add_token_types([gguf.TokenType.CONTROL if index in added else gguf.TokenType.NORMAL for index in indices])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensor(writer: gguf.GGUFWriter, name: str, weights: NDArray[np.float32], config: dict[str, Any]) -> None:
    if ".attn_q." in name:
        weights = _interleave_rotary_halves(weights, config["num_attention_heads"])
    elif ".attn_k." in name:
        weights = _interleave_rotary_halves(weights, config["num_key_value_heads"])
    if weights.ndim == 1:
        writer.add_tensor(name, weights)
    else:
        writer.add_tensor(name, gguf.quantize(weights, _Q8), raw_dtype=_Q8)


def _interleave_rotary_halves(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)
