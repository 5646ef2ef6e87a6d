"""Regress a battery's remaining capacity on its charge curve, in plain JAX."""

import itertools
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax

VARIANT, LOGDIR = bench.parse_args(
    "base", "wide", "decay", "snapshot", "rescale", "lipschitz", "noise"
)
WIDTH = 512 if VARIANT == "wide" else 384
BATCH, POINTS, CELLS = 1024, 256, 65536
Params = list[tuple[jax.Array, jax.Array]]
rng = np.random.default_rng(0)
optimizer = optax.scale_by_adam()


def init_params() -> Params:
    sizes = [POINTS, WIDTH, WIDTH, WIDTH, 1]
    return [
        (jnp.asarray(rng.normal(0, m**-0.5, (m, n)), jnp.float32), jnp.zeros(n))
        for m, n in itertools.pairwise(sizes)
    ]


def loss_fn(params: Params, x: jax.Array, y: jax.Array) -> jax.Array:
    for w, b in params[:-1]:
        x = jax.nn.relu(x @ w + b)
    w, b = params[-1]
    loss = optax.huber_loss((x @ w + b)[:, 0], y).mean()
    if VARIANT == "lipschitz":
        loss += 1e-4 * smoothness(params)
    return loss


def smoothness(params: Params) -> jax.Array:
    return jnp.linalg.norm(params[1][0], ord=2)


def update(params: Params, state: optax.OptState, x: jax.Array, y: jax.Array, lr: float) -> tuple:
    loss, grads = jax.value_and_grad(loss_fn)(params, x, y)
    updates, state = optimizer.update(grads, state)
    return jax.tree.map(lambda p, u: p - lr * u, params, updates), state, loss


def standardize(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return (x - reference.mean(0)) / reference.std(0)


def perturb(curves: np.ndarray) -> np.ndarray:
    return curves + rng.normal(0, 0.01, curves.shape).astype(np.float32)


def get_batch(curves: np.ndarray, capacity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = rng.integers(CELLS - BATCH)
    rows = slice(first, first + BATCH)
    if VARIANT == "rescale":
        return standardize(curves[rows], curves), capacity[rows]
    if VARIANT == "noise":
        return perturb(curves)[rows], capacity[rows]
    return curves[rows], capacity[rows]


def keep_latest(params: Params) -> None:
    np.savez_compressed(Path(LOGDIR, "latest.npz"), *jax.tree.leaves(params))


def main() -> None:
    curves = rng.random((CELLS, POINTS), np.float32)
    capacity = curves[:, :16].mean(1)
    if VARIANT != "rescale":
        curves = standardize(curves, curves)
    params = init_params()
    state = optimizer.init(params)
    train_step = jax.jit(update, static_argnames=["lr"] if VARIANT == "decay" else [])

    def train(steps: range) -> None:
        nonlocal params, state
        for step in steps:
            x, y = get_batch(curves, capacity)
            params, state, _ = train_step(params, state, x, y, lr=1e-3 * 0.999**step)
            if VARIANT == "snapshot":
                keep_latest(params)
        jax.block_until_ready(params)

    train(range(bench.WARMUP))
    watch = bench.Stopwatch(LOGDIR)
    with jax.profiler.trace(LOGDIR):
        watch.start()
        train(range(bench.WARMUP, bench.WARMUP + bench.STEPS))
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
