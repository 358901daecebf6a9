"""llama.cpp as workloads for harness.cpp: a decode and its wait, as llama-bench times them.

Usage: llama_steps.py HARNESS_LIBRARY Q4_0_MODEL F16_MODEL
"""

import sys

from cyllama.llama import llama_cpp as llama
from harness import Steps, serve

CONTEXT = 512
PROMPT = 128


class Chat:
    def __init__(self, path: str) -> None:
        settings = llama.LlamaContextParams()
        settings.n_ctx = CONTEXT
        # OpenMP's idle threads would spin, and all threads are counted.
        settings.n_threads = settings.n_threads_batch = 1
        self.model = llama.LlamaModel(path, llama.LlamaModelParams())
        self.context = llama.LlamaContext(self.model, settings)
        self.position = 0

    def token(self) -> None:
        """Kernels do not execute on the mock, so there is no token to choose: the position stands in."""
        if self.position == CONTEXT:
            self.context.kv_cache_clear()
            self.position = 0
        self.context.decode(llama.llama_batch_get_one([self.position], self.position))
        self.position += 1

    def prompt(self) -> None:
        self.context.kv_cache_clear()
        self.context.decode(llama.llama_batch_get_one(list(range(PROMPT)), 0))


def tokens(model: str) -> Steps:
    chat = Chat(model)
    return Steps(chat.token, chat.context.synchronize, in_batch=3)


def prompts(model: str) -> Steps:
    chat = Chat(model)
    return Steps(chat.prompt, chat.context.synchronize, in_batch=2)


def main(library: str, q4_0: str, f16: str) -> None:
    llama.ggml_backend_load_all()
    workloads = {
        "llama_token": lambda: tokens(q4_0),
        "llama_f16_token": lambda: tokens(f16),
        "llama_prompt": lambda: prompts(q4_0),
    }
    serve(library, workloads)


if __name__ == "__main__":
    main(*sys.argv[1:])
