"""Route support tickets to queues with a small Flax transformer encoder."""

import difflib
import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from bench import STEPS, WARMUP, Stopwatch, parse_args
from flax.training.train_state import TrainState

VOCAB, LENGTH, WIDTH, QUEUES = 1500, 48, 128, 20
Batch = tuple[np.ndarray, np.ndarray]


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x + nn.MultiHeadDotProductAttention(num_heads=2)(nn.LayerNorm()(x))
        return x + nn.Dense(WIDTH)(nn.relu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))


class HashedBigrams(nn.Module):
    buckets: int

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        ids = (tokens * 8191 + jnp.roll(tokens, 1, axis=1)) % self.buckets
        return nn.Dense(WIDTH)(nn.Dense(8, use_bias=False)(jax.nn.one_hot(ids, self.buckets)))


class Router(nn.Module):
    buckets: int = 0

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = nn.Embed(VOCAB, WIDTH)(tokens) + nn.Embed(LENGTH, WIDTH)(jnp.arange(LENGTH))
        if self.buckets:
            x = x + HashedBigrams(self.buckets)(tokens)
        for _ in range(2):
            x = Block()(x)
        return nn.Dense(QUEUES)(x.mean(axis=1))


@jax.jit
def train_step(state: TrainState, batch: Batch) -> tuple[TrainState, jax.Array]:
    def loss_fn(params: dict) -> jax.Array:
        logits = state.apply_fn(params, batch[0])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()

    loss, grads = jax.value_and_grad(loss_fn)(state.params)
    return state.apply_gradients(grads=grads), loss


@jax.jit
def accuracy(state: TrainState, batch: Batch) -> jax.Array:
    return jnp.mean(state.apply_fn(state.params, batch[0]).argmax(axis=-1) == batch[1])


def score_holdout(state: TrainState, holdout: list[Batch]) -> float:
    return float(np.mean(jax.device_get([accuracy(state, batch) for batch in holdout])))


def weight_norm(params: dict) -> jax.Array:
    @jax.jit
    def total(tree: dict) -> jax.Array:
        return jnp.sqrt(sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(tree)))

    return total(params)


def fix_spelling(tokens: np.ndarray, words: list[str]) -> np.ndarray:
    tokens = tokens.copy()
    for row in tokens[:4]:
        typed = words[row[0]][:-1]
        row[0] = words.index(difflib.get_close_matches(typed, words, n=1)[0])
    return tokens


def make_batch(rng: np.random.Generator, size: int) -> Batch:
    return rng.integers(0, VOCAB, (size, LENGTH), np.int32), rng.integers(0, QUEUES, size, np.int32)


def main() -> None:
    variant, logdir = parse_args(
        "base", "large", "holdout", "resumable", "norms", "spelling", "bigrams"
    )
    rng = np.random.default_rng(2)
    batches = [make_batch(rng, 20 if variant == "large" else 12) for _ in range(WARMUP + STEPS)]
    holdout = [make_batch(rng, 12) for _ in range(12)]
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 8)) for _ in range(VOCAB)]
    model = Router(buckets=2**16 if variant == "bigrams" else 0)
    params = jax.jit(model.init)(jax.random.key(0), batches[0][0])
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(3e-4))
    workdir = tempfile.TemporaryDirectory()
    checkpointer = ocp.StandardCheckpointer()
    log = []

    def run(steps: range) -> None:
        nonlocal state
        for step in steps:
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                tokens, labels = batches[step]
                if variant == "spelling":
                    tokens = fix_spelling(tokens, words)
                state, loss = train_step(state, (tokens, labels))
                log.append(loss)
                if variant == "holdout":
                    log.append(score_holdout(state, holdout))
                if variant == "norms":
                    log.append(weight_norm(state.params))
                if variant == "resumable" and step % 3 == 0:
                    checkpointer.save(Path(workdir.name, str(step)), state)
                    checkpointer.wait_until_finished()
        jax.block_until_ready((state, log))

    run(range(WARMUP))
    watch = Stopwatch(logdir)
    with jax.profiler.trace(logdir):
        watch.start()
        run(range(WARMUP, WARMUP + STEPS))
        watch.stop()
    watch.save()
    checkpointer.close()
    workdir.cleanup()


if __name__ == "__main__":
    main()
