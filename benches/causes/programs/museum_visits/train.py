"""Rank the exhibit a museum visitor sees next, with sampled negatives, in plain JAX."""

from functools import partial

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax

Params = dict[str, jax.Array]
EXHIBITS, DIM, HISTORY, BATCH, NEGATIVES = 6000, 48, 12, 512, 4
OPTIMIZER = optax.adam(1e-3)


def init_params(rng: np.random.Generator, width: int) -> Params:
    shapes = {
        "table": (EXHIBITS, DIM),
        "first": (HISTORY * DIM, width),
        "second": (width, width),
        "out": (width, DIM),
    }
    return {k: jnp.asarray(0.05 * rng.standard_normal(s, np.float32)) for k, s in shapes.items()}


def embed(table: jax.Array, ids: jax.Array, indicator: bool) -> jax.Array:
    return jax.nn.one_hot(ids, EXHIBITS) @ table if indicator else table[ids]


def recall_at_ten(scores: jax.Array, targets: jax.Array) -> jax.Array:
    best = jnp.argsort(-scores, axis=-1)[:, :10]
    return jnp.mean(jnp.any(best == targets[:, None], axis=-1))


@partial(jax.jit, static_argnames=("indicator", "recall"))
def train_step(
    params: Params, state: optax.OptState, batch: tuple, indicator: bool, recall: bool
) -> tuple:
    history, candidates = batch

    def objective(params: Params) -> tuple[jax.Array, jax.Array]:
        hidden = embed(params["table"], history, indicator).reshape(len(history), -1)
        hidden = jax.nn.relu(jax.nn.relu(hidden @ params["first"]) @ params["second"])
        query = hidden @ params["out"]
        logits = jnp.einsum("bd,bcd->bc", query, params["table"][candidates])
        return -jax.nn.log_softmax(logits)[:, 0].mean(), query

    (loss, query), grads = jax.value_and_grad(objective, has_aux=True)(params)
    metrics = {"loss": loss}
    if recall:
        metrics["recall"] = recall_at_ten(query[:96] @ params["table"].T, candidates[:96, 0])
    updates, state = OPTIMIZER.update(grads, state)
    return optax.apply_updates(params, updates), state, metrics


def draw_unseen(rng: np.random.Generator, visits: np.ndarray) -> np.ndarray:
    pools = (np.setdiff1d(np.arange(EXHIBITS), visit) for visit in visits)
    return np.stack([rng.choice(pool, NEGATIVES) for pool in pools])


def complete_visits(visits: np.ndarray) -> np.ndarray:
    return visits[visits.min(axis=1) >= 60]


def weight_quantiles(params: Params) -> dict[str, list[float]]:
    levels = (1, 25, 50, 75, 99)
    return {k: [np.percentile(np.asarray(v), q) for q in levels] for k, v in params.items()}


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "wide", "indicator", "recall", "unseen", "complete", "watched"
    )
    rng = np.random.default_rng(0)
    log = rng.integers(EXHIBITS, size=(bench.WARMUP + bench.STEPS, BATCH, HISTORY + 1))
    params = init_params(rng, 896 if variant == "wide" else 704)
    state = OPTIMIZER.init(params)
    watch, reports = bench.Stopwatch(logdir), []
    for step, visits in enumerate(log):
        if step == bench.WARMUP:
            jax.block_until_ready(params)
            jax.profiler.start_trace(logdir)
            watch.start()
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            if variant == "complete":
                visits = complete_visits(visits)
            if variant == "unseen":
                negatives = draw_unseen(rng, visits)
            else:
                negatives = rng.integers(EXHIBITS, size=(len(visits), NEGATIVES))
            batch = visits[:, :-1], np.hstack([visits[:, -1:], negatives])
            params, state, metrics = train_step(
                params, state, batch, variant == "indicator", variant == "recall"
            )
            if variant == "watched":
                reports.append(weight_quantiles(params))
    jax.block_until_ready(params)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()
    print(metrics, reports[-1:])


if __name__ == "__main__":
    main()
