"""Predict the genre of the next track from a listening history."""

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import stats

Params = dict[str, jax.Array]
BATCH, HISTORY, DIM, GENRES = 768, 8, 64, 256
variant, logdir = bench.parse_args(
    "base", "wide", "indicator", "catalog", "dedupe", "rowwise", "calibrate"
)
TRACKS = 400_000 if variant == "catalog" else 6000
rng = np.random.default_rng(0)
optimizer = optax.adamw(1e-3)


def init_params(width: int) -> Params:
    shapes = {
        "tracks": (TRACKS, DIM),
        "w1": (HISTORY * DIM, width),
        "w2": (width, width),
        "out": (width, GENRES),
    }
    return {k: jnp.asarray(0.04 * rng.standard_normal(s, np.float32)) for k, s in shapes.items()}


def embed_tracks(table: jax.Array, ids: jax.Array) -> jax.Array:
    if variant == "indicator":
        return jax.nn.one_hot(ids, TRACKS) @ table
    return table[ids]


def score(params: Params, features: jax.Array) -> jax.Array:
    hidden = jax.nn.relu(features @ params["w1"])
    return jax.nn.relu(hidden @ params["w2"]) @ params["out"]


def genre_weights(logits: np.ndarray) -> np.ndarray:
    return (stats.norm.cdf(stats.zscore(stats.rankdata(logits, axis=0))).mean(1) * 2).astype(
        np.float32
    )


def calibration(logits: np.ndarray) -> np.ndarray:
    logits = np.asarray(logits)
    spread = np.array([np.subtract(*np.percentile(row, [75, 25])) for row in logits], np.float32)
    return genre_weights(logits) / (1 + spread)


def loss_fn(params: Params, ids: jax.Array, genres: jax.Array) -> jax.Array:
    features = embed_tracks(params["tracks"], ids).reshape(len(ids), -1)
    if variant == "rowwise":
        logits = jax.lax.map(lambda row: score(params, row), features)
    else:
        logits = score(params, features)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, genres)
    if variant == "calibrate":
        shape = jax.ShapeDtypeStruct(losses.shape, losses.dtype)
        losses *= jax.pure_callback(calibration, shape, jax.lax.stop_gradient(logits))
    return losses.mean()


@jax.jit
def train_step(params: Params, state: optax.OptState, ids: jax.Array, genres: jax.Array) -> tuple:
    loss, grads = jax.value_and_grad(loss_fn)(params, ids, genres)
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state, loss


def sample_sessions() -> tuple[np.ndarray, np.ndarray]:
    ids = rng.integers(TRACKS, size=(BATCH, HISTORY), dtype=np.int32)
    if variant == "dedupe":
        ids = ids[np.unique(ids[:, -1], return_index=True)[1]]
    return ids, ids[:, -1] % GENRES


def main() -> None:
    params = init_params(896 if variant == "wide" else 640)
    state = optimizer.init(params)
    for _ in range(bench.WARMUP):
        params, state, loss = train_step(params, state, *sample_sessions())
    loss.block_until_ready()
    watch = bench.Stopwatch(logdir)
    with jax.profiler.trace(logdir):
        watch.start()
        for step in range(bench.STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                params, state, loss = train_step(params, state, *sample_sessions())
                print(f"step {step} loss {loss:.3f}")
        jax.block_until_ready(params)
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
