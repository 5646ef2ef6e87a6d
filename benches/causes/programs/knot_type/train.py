"""Classify knots from their crossing codes with a small transformer, in plain JAX."""

import gc

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax

VARIANT, LOGDIR = bench.parse_args("base", "deep", "lookup", "monitor", "holdout", "tidy", "scores")
DEPTH = 3 if VARIANT == "deep" else 2
BATCH, LENGTH, WIDTH, VOCAB, CLASSES = 8, 64, 128, 16384, 12
rng = np.random.default_rng(0)
optimizer = optax.adam(1e-3)
quantiles: list[np.ndarray] = []


def matrix(rows: int, columns: int) -> jax.Array:
    return jnp.asarray(rng.normal(0, 0.02, (rows, columns)), jnp.float32)


def init_params() -> dict:
    shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    blocks = [
        {name: matrix(m * WIDTH, n * WIDTH) for name, (m, n) in shapes.items()}
        for _ in range(DEPTH)
    ]
    return {
        "codes": matrix(VOCAB, WIDTH),
        "places": matrix(LENGTH, WIDTH),
        "blocks": blocks,
        "head": matrix(WIDTH, CLASSES),
    }


def embed(table: jax.Array, codes: jax.Array) -> jax.Array:
    if VARIANT == "lookup":
        return jax.nn.one_hot(codes, VOCAB) @ table
    return table[codes]


def attend(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    if VARIANT == "scores":
        weights = jax.nn.softmax((q[:, :, None] * k[:, None]).sum(-1) * WIDTH**-0.5)
        return (weights[..., None] * v[:, None]).sum(2)
    return jax.nn.softmax(q @ k.mT * WIDTH**-0.5) @ v


def track(activations: np.ndarray) -> None:
    quantiles.append(np.percentile(np.asarray(activations), np.arange(1, 100), axis=-1))


def loss_fn(params: dict, codes: jax.Array, labels: jax.Array) -> jax.Array:
    x = embed(params["codes"], codes) + params["places"]
    for block in params["blocks"]:
        x += attend(*jnp.split(jax.nn.standardize(x) @ block["qkv"], 3, -1)) @ block["out"]
        hidden = jax.nn.standardize(x) @ block["up"]
        if VARIANT == "monitor":
            jax.debug.callback(track, hidden)
        x += jax.nn.relu(hidden) @ block["down"]
    logits = x.mean(1) @ params["head"]
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@jax.jit
def train_step(params: dict, state: optax.OptState, codes: jax.Array, labels: jax.Array) -> tuple:
    updates, state = optimizer.update(jax.grad(loss_fn)(params, codes, labels), state)
    return optax.apply_updates(params, updates), state


@jax.jit
def holdout_loss(params: dict, codes: jax.Array, labels: jax.Array) -> jax.Array:
    return loss_fn(params, codes, labels)


def measure(params: dict, codes: np.ndarray, labels: np.ndarray) -> float:
    return float(
        np.mean([holdout_loss(params, *batch) for batch in zip(codes, labels, strict=False)])
    )


def end_step() -> None:
    gc.collect()


def main() -> None:
    codes = rng.integers(VOCAB, size=(40, BATCH, LENGTH), dtype=np.int32)
    labels = codes[..., 0] % CLASSES
    params = init_params()
    state = optimizer.init(params)
    history = []

    def train(steps: range) -> None:
        nonlocal params, state
        for step in steps:
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                params, state = train_step(params, state, codes[step], labels[step])
                if VARIANT == "holdout":
                    history.append(measure(params, codes[-20:], labels[-20:]))
                if VARIANT == "tidy":
                    end_step()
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
