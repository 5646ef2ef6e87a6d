"""Mark the clouds in satellite tiles with a Flax network that is fed by Grain."""

from pathlib import Path

import bench
import flax.linen as nn
import grain
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState
from PIL import Image
from scipy import ndimage

VARIANT, LOGDIR = bench.parse_args(
    "base", "wide", "scene", "despeckle", "archive", "resume", "context"
)
BATCH, SIZE, TILES = 8, 32, 256
ROOT = Path(LOGDIR).resolve()


class Tiles:
    def __init__(self) -> None:
        self.scene = np.random.default_rng(0).integers(256, size=(896, 896, 3), dtype=np.uint8)
        if VARIANT == "scene":
            Image.fromarray(self.scene).save(ROOT / "scene.png")
        if VARIANT == "archive":
            np.savez_compressed(ROOT / "scene.npz", scene=self.scene // 2 * 2)

    def __len__(self) -> int:
        return TILES

    def __getitem__(self, index: int) -> np.ndarray:
        top, left = SIZE * (index // 16), SIZE * (index % 16)
        scene = self.scene
        if VARIANT == "scene":
            scene = np.asarray(Image.open(ROOT / "scene.png"))
        if VARIANT == "archive":
            with np.load(ROOT / "scene.npz") as arrays:
                scene = arrays["scene"]
        return scene[top : top + SIZE, left : left + SIZE]


def flatten_lighting(tile: np.ndarray) -> np.ndarray:
    return tile - ndimage.median_filter(tile, size=(19, 19, 1)) // 4


def to_example(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x = tiles.astype(np.float32) / 255
    return x, (x[..., :1] > 0.6).astype(np.float32)


class Masker(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(3):
            x = nn.relu(nn.Conv(self.width, (3, 3))(x))
        if VARIANT == "context":
            x += nn.max_pool(x, (13, 13), padding="SAME")
        return nn.Dense(1)(x)


@jax.jit
def train_step(state: TrainState, x: jax.Array, y: jax.Array) -> TrainState:
    def loss_fn(params: dict) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(state.apply_fn(params, x), y).mean()

    return state.apply_gradients(grads=jax.grad(loss_fn)(state.params))


def persist(checkpointer: ocp.StandardCheckpointer, state: TrainState) -> None:
    checkpointer.save(ROOT / "states" / str(state.step), state)
    checkpointer.wait_until_finished()


def main() -> None:
    dataset = grain.MapDataset.source(Tiles()).repeat()
    if VARIANT == "despeckle":
        dataset = dataset.map(flatten_lighting)
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
    batches = iter(dataset.batch(BATCH).map(to_example).to_iter_dataset(options))
    model = Masker(64 if VARIANT == "wide" else 48)
    params = jax.jit(model.init)(jax.random.key(0), next(batches)[0])
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))
    checkpointer = ocp.StandardCheckpointer()

    def train(steps: int) -> None:
        nonlocal state
        for _ in range(steps):
            state = train_step(state, *next(batches))
            if VARIANT == "resume":
                persist(checkpointer, state)
        jax.block_until_ready(state)

    train(bench.WARMUP)
    watch = bench.Stopwatch(LOGDIR)
    with jax.profiler.trace(LOGDIR):
        watch.start()
        train(bench.STEPS)
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
