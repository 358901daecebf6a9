"""Fits a linear model with dpnp, and checks it against NumPy: `zeal run -- python least_squares.py`."""

import sys

import dpnp
import numpy

SAMPLES, FEATURES, STEPS = 512, 16, 40


def main() -> int:
    random = numpy.random.default_rng(seed=1)
    inputs = random.standard_normal((SAMPLES, FEATURES), dtype=numpy.float32)
    outputs = inputs @ numpy.arange(FEATURES, dtype=numpy.float32)

    x, y = dpnp.asarray(inputs), dpnp.asarray(outputs)
    print("platform:", x.sycl_device.sycl_platform.name)
    print("device:  ", x.sycl_device.name)

    # Gradient descent on the normal equations, whose matrix is close to the identity.
    gram, moments = x.T @ x / SAMPLES, (x * y[:, None]).mean(axis=0)
    weights = dpnp.zeros_like(moments)
    for _ in range(STEPS):
        weights += moments - (gram * weights).sum(axis=1)

    error = numpy.abs(dpnp.asnumpy(weights) - numpy.linalg.lstsq(inputs, outputs, rcond=None)[0]).max()
    right = error < 1e-3
    print(f"error {error:.1e} against NumPy: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
