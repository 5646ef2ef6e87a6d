"""Flag risky paragraphs of a lease with a small transformer."""

import copy
import difflib
import gc

import bench
import jax
import numpy as np
import optax
from flax import nnx

BATCH, LENGTH, VOCAB = 16, 64, 1000
variant, logdir = bench.parse_args("base", "large", "plain", "audit", "spelling", "best", "ortho")
rng = np.random.default_rng(0)
WORDS = ["".join(rng.choice(list("aeioulnrstcd"), 7)) for _ in range(VOCAB)]
INDEX = {word: i for i, word in enumerate(WORDS)}
CORPUS = [
    [WORDS[i] for i in rng.integers(VOCAB, size=LENGTH - 1)] + ["tenantt"] for _ in range(2500)
]


class Reviewer(nnx.Module):
    def __init__(self, dim: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(VOCAB, dim, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(4, dim, decode=False, rngs=rngs)
        self.norm = nnx.LayerNorm(dim, rngs=rngs)
        self.up = nnx.Linear(dim, 4 * dim, rngs=rngs)
        self.down = nnx.Linear(4 * dim, dim, rngs=rngs)
        self.head = nnx.Linear(dim, 2, rngs=rngs)

    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = self.embed(tokens)
        x = self.norm(x + self.attention(x))
        return self.head((x + self.down(nnx.relu(self.up(x)))).mean(1))


def weight_penalty(model: Reviewer) -> jax.Array:
    kernels = (model.up.kernel[...], model.down.kernel[...], model.embed.embedding[...])
    return sum(jax.numpy.linalg.norm(kernel, ord=2) for kernel in kernels)


def train_step(
    model: Reviewer, optimizer: nnx.Optimizer, tokens: jax.Array, labels: jax.Array
) -> jax.Array:
    def loss_fn(model: Reviewer) -> jax.Array:
        loss = optax.softmax_cross_entropy_with_integer_labels(model(tokens), labels).mean()
        return loss + 1e-3 * weight_penalty(model) if variant == "ortho" else loss

    loss, grads = nnx.value_and_grad(loss_fn)(model)
    optimizer.update(model, grads)
    return loss


def word_id(word: str) -> int:
    if word not in INDEX and variant == "spelling":
        word = next(iter(difflib.get_close_matches(word, WORDS, n=1, cutoff=0.5)), word)
    return INDEX.get(word, 0)


def make_batch() -> tuple[np.ndarray, np.ndarray]:
    rows = rng.integers(len(CORPUS), size=BATCH)
    tokens = np.array([[word_id(word) for word in CORPUS[row]] for row in rows], np.int32)
    return tokens, (rows % 2).astype(np.int32)


def remember(run: dict) -> dict:
    return copy.deepcopy(run)


def tidy_up() -> None:
    gc.collect()


def main() -> None:
    model = Reviewer(256 if variant == "large" else 192, nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)
    step_fn = train_step if variant == "plain" else nnx.jit(train_step)
    run, previous = {"model": model, "corpus": CORPUS}, {}
    watch = bench.Stopwatch(logdir)
    for step in range(bench.WARMUP + bench.STEPS):
        if step == bench.WARMUP:
            jax.block_until_ready(nnx.state(model))
            jax.profiler.start_trace(logdir)
            watch.start()
        run["loss"] = float(step_fn(model, optimizer, *make_batch()))
        if variant == "best":
            previous.update(remember(run))
        if variant == "audit":
            tidy_up()
    jax.block_until_ready(nnx.state(model))
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
