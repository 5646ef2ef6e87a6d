"""Grade the soiling of solar panels with a Flax convolutional network fed by Grain."""

import io
import tempfile
from pathlib import Path

import bench
import grain
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import linen as nn
from flax.training.train_state import TrainState
from PIL import Image
from scipy import ndimage

SIZE, BATCH, GRADES, RECORDS = 32, 16, 5, 256


class SootNet(nn.Module):
    width: int
    separable: bool

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = nn.relu(nn.Conv(self.width, (3, 3), strides=2)(images))
        for _ in range(3):
            if self.separable:
                x = nn.Conv(self.width, (3, 3), feature_group_count=self.width)(x)
                x = nn.relu(nn.Conv(self.width, (1, 1))(x))
            else:
                x = nn.relu(nn.Conv(self.width, (3, 3))(x))
        return nn.Dense(GRADES)(x.mean(axis=(1, 2)))


class TileArchive:
    def __init__(self, path: Path, tiles: np.ndarray) -> None:
        self.path = path
        np.savez_compressed(path, tiles=tiles)

    def __len__(self) -> int:
        return RECORDS

    def __getitem__(self, index: int) -> np.ndarray:
        with np.load(self.path) as archive:
            return archive["tiles"][index]


def encode_photo(tile: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    photo = Image.fromarray((255 * tile).astype(np.uint8)).resize((1280, 960))
    photo.save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def load_photo(data: bytes) -> np.ndarray:
    photo = Image.open(io.BytesIO(data)).resize((SIZE, SIZE), Image.Resampling.LANCZOS)
    return np.asarray(photo, np.float32) / 255


def remove_glare(tile: np.ndarray) -> np.ndarray:
    return tile - ndimage.median_filter(tile, size=(15, 15, 1))


def add_grade(tile: np.ndarray) -> tuple[np.ndarray, int]:
    return tile, int(abs(tile[0, 0, 0]) * GRADES) % GRADES


def make_dataset(variant: str, folder: Path) -> grain.IterDataset:
    tiles = np.random.default_rng(0).random((RECORDS, SIZE, SIZE, 3), np.float32)
    if variant == "archive":
        dataset = grain.MapDataset.source(TileArchive(folder / "tiles.npz", tiles))
    elif variant == "photos":
        dataset = grain.MapDataset.source([encode_photo(t) for t in tiles[:32]]).map(load_photo)
    else:
        dataset = grain.MapDataset.source(list(tiles))
    if variant == "matte":
        dataset = dataset.map(remove_glare)
    dataset = dataset.map(add_grade).shuffle(seed=0).repeat().batch(BATCH)
    return dataset.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=2))


@jax.jit
def train_step(state: TrainState, images: jax.Array, grades: jax.Array) -> tuple:
    def objective(params: dict) -> jax.Array:
        logits = state.apply_fn(params, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, grades).mean()

    loss, grads = jax.value_and_grad(objective)(state.params)
    return state.apply_gradients(grads=grads), loss


def keep_state(checkpointer: ocp.StandardCheckpointer, path: Path, state: TrainState) -> None:
    checkpointer.save(path, state)
    checkpointer.wait_until_finished()


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "wide", "archive", "photos", "matte", "mobile", "resumable"
    )
    model = SootNet(48 if variant == "wide" else 40, separable=variant == "mobile")
    params = jax.jit(model.init)(jax.random.key(0), np.zeros((1, SIZE, SIZE, 3), np.float32))
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))
    watch = bench.Stopwatch(logdir)
    with tempfile.TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
        batches = iter(make_dataset(variant, Path(folder)))
        for step in range(bench.WARMUP + bench.STEPS):
            if step == bench.WARMUP:
                jax.block_until_ready(state)
                jax.profiler.start_trace(logdir)
                watch.start()
            state, loss = train_step(state, *next(batches))
            if variant == "resumable":
                keep_state(checkpointer, Path(folder, f"step_{step}"), state)
        jax.block_until_ready(state)
        watch.stop()
        jax.profiler.stop_trace()
        batches.close()
    watch.save()
    print(f"loss {loss:.4f}")


if __name__ == "__main__":
    main()
