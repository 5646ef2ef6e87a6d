"""Count pollen grains on microscope tiles with Flax linen, fed by Grain."""

import io

import bench
import flax.linen as nn
import grain
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState
from PIL import Image, ImageFilter

variant, logdir = bench.parse_args("base", "large", "denoise", "slides", "saved", "grouped", "nans")
BATCH, SIDE = 32, 32
rng = np.random.default_rng(0)


class TileSource:
    def __init__(self) -> None:
        self.tiles = rng.integers(0, 255, (64, SIDE, SIDE, 3), np.uint8)
        self.slide = io.BytesIO()
        Image.fromarray(rng.integers(0, 255, (768, 768, 3), np.uint8)).save(self.slide, "JPEG")

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.cut_tile(index) if variant == "slides" else self.tiles[index]

    def cut_tile(self, index: int) -> np.ndarray:
        left, top = SIDE * (index % 8), SIDE * (index // 8)
        slide = Image.open(io.BytesIO(self.slide.getvalue()))
        return np.asarray(slide.crop((left, top, left + SIDE, top + SIDE)))


def remove_dust(tile: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(tile).filter(ImageFilter.MedianFilter(11)))


class Counter(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(nn.Conv(self.width, (3, 3), 2)(x / 255.0))
        for _ in range(3):
            if variant == "grouped":
                x = nn.Conv(self.width, (7, 7), feature_group_count=self.width)(x)
            x = nn.relu(nn.Conv(self.width, (3, 3))(x))
        return nn.Dense(1)(nn.relu(nn.Dense(256)(x.mean((1, 2)))))[:, 0]


@jax.jit
def train_step(state: TrainState, tiles: jax.Array) -> tuple[TrainState, jax.Array]:
    def loss_fn(params: dict) -> jax.Array:
        return jnp.mean((state.apply_fn(params, tiles) - (tiles > 250).sum((1, 2, 3))) ** 2)

    loss, grads = jax.value_and_grad(loss_fn)(state.params)
    return state.apply_gradients(grads=grads), loss


def check_finite(state: TrainState) -> None:
    for leaf in jax.tree.leaves(jax.device_get((state.params, state.opt_state))):
        if any(np.isnan(value) for value in leaf.ravel()):
            raise FloatingPointError("training diverged")


def main() -> None:
    data = grain.MapDataset.source(TileSource()).shuffle(seed=0).repeat()
    if variant == "denoise":
        data = data.map(remove_dust)
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
    batches = iter(data.batch(BATCH).to_iter_dataset(options))
    model = Counter(64 if variant == "large" else 48)
    params = jax.jit(model.init)(jax.random.key(0), next(batches))
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))
    checkpointer = ocp.StandardCheckpointer()

    def run(step: int) -> jax.Array:
        nonlocal state
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            state, loss = train_step(state, next(batches))
            if variant == "saved":
                checkpointer.save(f"{logdir}/checkpoints/{step}", state)
                checkpointer.wait_until_finished()
            if variant == "nans":
                check_finite(state)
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
