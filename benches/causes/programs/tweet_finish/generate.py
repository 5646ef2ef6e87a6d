"""Complete short posts token by token with a small cached transformer decoder."""

import functools

import bench
import jax
import jax.numpy as jnp
import numpy as np

variant, logdir = bench.parse_args(
    "base", "large", "growing", "nucleus", "penalty", "reloaded", "quantized"
)
BATCH, LAYERS, VOCAB, CONTEXT, PROMPT = 32, 4, 16_000, 128, 96
WIDTH = 512 if variant == "large" else 384
Cache = list[tuple[jax.Array, jax.Array]]
rng = np.random.default_rng(0)


def random_array(*shape: int) -> jax.Array:
    return jnp.asarray(0.05 * rng.standard_normal(shape, np.float32))


def init_params() -> dict:
    shapes = {"qkv": (WIDTH, 3 * WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    layers = [{name: random_array(*s) for name, s in shapes.items()} for _ in range(LAYERS)]
    return {"embed": random_array(VOCAB, WIDTH), "layers": layers}


@functools.partial(jax.jit, donate_argnames="cache")
def decode_step(params: dict, cache: Cache, tokens: jax.Array, position: int) -> tuple:
    x, new_cache = params["embed"][tokens], []
    for layer, (keys, values) in zip(params["layers"], cache, strict=True):
        q, k, v = jnp.split(jax.nn.standardize(x) @ layer["qkv"], 3, axis=-1)
        if variant == "growing":
            keys = jnp.concatenate([keys, k[:, None]], axis=1)
            values = jnp.concatenate([values, v[:, None]], axis=1)
        else:
            keys, values = keys.at[:, position].set(k), values.at[:, position].set(v)
        scores = jnp.einsum("bd,btd->bt", q, keys) * WIDTH**-0.5
        weights = jax.nn.softmax(scores, where=jnp.arange(keys.shape[1]) <= position)
        x = x + jnp.einsum("bt,btd->bd", weights, values)
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ layer["up"]) @ layer["down"]
        new_cache.append((keys, values))
    return jax.nn.standardize(x) @ params["embed"].T, new_cache


def top_p_filter(logits: jax.Array) -> jax.Array:
    ordered = jnp.sort(logits, descending=True)
    kept = (jnp.cumsum(jax.nn.softmax(ordered), axis=-1) < 0.9).sum(-1, keepdims=True)
    return jnp.where(logits >= jnp.take_along_axis(ordered, kept, -1), logits, -jnp.inf)


@jax.jit
def sample(logits: jax.Array, position: int) -> jax.Array:
    key = jax.random.fold_in(jax.random.key(0), position)
    return jax.random.categorical(key, top_p_filter(logits) if variant == "nucleus" else logits)


def penalize_repeats(logits: jax.Array, recent: list[jax.Array]) -> jax.Array:
    for tokens in recent:
        for row in range(BATCH):
            logits = logits.at[row, int(tokens[row])].add(-2.0)
    return logits


@jax.jit
def quantize(params: dict) -> dict:
    def to_int8_grid(weight: jax.Array) -> jax.Array:
        def snap(scale: jax.Array) -> jax.Array:
            return jnp.clip(jnp.round(weight / scale), -127, 127) * scale

        scales = jnp.linspace(0.6, 1.0, 8) * jnp.abs(weight).max() / 127
        errors = jax.lax.map(lambda scale: jnp.mean((snap(scale) - weight) ** 2), scales)
        return snap(scales[errors.argmin()])

    return jax.tree.map(to_int8_grid, params)


def load_weights(path: str, structure: jax.tree_util.PyTreeDef) -> dict:
    with np.load(path) as archive:
        return jax.tree.unflatten(structure, [jnp.asarray(archive[name]) for name in archive])


def main() -> None:
    params = init_params()
    leaves, structure = jax.tree.flatten(params)
    if variant == "reloaded":
        np.savez(f"{logdir}/weights.npz", *leaves)
    shape = (BATCH, PROMPT if variant == "growing" else CONTEXT, WIDTH)
    cache = [(random_array(*shape), random_array(*shape)) for _ in range(LAYERS)]
    history = [jnp.asarray(rng.integers(0, VOCAB, BATCH, np.int32))]

    def run(step: int) -> jax.Array:
        nonlocal cache
        weights = quantize(params) if variant == "quantized" else params
        if variant == "reloaded":
            weights = load_weights(f"{logdir}/weights.npz", structure)
        logits, cache = decode_step(weights, cache, history[-1], PROMPT + step)
        if variant == "penalty":
            logits = penalize_repeats(logits, history[-3:])
        history.append(sample(logits, PROMPT + step))
        return history[-1]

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
