"""Invent names of towns token by token with a small transformer and a key-value cache."""

import json
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np

VARIANT, LOGDIR = bench.parse_args(
    "base", "deep", "nucleus", "ranking", "pieces", "reload", "wrapper"
)
DEPTH = 5 if VARIANT == "deep" else 3
BATCH, WIDTH, VOCAB, CONTEXT, TOP = 64, 512, 4096, 20, 40
rng = np.random.default_rng(0)
Cache = list[tuple[jax.Array, jax.Array]]


def init_params() -> dict:
    shapes = {"codes": (VOCAB, WIDTH), "head": (WIDTH, VOCAB)}
    for layer in range(DEPTH):
        for name, (m, n) in {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}.items():
            shapes[f"{name}{layer}"] = (m * WIDTH, n * WIDTH)
    return {k: jnp.asarray(0.02 * rng.standard_normal(s, np.float32)) for k, s in shapes.items()}


def narrow(logits: jax.Array) -> jax.Array:
    ordered = jnp.sort(logits, descending=True)
    inside = jnp.cumsum(jax.nn.softmax(ordered), -1) < 0.9
    floor = jnp.where(inside, ordered, ordered[:, :1]).min(-1, keepdims=True)
    return jnp.where(logits < floor, -jnp.inf, logits)


def advance(params: dict, cache: Cache, tokens: jax.Array, position: int) -> tuple:
    x, updated = params["codes"][tokens], []
    for layer, (keys, values) in enumerate(cache):
        q, k, v = jnp.split(jax.nn.standardize(x) @ params[f"qkv{layer}"], 3, -1)
        keys, values = keys.at[:, position].set(k), values.at[:, position].set(v)
        scores = jnp.einsum("bd,btd->bt", q, keys) * WIDTH**-0.5
        weights = jax.nn.softmax(scores, where=jnp.arange(CONTEXT) <= position)
        x += jnp.einsum("bt,btd->bd", weights, values) @ params[f"out{layer}"]
        x += jax.nn.relu(jax.nn.standardize(x) @ params[f"up{layer}"]) @ params[f"down{layer}"]
        updated.append((keys, values))
    logits = jax.nn.standardize(x) @ params["head"]
    if VARIANT == "nucleus":
        logits = narrow(logits)
    key = jax.random.fold_in(jax.random.key(0), position)
    return updated, jax.random.categorical(key, logits), logits


def alternatives(logits: jax.Array) -> list[list[int]]:
    return [sorted(range(VOCAB), key=row.__getitem__)[-TOP:] for row in logits.tolist()]


def spell(tokens: jax.Array) -> list[str]:
    path = Path(LOGDIR, "pieces.json")
    return [json.loads(path.read_text())[str(token)] for token in tokens.tolist()]


def current_params() -> dict:
    with np.load(Path(LOGDIR, "weights.npz")) as arrays:
        return {name: jnp.asarray(arrays[name]) for name in arrays}


def main() -> None:
    params = init_params()
    if VARIANT == "reload":
        np.savez(Path(LOGDIR, "weights.npz"), **params)
    Path(LOGDIR, "pieces.json").write_text(json.dumps({i: f"p{i:x}" for i in range(VOCAB)}))
    shape = (BATCH, CONTEXT, WIDTH)
    cache = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(DEPTH)]
    tokens = jnp.arange(BATCH)
    compiled = jax.jit(advance, donate_argnums=1)
    output = []

    def generate(positions: range) -> None:
        nonlocal cache, tokens
        for position in positions:
            step = compiled
            if VARIANT == "wrapper":
                step = jax.jit(lambda *args: advance(*args), donate_argnums=1)
            weights = current_params() if VARIANT == "reload" else params
            cache, tokens, logits = step(weights, cache, tokens, position)
            output.append(spell(tokens) if VARIANT == "pieces" else tokens)
            if VARIANT == "ranking":
                output.append(alternatives(logits))
        tokens.block_until_ready()

    generate(range(bench.WARMUP))
    watch = bench.Stopwatch(LOGDIR)
    with jax.profiler.trace(LOGDIR):
        watch.start()
        generate(range(bench.WARMUP, bench.WARMUP + bench.STEPS))
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
