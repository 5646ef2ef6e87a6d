"""Complete source code token by token with a gated convolutional language model."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args

variant, logdir = parse_args("base", "small", "grow", "all_logits", "nucleus", "detok", "int4")
ROWS, VOCAB, CONTEXT = 64, 4096, 16
WIDTH, DEPTH = (416, 5) if variant == "small" else (512, 3)
rng = np.random.default_rng(0)
pieces = [f"_tok{i}" for i in range(VOCAB)]


def load_weights():
    def matrix(*shape):
        return jnp.asarray(0.03 * rng.standard_normal(shape, np.float32))

    blocks = [matrix(WIDTH, 2 * WIDTH) for _ in range(DEPTH)]
    return {"embed": matrix(VOCAB, WIDTH), "blocks": blocks, "head": matrix(WIDTH, VOCAB)}


def quantize(w):
    levels = jnp.tan(jnp.linspace(-1.2, 1.2, 16)) / 30
    return levels[jnp.searchsorted(levels, w)]


def project(weights, h):
    if variant == "all_logits":
        return (h @ weights["head"])[:, -1]
    return h[:, -1] @ weights["head"]


@jax.jit
def next_logits(weights, tokens):
    h = weights["embed"][tokens]
    for w in weights["blocks"]:
        mixed = h + jnp.pad(h, ((0, 0), (1, 0), (0, 0)))[:, :-1]
        h += jax.nn.glu(mixed @ (quantize(w) if variant == "int4" else w))
    return project(weights, h)


def choose(logits):
    if variant != "nucleus":
        return logits.argmax(-1)
    chosen = []
    for row in np.exp(logits - logits.max(-1, keepdims=True)):
        ranked = sorted(enumerate((row / row.sum()).tolist()), key=lambda p: p[1], reverse=True)
        kept = np.searchsorted(np.cumsum([p for _, p in ranked]), 0.9)
        chosen.append(ranked[rng.integers(kept + 1)][0])
    return np.array(chosen)


def render(row):
    return "".join(re.sub(r"^_", " ", pieces[token]) for token in row)


def extend(weights, text, count):
    for _ in range(count):
        context = CONTEXT + (text.shape[1] - 256) // 4 if variant == "grow" else CONTEXT
        logits = np.asarray(next_logits(weights, text[:, -context:]))
        text = np.column_stack([text, choose(logits)])
        if variant == "detok" and all("\n\n" in line for line in [render(row) for row in text]):
            break
    return text


if __name__ == "__main__":
    weights, watch = load_weights(), Stopwatch(logdir)
    text = extend(weights, rng.integers(VOCAB, size=(ROWS, 256)), WARMUP)
    with jax.profiler.trace(logdir):
        watch.start()
        extend(weights, text, STEPS)
        watch.stop()
    watch.save()
