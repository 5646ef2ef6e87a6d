"""Classify enzymes from amino-acid sequences with a Flax NNX transformer."""

import difflib
import gc

import bench
import jax
import numpy as np
import optax
from flax import nnx

variant, logdir = bench.parse_args("base", "large", "padded", "plain", "tidy", "leakage", "watched")
BATCH, LENGTH, RESIDUES = 16, 64, 21
rng = np.random.default_rng(0)


class Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(4, width, decode=False, rngs=rngs)
        self.up = nnx.Linear(width, 4 * width, rngs=rngs)
        self.down = nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x + self.attention(self.norm(x))
        hidden = nnx.relu(self.up(x))
        if variant == "watched":
            jax.debug.callback(report_activations, hidden)
        return x + self.down(hidden)


class Classifier(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(RESIDUES, width, rngs=rngs)
        self.blocks = nnx.Sequential(Block(width, rngs), Block(width, rngs))
        self.head = nnx.Linear(width, 7, rngs=rngs)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        return self.head(self.blocks(self.embed(tokens)).mean(1, where=tokens[..., None] > 0))


def report_activations(hidden: jax.Array) -> None:
    values = np.asarray(hidden)
    print(np.quantile(values, np.linspace(0, 1, 11), axis=0).mean((1, 2)))


def train_step(
    model: Classifier, optimizer: nnx.Optimizer, tokens: jax.Array, labels: jax.Array
) -> jax.Array:
    def loss_fn(model: Classifier) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(model(tokens), labels).mean()

    loss, grads = nnx.value_and_grad(loss_fn)(model)
    optimizer.update(model, grads)
    return loss


def closest_homologue(tokens: np.ndarray, held_out: list[list[int]]) -> float:
    pairs = ((row, other) for row in tokens.tolist() for other in held_out)
    return max(difflib.SequenceMatcher(None, row, other).ratio() for row, other in pairs)


def main() -> None:
    model = Classifier(160 if variant == "large" else 128, nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)
    step_fn = train_step if variant == "plain" else nnx.jit(train_step)
    held_out = rng.integers(1, RESIDUES, (16, LENGTH)).tolist()

    def run(step: int) -> jax.Array:
        tokens = rng.integers(1, RESIDUES, (BATCH, LENGTH), np.int32)
        if variant == "padded":
            tokens = np.pad(tokens, ((0, 0), (0, 256 - LENGTH)))
        if variant == "leakage":
            print(step, closest_homologue(tokens, held_out))
        loss = step_fn(model, optimizer, tokens, tokens[:, 0] % 7)
        if variant == "tidy":
            gc.collect()
        return loss

    for step in range(bench.WARMUP):
        jax.block_until_ready(run(step))
    watch = bench.Stopwatch(logdir)
    jax.profiler.start_trace(logdir)
    watch.start()
    for step in range(bench.WARMUP, bench.WARMUP + bench.STEPS):
        result = run(step)
    jax.block_until_ready(result)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
