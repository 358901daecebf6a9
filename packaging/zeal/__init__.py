"""Runs this Python process's SYCL work on zeal, as `zeal run` does for a whole program.

import zeal
zeal.enable()
import dpnp
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Literal

__all__ = ["AlreadyStartedError", "Error", "enable"]

_DISTRIBUTION = "zeal-sycl"
# Names the process that says so if nothing runs on zeal. One serves a program and all of its children.
_WATCHER = "ZEAL_WATCHER"

# The flags of the call that is in force, if there was one, and the values that it replaced.
_flags: list[str] | None = None
_replaced: dict[str, str | None] = {}


class Error(RuntimeError):
    """zeal cannot be enabled. The message says why, and what to do."""


class AlreadyStartedError(Error):
    """SYCL chose its adapters before `enable` was called."""


def enable(
    *,
    device: Literal["auto", "gpu", "cpu"] = "auto",
    profile: str | None = None,
    shuffle: int | None = None,
    validate: bool = False,
    leaks: bool = False,
    log_api: bool = False,
    stats: bool = False,
    trace: str | os.PathLike[str] | None = None,
) -> None:
    """Has SYCL use zeal in this process and its children. Call it before importing dpnp or dpctl.

    Each option is the flag of that name in `zeal run --help`. A second call with the same options does
    nothing, so a notebook's cell can be run again. One with other options replaces the first, if SYCL has
    not started yet. If the process ends and nothing ran on zeal, a note on standard error says why.

    Raises:
        AlreadyStartedError: SYCL has started, and it is too late.
        Error: An option is wrong, or something is missing. Nothing has then changed.
    """
    global _flags, _replaced
    file = None if trace is None else os.fspath(trace)
    values = {"device": device, "profile": profile, "shuffle": shuffle, "trace": file}
    switches = {"validate": validate, "leaks": leaks, "log-api": log_api, "stats": stats}
    flags = [f"--{name}={value}" for name, value in values.items() if value is not None]
    flags += [f"--{name}" for name, on in switches.items() if on]
    if flags == _flags:
        return
    if _loaded("libur_adapter_"):
        raise AlreadyStartedError(
            "SYCL has already started in this process, and reads its settings only once. Restart Python "
            "(in a notebook, the kernel), and call zeal.enable() before importing dpnp or dpctl."
        )

    original = {name: value for name, value in {**os.environ, **_replaced}.items() if value is not None}
    changes = _ask_command(flags, original)
    # LD_PRELOAD does nothing to a process that is running. The command adds at most one library, at its end.
    if preload := changes.get("LD_PRELOAD"):
        ctypes.CDLL(preload.rsplit(":", 1)[-1], ctypes.RTLD_GLOBAL)
    for name, value in {**_replaced, **changes}.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # Nor does LD_LIBRARY_PATH. A library that links the Level Zero loader, or its layer, takes a loaded one.
    if folder := changes.get("ZEL_LIBRARY_PATH"):
        for name in ["libze_loader.so.1", "libze_tracing_layer.so.1"]:
            if os.path.exists(library := os.path.join(folder, name)):
                ctypes.CDLL(library)
    _flags, _replaced = flags, {name: original.get(name) for name in changes if name != _WATCHER}


def _ask_command(flags: list[str], environment: dict[str, str]) -> dict[str, str | None]:
    """The variables that `zeal run` would set, or with None remove, for this interpreter."""
    cxx = _loaded("libstdc++.so")
    options = [*flags, *([f"--loaded-cxx={cxx}"] if cxx else [])]
    with os.fdopen(os.dup(2), "wb") as stderr:
        if _WATCHER not in environment:
            options.append(f"--watch={stderr.fileno()}")
        command = [_command(), "env", "--null", *options, "--", sys.executable]
        result = subprocess.run(
            command, env=environment, capture_output=True, check=False, pass_fds=[stderr.fileno()]
        )
    notes = os.fsdecode(result.stderr)
    if result.returncode != 0:
        raise Error(notes.strip())
    sys.stderr.write(notes)
    entries = (os.fsdecode(entry).partition("=") for entry in result.stdout.split(b"\0")[:-1])
    return {name: value if is_set else None for name, is_set, value in entries}


def _command() -> str:
    """The command that was installed with this package, which need not be on PATH."""
    for file in metadata.files(_DISTRIBUTION) or []:
        if file.parts[-2:] == ("bin", "zeal") and os.path.exists(path := str(file.locate())):
            return path
    raise Error(f"The zeal command is missing. Install {_DISTRIBUTION} again, without pip's --target.")


def _loaded(prefix: str) -> str | None:
    """The path of a library in this process whose file name begins with `prefix`."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    paths = (line[line.index("/") :] for line in lines if "/" in line)
    return next((path for path in paths if os.path.basename(path).startswith(prefix)), None)
