#!/usr/bin/env python3
"""Prints the order of tables and slots in the dispatch table of a Unified Runtime release.

With its intercept layer on, the UR loader dispatches every call through the table that word 0 of a
handle points to. So each function is called with made-up handles, whose table notes which slot ran.
No adapter function is reached, and no driver is needed.
"""

import argparse
import ctypes
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

# More than any release has, and more than any function takes.
SLOTS = 1024
ARGUMENTS = 24
# These take no handle, or are answered by the loader itself.
UNDISPATCHED = re.compile(r"urAdapterGet$|urDeviceGetSelected|urLoader|urPrint")
GETTER = re.compile(r"urGet\w+ProcAddrTable")
API_VERSION = 12

Function = ctypes.CFUNCTYPE(ctypes.c_uint32, *[ctypes.c_void_p] * ARGUMENTS)
Marker = ctypes.CFUNCTYPE(ctypes.c_uint32)


class Probe:
    """A dispatch table whose every function returns its own slot."""

    def __init__(self) -> None:
        self.markers = [Marker(self.constant(slot)) for slot in range(SLOTS)]
        addresses = (ctypes.cast(marker, ctypes.c_void_p) for marker in self.markers)
        self.table = (ctypes.c_void_p * SLOTS)(*addresses)
        # Slot 0 makes the table a handle too, so that an argument also serves as an array of handles.
        self.table[0] = ctypes.addressof(self.table)

    @staticmethod
    def constant(value: int) -> Callable[[], int]:
        return lambda: value

    def slot_of(self, address: int) -> int:
        handles = [ctypes.c_void_p(ctypes.addressof(self.table)) for _ in range(ARGUMENTS)]
        return int(Function(address)(*map(ctypes.addressof, handles)))


def exports(library: Path) -> list[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return re.findall(r" T (ur[A-Z]\w+)", listing)


def measure(folder: Path) -> list[tuple[str, list[str]]]:
    """Gives each getter with the functions of its table, in order."""
    os.environ["UR_ENABLE_LOADER_INTERCEPT"] = "1"
    os.environ["UR_ADAPTERS_FORCE_LOAD"] = str(folder / "libur_adapter_opencl.so.0")
    library = folder / "libur_loader.so.0"
    loader, probe = ctypes.CDLL(str(library)), Probe()
    if loader.urLoaderInit(0, None) != 0:
        raise SystemExit(f"{library} did not start")

    names, starts = {0: "urAdapterGet"}, {}
    for name in exports(library):
        if GETTER.match(name):
            table = (ctypes.c_void_p * SLOTS)()
            loader[name](API_VERSION, table)
            # The last function is asked, because the very first takes no handle.
            last, function = max((index, address) for index, address in enumerate(table) if address)
            starts[probe.slot_of(function) - last] = name
        elif not UNDISPATCHED.match(name):
            names[probe.slot_of(ctypes.cast(loader[name], ctypes.c_void_p).value or 0)] = name

    bounds = [*sorted(starts), max(names) + 1]
    return [
        (starts[start], [names.get(slot, "unused") for slot in range(start, end)])
        for start, end in zip(bounds, bounds[1:], strict=False)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds the release's libur_loader.so.0")
    folder = parser.parse_args().folder.resolve()
    if not (folder / "libur_loader.so.0").exists():
        parser.error(f"{folder} has no libur_loader.so.0")
    for getter, functions in measure(folder):
        print(getter, " {", *(f"\n    {name}" for name in functions), "\n}", sep="")


if __name__ == "__main__":
    main()
