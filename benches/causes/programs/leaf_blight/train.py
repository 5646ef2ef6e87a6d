"""Classify leaf photographs with a Flax NNX convolutional network fed by Grain."""

import io

import grain
import jax
import numpy as np
import optax
from bench import STEPS, WARMUP, Stopwatch, parse_args
from flax import nnx
from PIL import Image
from scipy import ndimage

SIDE, CLASSES, BATCH, RECORDS = 32, 6, 24, 512


class Thumbnails:
    def __init__(self, images: np.ndarray) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict:
        return {"image": self.images[index], "label": np.int32(index % CLASSES)}


class FieldPhotos(Thumbnails):
    def __init__(self, images: np.ndarray) -> None:
        super().__init__(images)
        self.files = []
        for image in images[:8]:
            file = io.BytesIO()
            Image.fromarray(image).resize((1280, 960)).save(file, "JPEG", quality=92)
            self.files.append(file.getvalue())

    def __getitem__(self, index: int) -> dict:
        photo = Image.open(io.BytesIO(self.files[index % len(self.files)])).convert("RGB")
        return {"image": np.asarray(photo.resize((SIDE, SIDE))), "label": np.int32(index % CLASSES)}


class Archive(Thumbnails):
    def __init__(self, images: np.ndarray) -> None:
        super().__init__(images)
        file = io.BytesIO()
        np.savez_compressed(file, images=images)
        self.blob = file.getvalue()

    def __getitem__(self, index: int) -> dict:
        with np.load(io.BytesIO(self.blob)) as archive:
            return {"image": archive["images"][index].copy(), "label": np.int32(index % CLASSES)}


class FlattenLighting(grain.transforms.Map):
    def map(self, element: dict) -> dict:
        background = ndimage.median_filter(element["image"], size=(13, 13, 1))
        return element | {"image": element["image"] // 2 + (255 - background) // 2}


class LeafNet(nnx.Module):
    def __init__(self, width: int, context: bool, rngs: nnx.Rngs) -> None:
        self.stem = nnx.Conv(3, width, (3, 3), strides=2, rngs=rngs)
        self.conv1 = nnx.Conv(width, width, (3, 3), rngs=rngs)
        self.conv2 = nnx.Conv(width, 2 * width, (3, 3), strides=2, rngs=rngs)
        self.conv3 = nnx.Conv(2 * width, 2 * width, (3, 3), rngs=rngs)
        self.head = nnx.Linear(2 * width, CLASSES, rngs=rngs)
        self.context = (
            nnx.Conv(width, width, (5, 5), feature_group_count=width, rngs=rngs)
            if context
            else None
        )

    def __call__(self, images: jax.Array) -> jax.Array:
        x = nnx.relu(self.conv1(nnx.relu(self.stem(images / 255.0))))
        if self.context is not None:
            x = x + self.context(x)
        x = nnx.relu(self.conv3(nnx.relu(self.conv2(x))))
        return self.head(x.mean(axis=(1, 2)))


def count_mistakes(model: LeafNet, batch: dict) -> int:
    pairs = zip(batch["image"], batch["label"], strict=True)
    return sum(int(model(image[None]).argmax() != label) for image, label in pairs)


def main() -> None:
    variant, logdir = parse_args(
        "base", "wide", "photos", "archive", "lighting", "context", "mistakes"
    )
    images = np.random.default_rng(3).integers(0, 128, (RECORDS, SIDE, SIDE, 3), np.uint8)
    source = {"photos": FieldPhotos, "archive": Archive}.get(variant, Thumbnails)(images)
    dataset = grain.MapDataset.source(source).shuffle(seed=0).repeat()
    if variant == "lighting":
        dataset = dataset.map(FlattenLighting())
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
    batches = iter(dataset.batch(BATCH).to_iter_dataset(options))

    model = LeafNet(56 if variant == "wide" else 48, variant == "context", nnx.Rngs(0))
    graph, params = nnx.split(model)
    optimizer = optax.sgd(0.02, momentum=0.9)
    state = optimizer.init(params)

    @jax.jit
    def train_step(params: nnx.State, state: tuple, batch: dict) -> tuple[nnx.State, tuple]:
        def loss_fn(params: nnx.State) -> jax.Array:
            logits = nnx.merge(graph, params)(batch["image"])
            return optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"]).mean()

        updates, state = optimizer.update(jax.grad(loss_fn)(params), state)
        return optax.apply_updates(params, updates), state

    def run(count: int) -> None:
        nonlocal params, state
        for _ in range(count):
            batch = next(batches)
            params, state = train_step(params, state, batch)
            if variant == "mistakes":
                print("mistakes", count_mistakes(nnx.merge(graph, params), batch))
        jax.block_until_ready(params)

    run(WARMUP)
    watch = Stopwatch(logdir)
    with jax.profiler.trace(logdir):
        watch.start()
        run(STEPS)
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
