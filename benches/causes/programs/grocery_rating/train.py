"""Predict a shopper's rating of a grocery order with a custom TensorFlow loop."""

import tempfile
from pathlib import Path

import bench
import numpy as np
import tensorflow as tf

PRODUCTS, DIM, ITEMS, BATCH, BATCHES = 500_000, 64, 8, 1024, 32


class Rater(tf.Module):
    def __init__(self, width: int, variant: str) -> None:
        super().__init__()
        self.variant = variant
        self.table = tf.Variable(tf.random.uniform((PRODUCTS, DIM), -0.1, 0.1))
        shapes = [(ITEMS * DIM, width), (width, width), (width, width), (width, 1)]
        self.kernels = [tf.Variable(tf.random.normal(shape, stddev=0.04)) for shape in shapes]

    def tower(self, hidden: tf.Tensor) -> tf.Tensor:
        for kernel in self.kernels[:-1]:
            hidden = tf.nn.relu(hidden @ kernel)
        return hidden @ self.kernels[-1]

    def rate(self, orders: tf.Tensor) -> tf.Tensor:
        vectors = tf.gather(self.table, orders)
        if self.variant == "each":
            vectors = tf.map_fn(normalize_order, vectors)
        else:
            vectors = normalize_order(vectors)
        return self.tower(tf.reshape(vectors, (BATCH, -1)))[:, 0]

    @tf.function
    def train_step(self, orders: tf.Tensor, ratings: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self.rate(orders) - ratings))
            if self.variant == "decay":
                loss += 1e-6 * tf.nn.l2_loss(self.table)
        variables = [self.table, *self.kernels]
        for variable, grad in zip(variables, tape.gradient(loss, variables), strict=True):
            if isinstance(grad, tf.IndexedSlices):
                variable.scatter_sub(tf.IndexedSlices(0.01 * grad.values, grad.indices))
            else:
                variable.assign_sub(0.01 * grad)
        return loss


def normalize_order(vectors: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(vectors, axis=-1)


def make_dataset(variant: str) -> tf.data.Dataset:
    rng = np.random.default_rng(0)
    orders = rng.integers(PRODUCTS, size=(BATCHES, BATCH, ITEMS))
    ratings = rng.random((BATCHES, BATCH), np.float32)
    dataset = tf.data.Dataset.from_tensor_slices((orders, ratings)).repeat()
    if variant == "fresh":
        dataset = dataset.unbatch().shuffle(20_000).batch(BATCH, drop_remainder=True)
    return dataset.prefetch(2)


def sample_orders(dataset: tf.data.Dataset) -> tuple[tf.Tensor, tf.Tensor]:
    return next(iter(dataset))


def assert_finite(model: Rater) -> None:
    for variable in model.trainable_variables:
        if not np.isfinite(variable.numpy()).all():
            raise FloatingPointError("training diverged")


def main() -> None:
    variant, logdir = bench.parse_args("base", "wide", "each", "decay", "fresh", "guarded", "safe")
    model = Rater(384 if variant == "wide" else 320, variant)
    dataset = make_dataset(variant)
    batches, watch = iter(dataset), bench.Stopwatch(logdir)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = tf.train.Checkpoint(model=model)
        for step in range(bench.WARMUP + bench.STEPS):
            if step == bench.WARMUP:
                tf.profiler.experimental.start(logdir)
                watch.start()
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                batch = sample_orders(dataset) if variant == "fresh" else next(batches)
                loss = model.train_step(*batch)
                if variant == "guarded":
                    assert_finite(model)
                if variant == "safe" and step % 2 == 0:
                    checkpoint.write(str(Path(folder, "rater")))
        watch.stop()
        tf.profiler.experimental.stop()
    watch.save()
    print(f"loss {loss:.4f}")


if __name__ == "__main__":
    main()
