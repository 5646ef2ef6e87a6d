"""Forecast taxi pick-ups for each city zone."""

from itertools import pairwise
from pathlib import Path

import bench
import numpy as np
import tensorflow as tf

BATCH, LAGS, ZONES = 1024, 96, 16
variant, logdir = bench.parse_args(
    "base", "large", "schedule", "fresh", "peak", "robust", "durable"
)
rng = np.random.default_rng(0)


class Forecaster(tf.Module):
    def __init__(self, width: int) -> None:
        sizes = [LAGS, width, width, width, ZONES]
        self.kernels = [tf.Variable(tf.random.normal((m, n)) / m**0.5) for m, n in pairwise(sizes)]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for kernel in self.kernels[:-1]:
            x = tf.nn.relu(x @ kernel)
        return x @ self.kernels[-1]


def trip_loss(error: tf.Tensor) -> tf.Tensor:
    size = tf.abs(error)
    return tf.reduce_mean(tf.where(size < 1, 0.5 * size**2, size - 0.5))


@tf.function
def train_step(model: Forecaster, x: tf.Tensor, y: tf.Tensor, rate: float | tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        error = model(x) - y
        loss = (
            tf.reduce_mean(tf.map_fn(trip_loss, error)) if variant == "robust" else trip_loss(error)
        )
    for kernel, grad in zip(model.kernels, tape.gradient(loss, model.kernels), strict=True):
        kernel.assign_sub(rate * grad)
    return loss


def is_rush_hour(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return x[0] > 1.3


def make_dataset() -> tf.data.Dataset:
    x = rng.standard_normal((60_000, LAGS), np.float32)
    dataset = tf.data.Dataset.from_tensor_slices((x, np.tanh(x[:, :ZONES])))
    if variant == "peak":
        dataset = dataset.filter(is_rush_hour)
    return dataset.repeat().shuffle(40_000 if variant == "fresh" else 2048).batch(BATCH).prefetch(2)


def publish(model: Forecaster) -> None:
    signature = tf.function(model.__call__).get_concrete_function(tf.TensorSpec((None, LAGS)))
    tf.saved_model.save(model, str(Path(logdir, "serving")), signatures=signature)


def main() -> None:
    model, dataset = Forecaster(768 if variant == "large" else 576), make_dataset()
    batches, watch = iter(dataset), bench.Stopwatch(logdir)
    for step in range(bench.WARMUP + bench.STEPS):
        if step == bench.WARMUP:
            tf.profiler.experimental.start(logdir)
            watch.start()
        x, y = next(iter(dataset)) if variant == "fresh" else next(batches)
        rate = 0.01 * 0.99**step
        train_step(model, x, y, rate if variant == "schedule" else tf.constant(rate)).numpy()
        if variant == "durable":
            publish(model)
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()


if __name__ == "__main__":
    main()
