"""Hands a Python program's workloads to harness.cpp."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

Action = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
Open = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


@dataclass
class Steps:
    """A step, the wait that follows it, and how many are measured at a time."""

    step: Callable[[], object]
    wait: Callable[[], object]
    in_batch: int


class Workload(ctypes.Structure):
    """As in harness.hpp."""

    _fields_ = [
        ("rounds_in_step", ctypes.c_int),
        ("steps_in_batch", ctypes.c_int),
        ("waits_after_each_step", ctypes.c_bool),
        ("state", ctypes.c_void_p),
        ("round", Action),
        ("wait", Action),
    ]


def exit_on_error(error: "sys.UnraisableHookArgs") -> None:
    """ctypes would print an error in a callback and go on, to measure a step that was never made."""
    sys.__unraisablehook__(error)
    os._exit(1)


def serve(library: str, workloads: dict[str, Callable[[], Steps]]) -> None:
    """Answers the benchmark's requests until they end. Only the latest workload is kept."""
    sys.unraisablehook = exit_on_error
    latest: list[Workload] = []

    def open_workload(name: bytes) -> int:
        latest.clear()
        steps = workloads[name.decode()]()
        # The first step builds the kernels.
        steps.step()
        steps.wait()
        step, wait = Action(lambda _: steps.step()), Action(lambda _: steps.wait())
        latest.append(Workload(1, steps.in_batch, True, None, step, wait))
        return ctypes.addressof(latest[0])

    ctypes.CDLL(library).serve(Open(open_workload))
