"""Runs small JAX programs on its first device, and prints as JSON whether each gave NumPy's answer."""

import argparse
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any
Product = Callable[[Array, Array], Array]
RATE = 0.05
LOOP_LENGTH = 300


def sums(steps: int, _: Product) -> bool:
    """XLA's reductions count on sub-groups of 32, and do not say so."""
    total = jax.jit(jnp.sum)
    sizes = [100, 2048, 70000]
    return [float(total(np.ones(size, np.float32))) for size in sizes * steps] == sizes * steps


def training(steps: int, product: Product) -> bool:
    """Fits a network of two layers by gradient descent."""
    random = np.random.default_rng(0)
    x, y, first, second = (
        random.normal(0, 0.5, shape).astype(np.float32) for shape in [(64, 32), (64, 8), (32, 48), (48, 8)]
    )

    def loss(weights: list[Array], x: Array, y: Array) -> Array:
        return jnp.mean((product(jnp.tanh(product(x, weights[0])), weights[1]) - y) ** 2)

    def step(weights: list[Array], x: Array, y: Array) -> list[Array]:
        return [w - RATE * slope for w, slope in zip(weights, jax.grad(loss)(weights, x, y), strict=True)]

    compiled = jax.jit(step)
    weights, inputs, targets = jax.device_put(([first, second], x, y))
    for _ in range(steps):
        weights = jax.block_until_ready(compiled(weights, inputs, targets))
        hidden = np.tanh(x @ first)
        error = 2 * (hidden @ second - y) / y.size
        first = first - RATE * x.T @ (error @ second.T * (1 - hidden**2))
        second = second - RATE * hidden.T @ error
    return all(np.allclose(*pair, atol=1e-4) for pair in zip(weights, [first, second], strict=True))


def loop(steps: int, _: Product) -> bool:
    """Diffuses heat around a ring, inside one fori_loop."""

    def diffuse(library: Any, heat: Array) -> Array:  # noqa: ANN401 (NumPy or JAX)
        return 0.5 * heat + 0.25 * (library.roll(heat, 1) + library.roll(heat, -1))

    compiled = jax.jit(lambda heat: jax.lax.fori_loop(0, LOOP_LENGTH, lambda _, it: diffuse(jnp, it), heat))
    expected = np.linspace(0, 1, 4096, dtype=np.float32)
    heat = jax.device_put(expected)
    for _step in range(steps):
        heat = jax.block_until_ready(compiled(heat))
    for _round in range(steps * LOOP_LENGTH):
        expected = diffuse(np, expected)
    return bool(np.allclose(heat, expected, atol=1e-4))


def summed_product(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[None]).sum(1)


CHECKS = {check.__name__: check for check in [sums, training, loop]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--no-onednn", action="store_true", help="multiply matrices with XLA's own kernels")
    asked = parser.parse_args()
    product = summed_product if asked.no_onednn else jnp.matmul
    checks = {name: CHECKS[name](asked.steps, product) for name in asked.checks}
    print(json.dumps({"platform": jax.devices()[0].platform, "checks": checks}))


if __name__ == "__main__":
    main()
