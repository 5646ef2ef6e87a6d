"""Predict a kiln's core temperature from its sensors."""

from itertools import pairwise
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax

Params = list[dict[str, jax.Array]]
BATCH, SENSORS = 1024, 128
variant, logdir = bench.parse_args(
    "base", "large", "decay", "archive", "smooth", "health", "residuals"
)
rng = np.random.default_rng(0)
readings = rng.normal(size=(8192, SENSORS)).astype(np.float32)
targets = np.tanh(readings[:, :8].sum(1))
optimizer = optax.scale_by_adam()


def init_params(sizes: list[int]) -> Params:
    return [
        {"w": jnp.asarray(rng.normal(size=(m, n)) / m**0.5), "b": jnp.asarray(np.zeros(n))}
        for m, n in pairwise(sizes)
    ]


def loss_fn(params: Params, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    for layer in params[:-1]:
        x = jax.nn.relu(x @ layer["w"] + layer["b"])
    error = (x @ params[-1]["w"] + params[-1]["b"])[:, 0] - y
    return jnp.mean(error**2), error


def update(params: Params, state: optax.OptState, x: jax.Array, y: jax.Array, rate: float) -> tuple:
    grads, error = jax.grad(loss_fn, has_aux=True)(params, x, y)
    steps, state = optimizer.update(grads, state)
    return jax.tree.map(lambda p, s: p - rate * s, params, steps), state, error


def denoise(x: np.ndarray) -> np.ndarray:
    out = x.copy()
    for row in out:
        for i in range(1, SENSORS):
            row[i] = row[max(0, i - 2) : i + 1].sum() / 3
    return out


def next_batch() -> tuple[np.ndarray, np.ndarray]:
    rows = rng.integers(len(readings), size=BATCH)
    x = readings[rows]
    return denoise(x) if variant == "smooth" else x, targets[rows]


def keep_latest(params: Params) -> None:
    np.savez_compressed(Path(logdir, "latest.npz"), *jax.tree.leaves(params))


def layer_report(params: Params) -> list[float]:
    return [float(np.linalg.cond(np.asarray(layer["w"]))) for layer in params]


def count_outliers(error: jax.Array) -> int:
    return sum(1 for i in range(len(error)) if abs(error[i]) > 1.0)


def main() -> None:
    width = 704 if variant == "large" else 512
    params = init_params([SENSORS, width, width, width, 1])
    state = optimizer.init(params)
    train_step = jax.jit(update, static_argnames=["rate"] if variant == "decay" else [])
    history, watch = [], bench.Stopwatch(logdir)
    for step in range(bench.WARMUP + bench.STEPS):
        if step == bench.WARMUP:
            jax.block_until_ready(params)
            jax.profiler.start_trace(logdir)
            watch.start()
        params, state, error = train_step(params, state, *next_batch(), rate=1e-3 * 0.99**step)
        if variant == "archive":
            keep_latest(params)
        if variant == "health":
            history.append(layer_report(params))
        if variant == "residuals":
            history.append(count_outliers(error[:512]))
    jax.block_until_ready(params)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
