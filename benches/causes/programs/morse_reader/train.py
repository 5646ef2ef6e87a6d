"""Label each frame of a Morse signal with its character, in Flax NNX."""

import difflib

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

VARIANT, LOGDIR = bench.parse_args(
    "base", "wide", "direct", "similarity", "tally", "clipping", "stacked"
)
WIDTH = 192 if VARIANT == "wide" else 128
BATCH, FRAMES, BINS, SYMBOLS = 16, 160, 64, 40


class Reader(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.stem = nnx.Linear(BINS, WIDTH, rngs=rngs)
        self.blocks = nnx.List([nnx.Linear(WIDTH, WIDTH, rngs=rngs) for _ in range(4)])
        self.head = nnx.Linear(WIDTH, SYMBOLS, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.stem(x)
        for block in self.blocks:
            x = jnp.roll(x, 1, axis=1) + nnx.relu(block(x))
        return self.head(x)


def limit(grad: jax.Array) -> jax.Array:
    bound = jnp.quantile(jnp.abs(grad), 0.99) if VARIANT == "clipping" else 1.0
    return jnp.clip(grad, -bound, bound)


def similarity(guesses: jax.Array, labels: np.ndarray) -> float:
    pairs = zip(
        guesses.ravel().reshape(4, -1).tolist(), labels.reshape(4, -1).tolist(), strict=False
    )
    return np.mean([difflib.SequenceMatcher(None, a, b, autojunk=False).ratio() for a, b in pairs])


def tally(table: np.ndarray, guesses: jax.Array, labels: np.ndarray) -> None:
    for row in range(BATCH):
        for frame in range(0, FRAMES, 10):
            table[labels[row, frame], int(guesses[row, frame])] += 1


def collate(clips: list[np.ndarray]) -> np.ndarray:
    if VARIANT == "stacked":
        return np.array([[list(frame) for frame in clip] for clip in clips], np.float32)
    return np.stack(clips)


def main() -> None:
    rng = np.random.default_rng(0)
    clips = list(rng.random((20 * BATCH, FRAMES, BINS), np.float32))
    labels = rng.integers(SYMBOLS, size=(20, BATCH, FRAMES), dtype=np.int32)
    graph, params = nnx.split(Reader(nnx.Rngs(0)))
    optimizer = optax.adam(1e-3)
    state = optimizer.init(params)
    table, history = np.zeros((SYMBOLS, SYMBOLS), int), []

    def loss_fn(params: nnx.State, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = nnx.merge(graph, params)(x)
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()
        return loss, logits.argmax(-1)

    def update(params: nnx.State, state: optax.OptState, x: jax.Array, y: jax.Array) -> tuple:
        grads, guesses = jax.grad(loss_fn, has_aux=True)(params, x, y)
        updates, state = optimizer.update(jax.tree.map(limit, grads), state)
        return optax.apply_updates(params, updates), state, guesses

    train_step = update if VARIANT == "direct" else jax.jit(update)

    def train(steps: range) -> None:
        nonlocal params, state
        for step in steps:
            x = collate(clips[step * BATCH : (step + 1) * BATCH])
            params, state, guesses = train_step(params, state, x, labels[step])
            if VARIANT == "similarity":
                history.append(similarity(guesses, labels[step]))
            if VARIANT == "tally":
                tally(table, guesses, labels[step])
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
