"""JAX as workloads for harness.cpp: a training step of a small network, and a `fori_loop`.

Usage: jax_steps.py HARNESS_LIBRARY
"""

import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from harness import Steps, serve

WIDTH = 128
BATCH = 32
LAYERS = 4
ITERATIONS = 100

Layers = list[tuple[jax.Array, jax.Array]]


def ones(*shape: int) -> jax.Array:
    return jax.device_put(np.ones(shape, np.float32))


def loss(layers: Layers, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    for weights, biases in layers:
        inputs = jnp.tanh(inputs @ weights + biases)
    return jnp.mean((inputs - targets) ** 2)


def descend(layers: Layers, inputs: jax.Array, targets: jax.Array) -> object:
    gradients = jax.grad(loss)(layers, inputs, targets)
    return jax.tree.map(lambda value, gradient: value - 0.01 * gradient, layers, gradients)


def smooth(field: jax.Array) -> jax.Array:
    return jax.lax.fori_loop(0, ITERATIONS, lambda _, old: (jnp.roll(old, 1) + jnp.roll(old, -1)) / 2, field)


def repeat(function: Callable[..., object], state: object, *constants: jax.Array, in_batch: int) -> Steps:
    """Each step gives the state for the next."""
    compiled = jax.jit(function)

    def step() -> None:
        nonlocal state
        state = compiled(state, *constants)

    return Steps(step, lambda: jax.block_until_ready(state), in_batch)


def training() -> Steps:
    layers = [(ones(WIDTH, WIDTH), ones(WIDTH)) for _ in range(LAYERS)]
    return repeat(descend, layers, ones(BATCH, WIDTH), ones(BATCH, WIDTH), in_batch=10)


def main(library: str) -> None:
    if jax.default_backend() == "cpu":
        sys.exit("JAX did not find the GPU")
    serve(library, {"jax_training": training, "jax_loop": lambda: repeat(smooth, ones(1 << 16), in_batch=3)})


if __name__ == "__main__":
    main(*sys.argv[1:])
