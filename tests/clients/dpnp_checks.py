"""Compares dpnp with NumPy, and prints for each check whether they agree and dpnp's best time in seconds."""

import argparse
import json
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import dpctl
import dpnp
import numpy

RANDOM = numpy.random.default_rng(1)
GENERAL = RANDOM.random((64, 64))
DEFINITE = GENERAL @ GENERAL.T + 64 * numpy.eye(64)
LARGE = RANDOM.random((512, 512))
SAMPLES = 1_000_000


def moments(xp: ModuleType, samples: dpnp.ndarray) -> dpnp.ndarray:
    """The mean and the deviation, rounded so that two good generators give the same."""
    return xp.round(xp.stack([samples.mean(), samples.std()]), 1)


# Each takes the module to use, and gives a result that does not depend on a choice of signs.
CHECKS: dict[str, Callable[[ModuleType], Any]] = {
    "fft": lambda xp: xp.fft.fft(xp.asarray(LARGE)),
    "rfft": lambda xp: xp.fft.rfft(xp.asarray(LARGE)),
    "fft2": lambda xp: xp.fft.fft2(xp.asarray(LARGE)),
    "matmul": lambda xp: xp.asarray(LARGE) @ xp.asarray(LARGE).T,
    "matvec": lambda xp: xp.asarray(LARGE) @ xp.asarray(LARGE[0]),
    "cholesky": lambda xp: xp.linalg.cholesky(xp.asarray(DEFINITE)),
    "solve": lambda xp: xp.linalg.solve(xp.asarray(DEFINITE), xp.asarray(GENERAL)),
    "inv": lambda xp: xp.linalg.inv(xp.asarray(DEFINITE)),
    "qr": lambda xp: xp.abs(xp.linalg.qr(xp.asarray(GENERAL), mode="r")),
    "svd": lambda xp: xp.linalg.svd(xp.asarray(GENERAL), compute_uv=False),
    "eigvalsh": lambda xp: xp.linalg.eigvalsh(xp.asarray(DEFINITE)),
    "uniform": lambda xp: moments(xp, xp.random.RandomState(1).uniform(size=SAMPLES)),
    "normal": lambda xp: moments(xp, xp.random.RandomState(1).normal(3, 2, size=SAMPLES)),
}


def run(check: Callable[[ModuleType], Any], repeats: int) -> dict[str, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = dpnp.asnumpy(check(dpnp))
        times.append(time.perf_counter() - start)
    return {"right": bool(numpy.allclose(result, check(numpy))), "seconds": min(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(CHECKS))
    parser.add_argument("--repeats", type=int, default=1)
    asked = parser.parse_args()
    device = dpctl.select_default_device()
    results = {name: run(CHECKS[name], asked.repeats) for name in asked.checks}
    print(json.dumps({"device": device.name, "is_gpu": device.is_gpu, "checks": results}))


if __name__ == "__main__":
    main()
