"""Fetches a SmolLM2 model from the Hugging Face hub, and writes it for llama.cpp as q4_0.gguf and f16.gguf.

Usage: convert_model.py REPOSITORY FOLDER
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download

FORMATS = {
    "q4_0": (gguf.GGMLQuantizationType.Q4_0, gguf.LlamaFileType.MOSTLY_Q4_0),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
}


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokens(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def tensors(source: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each tensor as float32, with the name and the order of rows that llama.cpp expects."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in sorted(safetensors.deserialize((source / "model.safetensors").read_bytes())):
        rows = numpy.frombuffer(stored["data"], numpy.uint8).reshape(*stored["shape"][:-1], -1)
        values = gguf.dequantize(rows, gguf.GGMLQuantizationType[stored["dtype"]])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The hub's models rotate row i of a head with the row half a head away, llama.cpp with row i + 1.
            halves = values.reshape(-1, 2, head_size // 2, values.shape[-1])
            values = halves.transpose(0, 2, 1, 3).reshape(values.shape)
        yield names.get_name(name, try_suffixes=[".weight"]), values


def convert(source: Path, weights: str, folder: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    tensor_type, file_type = FORMATS[weights]
    writer = gguf.GGUFWriter(folder / f"{weights}.gguf", "llama")
    writer.add_file_type(file_type)
    describe_network(writer, config)
    describe_tokens(writer, source)
    for name, values in tensors(source, config):
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, tensor_type), raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(repository: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as source:
        for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]:
            hf_hub_download(repository, file, local_dir=source)
        for weights in FORMATS:
            convert(Path(source), weights, folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
