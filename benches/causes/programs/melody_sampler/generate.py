"""Sample melodies note by note from a small decoder-only transformer with a key-value cache."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args

NOTES, WIDTH, LAYERS, CONTEXT, PROMPT = 2048, 384, 4, 24, 4
Cache = list[tuple[jax.Array, jax.Array]]


def init_params(rng: np.random.Generator) -> dict:
    def matrix(rows: int, cols: int) -> jax.Array:
        return jnp.asarray(rng.standard_normal((rows, cols), np.float32) / rows**0.5)

    shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    layers = [
        {name: matrix(a * WIDTH, b * WIDTH) for name, (a, b) in shapes.items()}
        for _ in range(LAYERS)
    ]
    return {"embed": matrix(NOTES, WIDTH), "layers": layers, "head": matrix(WIDTH, NOTES)}


def rms_norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


@partial(jax.jit, donate_argnums=1)
def decode(params: dict, cache: Cache, notes: jax.Array, at: int) -> tuple[jax.Array, Cache]:
    x, updated = params["embed"][notes], []
    for layer, (keys, values) in zip(params["layers"], cache, strict=True):
        q, k, v = jnp.split(rms_norm(x) @ layer["qkv"], 3, axis=-1)
        keys, values = keys.at[:, at].set(k), values.at[:, at].set(v)
        scores = jnp.einsum("bd,btd->bt", q, keys) / WIDTH**0.5
        weights = jax.nn.softmax(jnp.where(jnp.arange(keys.shape[1]) <= at, scores, -1e9))
        x = x + jnp.einsum("bt,btd->bd", weights, values) @ layer["out"]
        x = x + jax.nn.relu(rms_norm(x) @ layer["up"]) @ layer["down"]
        updated.append((keys, values))
    return rms_norm(x) @ params["head"], updated


@jax.jit
def sample(logits: jax.Array, key: jax.Array, at: int) -> jax.Array:
    return jax.random.categorical(jax.random.fold_in(key, at), logits)


@jax.jit
def keep_nucleus(logits: jax.Array) -> jax.Array:
    order = jnp.argsort(-logits, axis=-1)
    mass = jnp.cumsum(jax.nn.softmax(jnp.take_along_axis(logits, order, axis=-1)), axis=-1)
    keep = jnp.take_along_axis(mass < 0.9, jnp.argsort(order, axis=-1), axis=-1)
    return jnp.where(keep, logits, -1e9)


def discourage_repeats(logits: jax.Array, previous: jax.Array) -> jax.Array:
    for voice in range(len(previous)):
        logits = logits.at[voice, previous[voice]].add(-2.0)
    return logits


def grow_cache(cache: Cache) -> Cache:
    return jax.tree.map(lambda a: jnp.pad(a, ((0, 0), (0, 4), (0, 0))), cache)


def restrict_to_scale(logits: jax.Array, previous: jax.Array) -> jax.Array:
    allowed = [
        [(note - last) % 12 in (0, 2, 4, 5, 7, 9, 11) for note in range(NOTES)]
        for last in np.asarray(previous)
    ]
    return jnp.where(np.array(allowed), logits, -1e9)


def dequantise(params: dict) -> dict:
    return jax.tree.map(lambda w: (w.astype(np.float16) / 256).astype(np.float32), params)


def main() -> None:
    variant, logdir = parse_args("base", "choir", "nucleus", "repeats", "growing", "scale", "int8")
    rng = np.random.default_rng(9)
    voices = 128 if variant == "choir" else 80
    params = init_params(rng)
    if variant == "int8":
        params = jax.tree.map(lambda w: np.round(np.asarray(w) * 256).astype(np.int8), params)
    shape = (voices, PROMPT if variant == "growing" else CONTEXT, WIDTH)
    cache = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(LAYERS)]
    notes = jnp.asarray(rng.integers(0, NOTES, voices, np.int32))
    key = jax.random.key(9)
    melody = []

    def run(positions: range) -> None:
        nonlocal cache, notes
        for at in positions:
            if at >= cache[0][0].shape[1]:
                cache = grow_cache(cache)
            weights = dequantise(params) if variant == "int8" else params
            logits, cache = decode(weights, cache, notes, at)
            if variant == "nucleus":
                logits = keep_nucleus(logits)
            if variant == "repeats":
                logits = discourage_repeats(logits, notes)
            if variant == "scale":
                logits = restrict_to_scale(logits, notes)
            notes = sample(logits, key, at)
            melody.append(notes)
        notes.block_until_ready()

    run(range(WARMUP))
    watch = Stopwatch(logdir)
    with jax.profiler.trace(logdir):
        watch.start()
        run(range(WARMUP, WARMUP + STEPS))
        watch.stop()
    watch.save()
    print(np.stack(melody)[:, 0])


if __name__ == "__main__":
    main()
