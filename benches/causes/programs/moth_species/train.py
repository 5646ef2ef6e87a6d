"""Identify moths in light-trap photographs."""

from pathlib import Path

import bench
import data
import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState


class MothNet(nn.Module):
    width: int
    groups: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        window = (3, 3) if self.groups == 1 else (5, 5)
        x = nn.relu(nn.Conv(self.width, (3, 3), strides=2, name="stem")(x))
        x = nn.relu(nn.Conv(self.width, window, feature_group_count=self.groups, name="texture")(x))
        x = nn.relu(nn.Conv(2 * self.width, (3, 3), strides=2, name="pattern")(x))
        return nn.Dense(data.SPECIES, name="head")(x.mean((1, 2)))


@jax.jit
def train_step(state: TrainState, batch: data.Example) -> TrainState:
    def loss_fn(params: dict) -> jax.Array:
        logits = state.apply_fn(params, batch["image"])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"]).mean()

    return state.apply_gradients(grads=jax.grad(loss_fn)(state.params))


@jax.jit
def hit_rate(state: TrainState, batch: data.Example) -> jax.Array:
    return (state.apply_fn(state.params, batch["image"]).argmax(-1) == batch["label"]).mean()


def field_score(state: TrainState, held_out: list[data.Example]) -> float:
    return float(np.mean([hit_rate(state, batch) for batch in held_out]))


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "large", "originals", "clean", "resumable", "tracked", "slim"
    )
    model = MothNet(64 if variant == "large" else 48, 48 if variant == "slim" else 1)
    batches = data.batches(variant == "originals", variant == "clean")
    params = jax.jit(model.init)(jax.random.key(0), next(batches)["image"])
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))
    held_out = [next(batches) for _ in range(16 if variant == "tracked" else 0)]
    checkpointer = ocp.Checkpointer(ocp.StandardCheckpointHandler())
    scores, watch = [], bench.Stopwatch(logdir)
    for step in range(bench.WARMUP + bench.STEPS):
        if step == bench.WARMUP:
            jax.block_until_ready(state)
            jax.profiler.start_trace(logdir)
            watch.start()
        state = train_step(state, next(batches))
        if variant == "resumable":
            checkpointer.save(Path(logdir, f"state_{step}").resolve(), state)
        if held_out:
            scores.append(field_score(state, held_out))
    jax.block_until_ready(state)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
