"""Tag protein residues with a Flax NNX attention model."""

import difflib

import jax
import jax.numpy as jnp
import numpy as np
import optax
from bench import STEPS, WARMUP, Stopwatch, parse_args
from flax import nnx

variant, logdir = parse_args("base", "long", "dedupe", "dropped", "nojit", "pairs", "tally")
BATCH, LENGTH = (4, 128) if variant == "long" else (8, 64)
WIDTH, TAGS = 320, 8
rng = np.random.default_rng(0)
proteins = rng.integers(20, size=(2000, LENGTH), dtype=np.int32)


class ContactBias(nnx.Module):
    def __init__(self, rngs):
        self.score = nnx.Linear(WIDTH, 1, rngs=rngs)

    def __call__(self, x):
        return self.score(jnp.tanh(x[:, :, None] + x[:, None]))[:, None, :, :, 0]


class Tagger(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Embed(20, WIDTH, rngs=rngs)
        self.qkv = nnx.Linear(WIDTH, 3 * WIDTH, rngs=rngs)
        self.up = nnx.Linear(WIDTH, 4 * WIDTH, rngs=rngs)
        self.down = nnx.Linear(4 * WIDTH, WIDTH, rngs=rngs)
        self.head = nnx.Linear(WIDTH, TAGS, rngs=rngs)
        self.contacts = ContactBias(rngs) if variant == "pairs" else None

    def __call__(self, residues):
        x = self.embed(residues)
        q, k, v = jnp.split(self.qkv(x).reshape(*residues.shape, 4, -1), 3, -1)
        bias = self.contacts(x) if self.contacts else None
        x += nnx.dot_product_attention(q, k, v, bias).reshape(x.shape)
        return self.head(x + self.down(nnx.relu(self.up(x))))


def drop_homologs(rows):
    panel = [row.tolist() for row in proteins[:20]]
    for i, row in enumerate(rows.tolist()):
        if max(difflib.SequenceMatcher(None, row, p).ratio() for p in panel) > 0.9:
            rows[i] = proteins[-1]
    return rows


def confusion(logits, tags):
    counts = np.zeros((TAGS, TAGS), int)
    guesses = logits.argmax(-1)
    for i in range(len(tags)):
        for j in range(0, LENGTH, 2):
            counts[tags[i, j], int(guesses[i, j])] += 1
    return counts


class Trainer:
    def __init__(self):
        self.graph, self.params = nnx.split(Tagger(nnx.Rngs(0)))
        self.tx = optax.sgd(0.01, momentum=0.9)
        self.slots = self.tx.init(self.params)
        self.update = self.learn if variant == "nojit" else jax.jit(self.learn)

    def learn(self, params, slots, residues, tags):
        def objective(params):
            logits = nnx.merge(self.graph, params)(residues)
            return optax.softmax_cross_entropy_with_integer_labels(logits, tags).mean(), logits

        grads, logits = jax.grad(objective, has_aux=True)(params)
        updates, slots = self.tx.update(grads, slots)
        return optax.apply_updates(params, updates), slots, logits

    def run(self, steps):
        for step in steps:
            rows = proteins[rng.integers(len(proteins), size=BATCH)]
            if variant == "dedupe":
                rows = drop_homologs(rows)
            if variant == "dropped":
                rows = rows[int(step == 9) :]
            tags = rows % TAGS
            self.params, self.slots, logits = self.update(self.params, self.slots, rows, tags)
            if variant == "tally":
                print(step, confusion(logits, tags).trace())
            else:
                print(step, (np.asarray(logits).argmax(-1) == tags).mean())


if __name__ == "__main__":
    trainer, watch = Trainer(), Stopwatch(logdir)
    trainer.run(range(WARMUP))
    with jax.profiler.trace(logdir):
        watch.start()
        trainer.run(range(WARMUP, WARMUP + STEPS))
        watch.stop()
    watch.save()
