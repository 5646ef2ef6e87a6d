"""Estimate an engine's remaining life from sensor windows with a tf.function loop."""

import time

import bench
import keras
import numpy as np
import tensorflow as tf

variant, logdir = bench.parse_args(
    "base", "large", "bucket", "reshuffle", "averaged", "despike", "precise"
)
BATCH, LENGTH, SENSORS = 32, 256, 16
DTYPE = "float64" if variant == "precise" else "float32"
keras.config.set_dtype_policy(DTYPE)
rng = np.random.default_rng(0)
WINDOWS = rng.standard_normal((256, LENGTH, SENSORS)).astype(DTYPE)


def download_window(index: np.int64) -> np.ndarray:
    time.sleep(0.005)  # Round trip to the object store.
    return WINDOWS[index]


def make_dataset() -> tf.data.Dataset:
    windows = tf.constant(WINDOWS)

    def load_window(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if variant == "bucket":
            window = tf.numpy_function(download_window, [index], DTYPE)
            window.set_shape((LENGTH, SENSORS))
        else:
            window = windows[index]
        return window, tf.reduce_mean(window)

    data = tf.data.Dataset.range(len(WINDOWS)).repeat().map(load_window)
    data = data.shuffle(6000 if variant == "reshuffle" else 64)
    return data.batch(BATCH, drop_remainder=True).prefetch(2)


class MedianFilter(keras.layers.Layer):
    def call(self, x: tf.Tensor) -> tf.Tensor:
        frames = tf.signal.frame(x, 41, 1, pad_end=True, axis=1)
        return tf.sort(frames, axis=2)[:, :, 20]


def build_model(width: int) -> keras.Model:
    x = inputs = keras.Input((LENGTH, SENSORS), dtype=DTYPE)
    if variant == "despike":
        x = MedianFilter()(x)
    for _ in range(4):
        x = keras.layers.Conv1D(width, 5, padding="same", activation="relu")(x)
    x = keras.layers.GlobalAveragePooling1D()(x)
    for _ in range(3):
        x = keras.layers.Dense(384, activation="relu")(x)
    return keras.Model(inputs, keras.layers.Dense(1)(x))


model = build_model(80 if variant == "large" else 64)
optimizer = keras.optimizers.Adam()
optimizer.build(model.trainable_variables)


@tf.function
def train_step(windows: tf.Tensor, life: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(windows)[:, 0] - life) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


def average_weights(history: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.mean(versions, axis=0) for versions in zip(*history, strict=True)]


def main() -> None:
    data = make_dataset()
    batches = iter(data)
    if variant == "averaged":
        history = [model.get_weights() for _ in range(150)]
        teacher = keras.models.clone_model(model)

    def run(step: int) -> tf.Tensor:
        with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
            loss = train_step(*next(iter(data) if variant == "reshuffle" else batches))
            if variant == "averaged":
                history[step % len(history)] = model.get_weights()
                teacher.set_weights(average_weights(history))
            return loss

    for step in range(bench.WARMUP):
        run(step).numpy()
    watch = bench.Stopwatch(logdir)
    tf.profiler.experimental.start(logdir)
    watch.start()
    for step in range(bench.WARMUP, bench.WARMUP + bench.STEPS):
        loss = run(step)
    loss.numpy()
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()


if __name__ == "__main__":
    main()
