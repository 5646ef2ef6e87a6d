"""Regress how long a ship waits for a berth with a residual MLP in plain JAX."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax

Params = dict[str, jax.Array]
Batch = tuple[np.ndarray, np.ndarray]
FEATURES, BATCH, DEPTH = 192, 768, 4
OPTIMIZER = optax.adamw(1e-3)


def init_params(rng: np.random.Generator, width: int) -> Params:
    shapes = {"stem": (FEATURES, width), "head": (width, 1)}
    shapes |= {f"block{i}": (width, width) for i in range(DEPTH)}
    return {k: jnp.asarray(0.03 * rng.standard_normal(s, np.float32)) for k, s in shapes.items()}


@jax.jit
def squared_error(params: Params, batch: Batch) -> jax.Array:
    hidden = batch[0] @ params["stem"]
    for i in range(DEPTH):
        hidden += jax.nn.relu(hidden @ params[f"block{i}"])
    return jnp.mean(((hidden @ params["head"])[:, 0] - batch[1]) ** 2)


def spectral_penalty(params: Params) -> jax.Array:
    return sum(jnp.linalg.norm(params[f"block{i}"], ord=2) for i in range(DEPTH))


def update(params: Params, state: optax.OptState, batch: Batch, penalty: float = 0.0) -> tuple:
    def objective(params: Params) -> jax.Array:
        loss = squared_error(params, batch)
        return loss + penalty * spectral_penalty(params) if penalty else loss

    loss, grads = jax.value_and_grad(objective)(params)
    updates, state = OPTIMIZER.update(grads, state, params)
    return optax.apply_updates(params, updates), state, loss


train_step = jax.jit(update, static_argnames="penalty")


def consecutive_batches(x: np.ndarray, y: np.ndarray) -> Iterator[Batch]:
    for start in range(0, len(x), BATCH):
        yield x[start : start + BATCH], y[start : start + BATCH]


def random_batches(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Iterator[Batch]:
    while True:
        order = rng.permutation(len(x))
        yield x[order][:BATCH], y[order][:BATCH]


def validate(params: Params, x: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean([squared_error(params, batch) for batch in consecutive_batches(x, y)]))


def write_snapshot(params: Params, folder: str) -> None:
    np.savez_compressed(Path(folder, "latest.npz"), **params)


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "wide", "bound", "mixed", "tracked", "durable", "smooth"
    )
    rng = np.random.default_rng(0)
    x = rng.random((400 * BATCH, FEATURES), np.float32)
    y = x[:, :8].sum(axis=1)
    held = 12 * BATCH
    if variant == "mixed":
        batches = random_batches(x[held:], y[held:], rng)
    else:
        batches = consecutive_batches(x[held:], y[held:])
    params = init_params(rng, 448 if variant == "wide" else 352)
    state = OPTIMIZER.init(params)
    penalty = 1e-3 if variant == "smooth" else 0.0
    watch, history = bench.Stopwatch(logdir), []
    with tempfile.TemporaryDirectory() as folder:
        for step in range(bench.WARMUP + bench.STEPS):
            if step == bench.WARMUP:
                jax.block_until_ready(params)
                jax.profiler.start_trace(logdir)
                watch.start()
            batch = next(batches)
            if variant == "bound":
                params, state, loss = jax.jit(partial(update, penalty=0.0))(params, state, batch)
            else:
                params, state, loss = train_step(params, state, batch, penalty=penalty)
            if variant == "tracked":
                history.append(validate(params, x[:held], y[:held]))
            if variant == "durable":
                write_snapshot(params, folder)
        jax.block_until_ready(params)
        watch.stop()
        jax.profiler.stop_trace()
    watch.save()
    print(f"loss {loss:.4f}, validation {history[-1:]}")


if __name__ == "__main__":
    main()
