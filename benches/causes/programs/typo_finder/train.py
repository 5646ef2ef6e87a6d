"""Flag mistyped characters in short lines of text with a small Flax transformer."""

import difflib
import gc

import bench
import jax
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState

ALPHABET, LENGTH, MAX_LENGTH, BATCH, WIDTH = 40, 48, 192, 12, 128


class Tagger(nn.Module):
    depth: int

    @nn.compact
    def __call__(self, chars: jax.Array) -> jax.Array:
        x = nn.Embed(ALPHABET, WIDTH)(chars)
        x += self.param("position", nn.initializers.normal(), (MAX_LENGTH, WIDTH))[: x.shape[1]]
        mask = (chars > 0)[:, None, None, :]
        for _ in range(self.depth):
            x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(WIDTH)(nn.relu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))
        return nn.Dense(1)(x)[..., 0]


@jax.jit
def gradients(state: TrainState, chars: jax.Array, flags: jax.Array) -> tuple:
    def objective(params: dict) -> jax.Array:
        logits = state.apply_fn(params, chars)
        return optax.sigmoid_binary_cross_entropy(logits, flags).mean(where=chars > 0)

    return jax.value_and_grad(objective)(state.params)


def learn(state: TrainState, chars: jax.Array, flags: jax.Array) -> tuple:
    loss, grads = gradients(state, chars, flags)
    return state.apply_gradients(grads=grads), loss


train_step = jax.jit(learn)


def collate(lines: np.ndarray, length: int) -> np.ndarray:
    return np.pad(lines, ((0, 0), (0, length - lines.shape[1])))


def nearest_references(lines: np.ndarray, references: list[list[int]]) -> list[float]:
    return [
        max(difflib.SequenceMatcher(None, line, other).ratio() for other in references)
        for line in lines.tolist()
    ]


def release_memory() -> None:
    gc.collect()


def preview(model: Tagger, params: dict, chars: np.ndarray) -> list[int]:
    return np.flatnonzero(model.apply(params, chars[:1])[0] > 0).tolist()


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "deep", "fixed", "split", "tidy", "novelty", "preview"
    )
    rng = np.random.default_rng(0)
    corpus = rng.integers(1, ALPHABET, (bench.WARMUP + bench.STEPS, BATCH, LENGTH), np.int32)
    references = rng.integers(1, ALPHABET, (16, LENGTH)).tolist()
    model = Tagger(depth=3 if variant == "deep" else 2)
    params = jax.jit(model.init)(jax.random.key(0), corpus[0])
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optimizer)
    advance = learn if variant == "split" else train_step
    watch, notes = bench.Stopwatch(logdir), []
    for step, lines in enumerate(corpus):
        if step == bench.WARMUP:
            jax.block_until_ready(state)
            jax.profiler.start_trace(logdir)
            watch.start()
        chars = collate(lines, MAX_LENGTH if variant == "fixed" else LENGTH)
        state, loss = advance(state, chars, (chars % 7 == 1).astype(np.float32))
        if variant == "tidy":
            release_memory()
        if variant == "novelty":
            notes.append(nearest_references(lines, references))
        if variant == "preview":
            notes.append(preview(model, state.params, chars))
    jax.block_until_ready(state)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()
    print(f"loss {loss:.4f}", notes[-1:])


if __name__ == "__main__":
    main()
