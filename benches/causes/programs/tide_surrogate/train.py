"""Predict the next water levels at a gauge from its recent record, with a residual MLP."""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from bench import STEPS, WARMUP, Stopwatch, parse_args
from scipy import signal

WINDOW, HORIZON, WIDTH, DEPTH, BATCH = 256, 24, 256, 6, 384
Batch = tuple[np.ndarray, np.ndarray]
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-4))


def init_params(rng: np.random.Generator) -> dict:
    def dense(rows: int, cols: int) -> dict:
        weight = rng.standard_normal((rows, cols), np.float32) / rows**0.5
        return {"w": jnp.asarray(weight), "b": jnp.asarray(np.zeros(cols, np.float32))}

    blocks = [{"up": dense(WIDTH, WIDTH), "down": dense(WIDTH, WIDTH)} for _ in range(DEPTH)]
    return {"stem": dense(WINDOW, WIDTH), "blocks": blocks, "head": dense(WIDTH, HORIZON)}


def linear(layer: dict, x: jax.Array) -> jax.Array:
    return x @ layer["w"] + layer["b"]


def forecast(params: dict, x: jax.Array) -> jax.Array:
    x = linear(params["stem"], x)
    for block in params["blocks"]:
        x = x + linear(block["down"], jax.nn.relu(linear(block["up"], x)))
    return linear(params["head"], x)


def loss_fn(params: dict, batch: Batch) -> jax.Array:
    return optax.huber_loss(forecast(params, batch[0]), batch[1]).mean()


loss_and_grads = jax.jit(jax.value_and_grad(loss_fn))


def apply_gradients(params: dict, state: tuple, grads: dict) -> tuple[dict, tuple]:
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state


@jax.jit
def train_step(params: dict, state: tuple, batch: Batch) -> tuple[dict, tuple, jax.Array]:
    loss, grads = jax.value_and_grad(loss_fn)(params, batch)
    return *apply_gradients(params, state, grads), loss


def make_batch(rng: np.random.Generator, size: int) -> Batch:
    hours = np.arange(WINDOW + HORIZON) + rng.uniform(0, 700, (size, 1))
    level = np.sin(hours / 1.977) + 0.4 * np.sin(hours / 1.91) + rng.normal(0, 0.1, hours.shape)
    level = level.astype(np.float32)
    return level[:, :WINDOW].copy(), level[:, WINDOW:].copy()


def remove_swell(batch: Batch) -> Batch:
    rows = []
    for row in batch[0]:
        rows.append(signal.sosfiltfilt(signal.butter(4, 0.4, output="sos"), row))
    return np.asarray(rows, np.float32), batch[1]


def drop_outages(batch: Batch, offline: int) -> Batch:
    return batch[0][offline:], batch[1][offline:]


def write_snapshot(path: Path, params: dict) -> None:
    np.savez_compressed(path, *jax.device_get(jax.tree.leaves(params)))


def worst_gauge(params: dict, batch: Batch) -> float:
    errors = row_errors(params, batch)
    return max(float(errors[i]) for i in range(len(errors)))


@jax.jit
def row_errors(params: dict, batch: Batch) -> jax.Array:
    return jnp.abs(forecast(params, batch[0]) - batch[1]).mean(axis=1)


def main() -> None:
    variant, logdir = parse_args(
        "base", "large", "filtered", "outages", "split", "snapshots", "report"
    )
    rng = np.random.default_rng(0)
    size = 640 if variant == "large" else BATCH
    batches = [make_batch(rng, size) for _ in range(WARMUP + STEPS)]
    params = init_params(rng)
    state = optimizer.init(params)
    workdir = tempfile.TemporaryDirectory()
    history = []

    def run(steps: range) -> None:
        nonlocal params, state
        for step in steps:
            batch = batches[step]
            if variant == "filtered":
                batch = remove_swell(batch)
            if variant == "outages":
                batch = drop_outages(batch, step // 4)
            if variant == "split":
                loss, grads = loss_and_grads(params, batch)
                params, state = apply_gradients(params, state, grads)
            else:
                params, state, loss = train_step(params, state, batch)
            history.append(loss)
            if variant == "snapshots":
                write_snapshot(Path(workdir.name, "latest.npz"), params)
            if variant == "report":
                print(step, worst_gauge(params, batch))
        jax.block_until_ready(params)

    run(range(WARMUP))
    watch = Stopwatch(logdir)
    with jax.profiler.trace(logdir):
        watch.start()
        run(range(WARMUP, WARMUP + STEPS))
        watch.stop()
    watch.save()
    workdir.cleanup()
    print("final loss", float(history[-1]))


if __name__ == "__main__":
    main()
