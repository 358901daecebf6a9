"""The build backend that pip calls: it builds zeal with cargo, and packs the installed tree as a wheel.

By default the wheel is for this machine's C library. With the setting `glibc=2.28` it is linked, by zig,
against that older one. Either way its tag is read from the binaries. With `built=FOLDER` nothing is compiled,
and the binaries in that folder are packed.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

NAME = "zeal_sycl"
PYTHON_FILES = ["__init__.py", "py.typed"]
WHEEL = "Wheel-Version: 1.0\nGenerator: zeal_build\nRoot-Is-Purelib: false\nTag: {tag}\n"


def get_requires_for_build_wheel(config_settings: dict[str, str] | None = None) -> list[str]:
    return ["cargo-zigbuild>=0.20,<1", "ziglang==0.15.*"] if "glibc" in (config_settings or {}) else []


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    workspace = _workspace()
    settings = config_settings or {}
    if "built" in settings:
        built = Path(settings["built"])
    else:
        built = _compile(Path(workspace["target_directory"]), settings.get("glibc"))
    stem = _stem(workspace)
    files = {f"{stem}.data/{name}": contents for name, contents in _installed_files(built).items()}
    files |= {f"zeal/{name}": Path("packaging/zeal", name).read_bytes() for name in PYTHON_FILES}
    tag = f"py3-none-manylinux_2_{max(map(_glibc_needed, files.values()))}_x86_64"

    info = f"{stem}.dist-info"
    files[f"{info}/METADATA"] = _metadata(workspace)
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    record = [f"{name},sha256={_digest(contents)},{len(contents)}\n" for name, contents in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    wheel_name = f"{stem}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, wheel_name), "w") as wheel:
        for name, contents in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if _is_binary(contents) else 0o100644) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    return wheel_name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    workspace = _workspace()
    stem, metadata = _stem(workspace), _metadata(workspace)
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
        for name in subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")[:-1]:
            archive.add(name, f"{stem}/{name}")
        entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return f"{stem}.tar.gz"


def _workspace() -> Any:  # noqa: ANN401 (cargo's JSON)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SystemExit("zeal is for Linux on x86-64.")
    if not shutil.which("cargo"):
        raise SystemExit("Building zeal takes Rust, and cargo is not on PATH. Install it with rustup.")
    return json.loads(subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"]))


def _package(workspace: dict[str, Any]) -> dict[str, str]:
    return next(package for package in workspace["packages"] if package["name"] == "zeal-adapter")


def _stem(workspace: dict[str, Any]) -> str:
    return f"{NAME}-{_package(workspace)['version']}"


def _metadata(workspace: dict[str, Any]) -> bytes:
    package = _package(workspace)
    fields = {
        "Metadata-Version": "2.1",
        "Name": NAME.replace("_", "-"),
        "Version": package["version"],
        "Summary": package["description"],
        "License": package["license"],
        "Description-Content-Type": "text/markdown",
    }
    head = "".join(f"{name}: {value}\n" for name, value in fields.items())
    return f"{head}\n".encode() + Path("README.md").read_bytes()


def _compile(target: Path, glibc: str | None) -> Path:
    """Gives the folder of the binaries."""
    options = ["--release", "--locked", "--workspace", "--exclude=test-support", "--exclude=mock-xe"]
    if glibc is None:
        subprocess.run(["cargo", "build", *options], check=True)
        return target / "release"
    triple = "x86_64-unknown-linux-gnu"
    subprocess.run(["cargo-zigbuild", "zigbuild", *options, f"--target={triple}.{glibc}"], check=True)
    return target / triple / "release"


def _installed_files(built: Path) -> dict[str, bytes]:
    """What `make install` would install, by its name in the wheel's data folder."""
    with tempfile.TemporaryDirectory() as prefix:
        command = ["bash", "scripts/install", "install", prefix, str(built)]
        subprocess.run(command, check=True, env={**os.environ, "DESTDIR": ""}, stdout=subprocess.DEVNULL)
        files = [path.relative_to(prefix) for path in sorted(Path(prefix).rglob("*")) if path.is_file()]
        return {
            f"scripts/{file.name}" if file.parts[0] == "bin" else f"data/{file}": (prefix / file).read_bytes()
            for file in files
        }


def _is_binary(contents: bytes) -> bool:
    return contents.startswith(b"\x7fELF")


def _glibc_needed(contents: bytes) -> int:
    """The minor number of the newest symbol version that a file asks for."""
    return max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", contents)), default=0)


def _digest(contents: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
