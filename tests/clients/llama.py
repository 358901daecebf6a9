"""Continues a text with llama.cpp, always taking the likeliest token, and prints the tokens as JSON."""

import argparse
import json

from cyllama.llama import llama_cpp as llama

# Back ends round differently, so the likeliest token has to be far ahead of the next.
PROMPT = "1, 2, 3, 4,"
FLASH_ATTENTION = {"auto": -1, "off": 0, "on": 1}


def generate(path: str, count: int, on_device: bool, flash_attention: int, batch: int) -> list[str]:
    model_settings = llama.LlamaModelParams()
    model_settings.n_gpu_layers = -1 if on_device else 0
    model = llama.LlamaModel(path, model_settings)
    settings = llama.LlamaContextParams()
    settings.n_ctx = 512
    settings.n_threads = settings.n_threads_batch = 1
    settings.flash_attn_type = flash_attention
    settings.op_offload = settings.offload_kqv = on_device
    context = llama.LlamaContext(model, settings)
    sampler = llama.LlamaSampler(llama.LlamaSamplerChainParams())
    sampler.add_greedy()

    vocabulary = model.get_vocab()
    tokens = vocabulary.tokenize(PROMPT, add_special=False, parse_special=False)
    decoded = 0
    for _ in range(count):
        for start in range(decoded, len(tokens), batch):
            context.decode(llama.llama_batch_get_one(tokens[start : start + batch], start))
        decoded = len(tokens)
        tokens.append(sampler.sample(context, -1))
    return [vocabulary.token_to_piece(token, special=True) for token in tokens[-count:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--back-end", choices=["sycl", "cpu"], default="sycl")
    parser.add_argument("--tokens", type=int, default=9)
    parser.add_argument("--flash-attention", choices=FLASH_ATTENTION, default="auto")
    parser.add_argument("--batch", type=int, default=512, help="how many tokens of the prompt go in at once")
    asked = parser.parse_args()
    llama.ggml_backend_load_all()
    on_device = asked.back_end == "sycl"
    flash_attention = FLASH_ATTENTION[asked.flash_attention]
    print(json.dumps(generate(asked.model, asked.tokens, on_device, flash_attention, asked.batch)))


if __name__ == "__main__":
    main()
