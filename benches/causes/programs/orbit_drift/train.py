"""Learn corrections to satellite orbit predictions with plain JAX and optax."""

import functools
import itertools
import json
from pathlib import Path

import bench
import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.integrate import solve_ivp

variant, logdir = bench.parse_args(
    "base", "large", "partial", "simulated", "spectral", "dump", "clipped"
)
BATCH = 1024
Params = list[dict[str, jax.Array]]
rng = np.random.default_rng(0)
optimizer = optax.adam(1e-3)


def init_params(width: int) -> Params:
    sizes = [6, width, width, width, width, 6]
    return [
        {"w": jnp.asarray(rng.normal(0, m**-0.5, (m, n)), "float32"), "b": jnp.zeros(n)}
        for m, n in itertools.pairwise(sizes)
    ]


def predict(params: Params, x: jax.Array) -> jax.Array:
    for layer in params[:-1]:
        x = jnp.tanh(x @ layer["w"] + layer["b"])
    return x @ params[-1]["w"] + params[-1]["b"]


def lipschitz_penalty(params: Params) -> jax.Array:
    return jnp.linalg.norm(params[-2]["w"], ord=2)


def loss_fn(params: Params, x: jax.Array, y: jax.Array) -> jax.Array:
    loss = jnp.mean((predict(params, x) - y) ** 2)
    return loss + 1e-4 * lipschitz_penalty(params) if variant == "spectral" else loss


def clip_outliers(grad: jax.Array) -> jax.Array:
    limit = jnp.percentile(jnp.abs(grad), 99)
    return jnp.clip(grad, -limit, limit)


def update(params: Params, state: optax.OptState, x: jax.Array, y: jax.Array) -> tuple:
    loss, grads = jax.value_and_grad(loss_fn)(params, x, y)
    if variant == "clipped":
        grads = jax.tree.map(clip_outliers, grads)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


def gravity(t: float, state: np.ndarray) -> np.ndarray:
    return np.concatenate([state[3:], -state[:3] / np.linalg.norm(state[:3]) ** 3])


def propagate_orbits(count: int) -> np.ndarray:
    starts = rng.normal([1, 0, 0, 0, 1, 0], 0.02, (count, 6))
    times = np.linspace(0, 6, BATCH // count + 1)
    tracks = [solve_ivp(gravity, (0, 6), start, t_eval=times, rtol=1e-6).y.T for start in starts]
    return np.stack(tracks).astype(np.float32)


def make_batch() -> tuple[np.ndarray, np.ndarray]:
    tracks = propagate_orbits(32)
    return tracks[:, :-1].reshape(-1, 6), tracks[:, 1:].reshape(-1, 6)


def log_targets(step: int, rows: np.ndarray) -> None:
    Path(logdir, "targets.json").write_text(
        json.dumps({"step": step, "rows": rows.tolist()}, indent=2)
    )


def main() -> None:
    params = init_params(640 if variant == "large" else 512)
    state = optimizer.init(params)
    batches = [make_batch() for _ in range(2)]
    archive = np.zeros((4 * BATCH, 6), np.float32)
    train_step = jax.jit(update)

    def run(step: int) -> jax.Array:
        nonlocal params, state
        x, y = make_batch() if variant == "simulated" else batches[step % 2]
        step_fn = jax.jit(functools.partial(update, x=x, y=y)) if variant == "partial" else None
        params, state, loss = step_fn(params, state) if step_fn else train_step(params, state, x, y)
        if variant == "dump":
            archive[:] = np.roll(archive, BATCH, axis=0)
            archive[:BATCH] = y
            log_targets(step, archive)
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
