"""Decode fables token by token from a small transformer with a key-value cache."""

import json
from functools import partial
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np

VOCAB, WIDTH, HEADS, BATCH, PROMPT, CONTEXT = 12_000, 512, 8, 16, 6, 24
Params = dict[str, jax.Array | list]


def init_params(depth: int) -> Params:
    rng = np.random.default_rng(0)

    def matrix(*shape: int) -> jax.Array:
        return jnp.asarray(0.03 * rng.standard_normal(shape, np.float32))

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    layers = [[matrix(*shape) for shape in shapes] for _ in range(depth)]
    return {"embed": matrix(VOCAB, WIDTH), "head": matrix(WIDTH, VOCAB), "layers": layers}


def empty_cache(depth: int) -> list[list[jax.Array]]:
    shape = BATCH, CONTEXT, HEADS, WIDTH // HEADS
    return [[jnp.zeros(shape), jnp.zeros(shape)] for _ in range(depth)]


def forward(params: Params, tokens: jax.Array, cache: list, start: int) -> tuple[jax.Array, list]:
    x, updated = params["embed"][tokens], []
    visible = jnp.arange(CONTEXT) <= start + jnp.arange(tokens.shape[1])[:, None]
    for (qkv, out, up, down), stored in zip(params["layers"], cache, strict=True):
        heads = (jax.nn.standardize(x) @ qkv).reshape(*tokens.shape, 3 * HEADS, -1)
        query, *fresh = jnp.split(heads, 3, axis=2)
        keys, values = (
            jax.lax.dynamic_update_slice_in_dim(old, new, start, axis=1)
            for old, new in zip(stored, fresh, strict=True)
        )
        mixed = jax.nn.dot_product_attention(query, keys, values, mask=visible[None, None])
        x += mixed.reshape(x.shape) @ out
        x += jax.nn.relu(jax.nn.standardize(x) @ up) @ down
        updated.append([keys, values])
    return x, updated


def advance(params: Params, text: jax.Array, cache: list, position: int, whole: bool) -> tuple:
    if whole:
        hidden, cache = forward(params, text, cache, 0)
        last = hidden[:, position]
    else:
        hidden, cache = forward(params, text[:, position, None], cache, position)
        last = hidden[:, 0]
    logits = last @ params["head"]
    return text.at[:, position + 1].set(logits.argmax(axis=-1)), cache, logits


decode_step = jax.jit(advance, static_argnames="whole", donate_argnames="cache")
decode_at = jax.jit(advance, static_argnames=("position", "whole"), donate_argnames="cache")


def pick_nucleus(logits: np.ndarray, rng: np.random.Generator) -> int:
    weights = np.exp(logits - logits.max())
    ranked = sorted(enumerate((weights / weights.sum()).tolist()), key=lambda pair: -pair[1])
    budget = 0.9 * rng.random()
    for token, probability in ranked:
        budget -= probability
        if budget <= 0:
            return token
    return ranked[0][0]


def to_words(tokens: list[int], vocabulary: Path) -> str:
    words = {index: word for word, index in json.loads(vocabulary.read_text()).items()}
    return " ".join(words[token] for token in tokens)


def restore_weights(stored: Params) -> Params:
    return jax.tree.map(partial(np.asarray, dtype=np.float32), stored)


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "deep", "whole", "indexed", "nucleus", "live", "compact"
    )
    rng, depth = np.random.default_rng(1), 4 if variant == "deep" else 3
    vocabulary = Path(logdir, "vocabulary.json")
    vocabulary.write_text(json.dumps({f"word{i}": i for i in range(VOCAB)}))
    params = init_params(depth)
    text = jnp.asarray(rng.integers(VOCAB, size=(BATCH, CONTEXT)))
    _, cache = jax.jit(forward)(params, text[:, :PROMPT], empty_cache(depth), 0)
    if variant == "compact":
        params = jax.tree.map(partial(np.asarray, dtype=np.float16), params)
    decode, watch = decode_at if variant == "indexed" else decode_step, bench.Stopwatch(logdir)
    for step in range(bench.WARMUP + bench.STEPS):
        if step == bench.WARMUP:
            jax.block_until_ready(text)
            jax.profiler.start_trace(logdir)
            watch.start()
        position = PROMPT + step
        weights = restore_weights(params) if variant == "compact" else params
        text, cache, logits = decode(weights, text, cache, position, variant == "whole")
        if variant == "nucleus":
            chosen = [pick_nucleus(row, rng) for row in np.asarray(logits)]
            text = text.at[:, position + 1].set(np.asarray(chosen))
        if variant == "live":
            print([to_words([row[position + 1]], vocabulary) for row in text.tolist()])
    jax.block_until_ready(text)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()
    print(to_words(text[0].tolist(), vocabulary))


if __name__ == "__main__":
    main()
