"""llama.cpp's token as a workload for harness.cpp: a decode and its wait, as llama-bench times it.

Usage: llama_token.py HARNESS_LIBRARY MODEL
"""

import ctypes
import os
import sys

from cyllama.llama import llama_cpp as llama

CONTEXT = 512
WAITS_WITHIN_ROUNDS = 2

Action = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
Prepare = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


class Workload(ctypes.Structure):
    """As in harness.hpp."""

    _fields_ = [
        ("rounds_in_step", ctypes.c_int),
        ("steps_in_batch", ctypes.c_int),
        ("waits", ctypes.c_int),
        ("state", ctypes.c_void_p),
        ("round", Action),
        ("wait", Action),
    ]


class Chat:
    def __init__(self, path: str) -> None:
        settings = llama.LlamaContextParams()
        settings.n_ctx = CONTEXT
        # OpenMP's idle threads would spin, and all threads are counted.
        settings.n_threads = settings.n_threads_batch = 1
        self.model = llama.LlamaModel(path, llama.LlamaModelParams())
        self.context = llama.LlamaContext(self.model, settings)
        self.position = 0

    def decode(self) -> None:
        """Kernels do not execute on the mock, so there is no token to choose: the position stands in."""
        if self.position == CONTEXT:
            self.context.kv_cache_clear()
            self.position = 0
        self.context.decode(llama.llama_batch_get_one([self.position], self.position))
        self.position += 1


def exit_on_error(error: "sys.UnraisableHookArgs") -> None:
    """ctypes would print an error in a callback and go on, to measure a token that was never made."""
    sys.__unraisablehook__(error)
    os._exit(1)


def main(harness: str, model: str) -> None:
    sys.unraisablehook = exit_on_error
    llama.ggml_backend_load_all()
    chat = Chat(model)
    # The first token builds the kernels.
    chat.decode()
    chat.context.synchronize()
    decode, wait = Action(lambda _: chat.decode()), Action(lambda _: chat.context.synchronize())
    workload = Workload(1, 3, WAITS_WITHIN_ROUNDS, None, decode, wait)
    ctypes.CDLL(harness).serve(Prepare(lambda _: ctypes.addressof(workload)))


if __name__ == "__main__":
    main(*sys.argv[1:])
