"""Sample haiku from a small decoder, one token at a time."""

import json
from functools import partial
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np

Params = dict[str, jax.Array]
BATCH, DIM, VOCAB, PROMPT, CONTEXT = 48, 512, 16_000, 6, 24
variant, logdir = bench.parse_args(
    "base", "large", "simple", "growing", "focused", "stream", "offload"
)
LAYERS = 6 if variant == "large" else 3
rng = np.random.default_rng(0)


def init_params() -> Params:
    shapes = {"embed": (VOCAB, DIM), "head": (DIM, VOCAB)}
    for i in range(LAYERS):
        shapes |= {f"qkv{i}": (DIM, 3 * DIM), f"up{i}": (DIM, 4 * DIM), f"down{i}": (4 * DIM, DIM)}
    return {
        name: jnp.asarray(0.05 * (rng.random(s, np.float32) - 0.5)) for name, s in shapes.items()
    }


def forward(
    params: Params, tokens: jax.Array, cache: list, start: jax.Array
) -> tuple[jax.Array, list]:
    x, updated = params["embed"][tokens], []
    for i, past in enumerate(cache):
        q, kv = jnp.split(jax.nn.standardize(x) @ params[f"qkv{i}"], [DIM], axis=-1)
        if variant == "growing":
            past = jnp.concatenate([past, kv], axis=1)
        else:
            past = jax.lax.dynamic_update_slice_in_dim(past, kv, start, axis=1)
        k, v = jnp.split(past, 2, axis=-1)
        visible = jnp.arange(k.shape[1]) <= start + jnp.arange(x.shape[1])[:, None]
        x += jax.nn.softmax(jnp.where(visible, q @ k.mT / DIM**0.5, -1e9)) @ v
        x += jax.nn.relu(jax.nn.standardize(x) @ params[f"up{i}"]) @ params[f"down{i}"]
        updated.append(past)
    return x, updated


def keep_likely(logits: jax.Array) -> jax.Array:
    return jnp.where(logits < jnp.sort(logits)[:, -40, None], -jnp.inf, logits)


def pick(logits: jax.Array, position: jax.Array) -> jax.Array:
    if variant == "focused":
        logits = keep_likely(logits)
    totals = jnp.cumsum(jax.nn.softmax(logits), axis=-1)
    draw = jax.random.uniform(jax.random.key(position), (BATCH, 1))
    return jnp.minimum((totals < draw).sum(-1), VOCAB - 1)


@partial(jax.jit, donate_argnames="cache")
def extend(params: Params, tokens: jax.Array, cache: list, position: int) -> tuple[jax.Array, list]:
    if variant == "simple":
        states, cache = forward(params, tokens, cache, 0)
        state = states[:, position]
    else:
        states, cache = forward(params, tokens[:, position][:, None], cache, position)
        state = states[:, 0]
    sampled = pick(state @ params["head"], position)
    chosen = jnp.where(position + 1 < PROMPT, tokens[:, position + 1], sampled)
    return tokens.at[:, position + 1].set(chosen), cache


def to_text(token: int) -> str:
    return json.loads(Path(logdir, "vocab.json").read_text())[token]


def current_weights(path: Path) -> Params:
    with np.load(path) as archive:
        return {name: jnp.asarray(archive[name]) for name in archive}


def main() -> None:
    params, weights = init_params(), Path(logdir, "weights.npz")
    Path(logdir, "vocab.json").write_text(json.dumps([f"\u2581word{i}" for i in range(VOCAB)]))
    if variant == "offload":
        np.savez(weights, **params)
    tokens = jnp.asarray(rng.integers(VOCAB, size=(BATCH, CONTEXT)))
    cache = [
        jnp.zeros((BATCH, 0 if variant == "growing" else CONTEXT, 2 * DIM)) for _ in range(LAYERS)
    ]
    lines, watch = [], bench.Stopwatch(logdir)
    for position in range(bench.WARMUP + bench.STEPS):
        if position == bench.WARMUP:
            tokens.block_until_ready()
            jax.profiler.start_trace(logdir)
            watch.start()
        if variant == "offload":
            params = current_weights(weights)
        tokens, cache = extend(params, tokens, cache, position)
        latest = np.asarray(tokens)[:, position + 1].tolist()
        lines.append([to_text(token) for token in latest] if variant == "stream" else latest)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
