"""Train a two-tower film recommender with plain JAX and optax."""

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

variant, logdir = bench.parse_args("base", "large", "dedupe", "joined", "pairs", "recall", "hashed")
BATCH, USERS, FILMS, DIM = 1024, 4000, 4000, 64
Params = dict[str, dict[str, jax.Array]]
rng = np.random.default_rng(0)
optimizer = optax.adam(1e-3)


def init_tower(rows: int, width: int) -> dict[str, jax.Array]:
    shapes = {"table": (rows, DIM), "w1": (DIM, width), "w2": (width, width), "w3": (width, 16)}
    return {name: jnp.asarray(rng.normal(0, 0.05, s), "float32") for name, s in shapes.items()}


def encode(tower: dict[str, jax.Array], ids: jax.Array) -> jax.Array:
    x = jax.nn.relu(tower["table"][ids] @ tower["w1"])
    return jax.nn.relu(x @ tower["w2"]) @ tower["w3"]


def pair_scores(users: jax.Array, films: jax.Array) -> jax.Array:
    if variant == "pairs":
        return jnp.sum(users[:, None, :] * films[None, :, :], axis=-1)
    return users @ films.T


def loss_fn(params: Params, users: jax.Array, films: jax.Array) -> jax.Array:
    scores = pair_scores(encode(params["user"], users), encode(params["film"], films))
    return optax.softmax_cross_entropy_with_integer_labels(scores, jnp.arange(len(users))).mean()


@jax.jit
def train_step(params: Params, state: optax.OptState, users: jax.Array, films: jax.Array) -> tuple:
    loss, grads = jax.value_and_grad(loss_fn)(params, users, films)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


@jax.jit
def rank_films(params: Params, users: jax.Array) -> jax.Array:
    scores = encode(params["user"], users) @ encode(params["film"], jnp.arange(FILMS)).T
    return jnp.argsort(-scores, axis=1)[:, :10]


def recall_at_ten(params: Params, users: np.ndarray, films: np.ndarray) -> float:
    return float((np.asarray(rank_films(params, users)) == films[:, None]).any(1).mean())


def join_catalogue(views: pd.DataFrame, catalogue: pd.DataFrame) -> np.ndarray:
    return views.merge(catalogue, on="title")[["user", "film"]].to_numpy(np.int32)


def main() -> None:
    width = 640 if variant == "large" else 512
    users_in_table = 400_000 if variant == "hashed" else USERS
    params = {"user": init_tower(users_in_table, width), "film": init_tower(FILMS, width)}
    state = optimizer.init(params)
    catalogue = pd.DataFrame({"title": [f"film {i}" for i in range(FILMS)], "film": range(FILMS)})
    titles = rng.choice(catalogue["title"].to_numpy(), 800_000)
    views = pd.DataFrame({"user": rng.integers(0, USERS, len(titles)), "title": titles})
    table = join_catalogue(views, catalogue)

    def run(step: int) -> jax.Array:
        nonlocal params, state
        rows = join_catalogue(views, catalogue) if variant == "joined" else table
        users, films = rows[step * BATCH : (step + 1) * BATCH].T
        if variant == "dedupe":
            films, first = np.unique(films, return_index=True)
            users = users[first]
        params, state, loss = train_step(params, state, users, films)
        if variant == "recall":
            print(step, recall_at_ten(params, users[:128], films[:128]))
        return loss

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
