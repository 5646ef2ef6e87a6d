"""Spot defective welds in radiographs with Keras on TensorFlow, fed by tf.data."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from bench import STEPS, WARMUP, Stopwatch, parse_args
from scipy import ndimage

SIDE, BATCH, COUNT = 48, 10, 256
Example = tuple[tf.Tensor, tf.Tensor]


class Profile(keras.callbacks.Callback):
    def __init__(self, logdir: str) -> None:
        super().__init__()
        self.logdir, self.watch = logdir, Stopwatch(logdir)

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        if batch == WARMUP - 1:
            tf.profiler.experimental.start(self.logdir)
            self.watch.start()
        elif batch == WARMUP + STEPS - 1:
            self.watch.stop()
            tf.profiler.experimental.stop()
            self.watch.save()


class WeightHistograms(keras.callbacks.Callback):
    def __init__(self, directory: str) -> None:
        super().__init__()
        self.writer = tf.summary.create_file_writer(directory)

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        with self.writer.as_default(step=batch):
            for weight in self.model.weights:
                tf.summary.histogram(weight.path, weight.value, buckets=64)
        self.writer.flush()


class CloseSpeckle(keras.layers.Layer):
    def build(self, input_shape: tuple) -> None:
        self.element = self.add_weight((9, 9, input_shape[-1]), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        ones = (1, 1, 1, 1)
        return tf.nn.dilation2d(x, self.element, ones, "SAME", "NHWC", ones)


def read_plate(png: tf.Tensor, label: tf.Tensor) -> Example:
    plate = tf.io.decode_png(png, channels=1)
    return tf.image.resize(plate, (SIDE, SIDE)) / 255, label


def warp(image: np.ndarray) -> np.ndarray:
    big = ndimage.zoom(image[..., 0], 6)
    return ndimage.rotate(big, 7, reshape=False)[::6, ::6, None]


def tilt(image: tf.Tensor, label: tf.Tensor) -> Example:
    return tf.ensure_shape(tf.numpy_function(warp, [image], tf.float32), image.shape), label


def make_dataset(variant: str) -> tf.data.Dataset:
    rng = np.random.default_rng(6)
    labels = rng.integers(0, 2, COUNT).astype(np.float32)
    if variant == "plates":
        scans = rng.integers(0, 64, (8, 1200, 1200, 1), np.uint8)
        plates = [tf.io.encode_png(scan) for scan in scans]
        data = tf.data.Dataset.from_tensor_slices((plates, labels[:8])).repeat().map(read_plate)
    else:
        images = rng.random((COUNT, SIDE, SIDE, 1), np.float32)
        data = tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(COUNT).repeat()
    if variant == "tilted":
        data = data.map(tilt)
    return data.batch(BATCH, drop_remainder=True).prefetch(1)


def build_model(width: int, closing: bool) -> keras.Model:
    layers = [keras.Input((SIDE, SIDE, 1))]
    for filters, strides in ((width, 2), (width, 1), (2 * width, 2), (2 * width, 1)):
        layers.append(keras.layers.Conv2D(filters, 3, strides, "same", activation="relu"))
    if closing:
        layers.insert(2, CloseSpeckle())
    layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    return keras.Sequential(layers)


def main() -> None:
    variant, logdir = parse_args(
        "base", "wide", "plates", "tilted", "histograms", "closing", "stepwise"
    )
    keras.utils.set_random_seed(6)
    model = build_model(40 if variant == "wide" else 32, closing=variant == "closing")
    model.compile(
        keras.optimizers.AdamW(1e-3, global_clipnorm=1.0),
        keras.losses.BinaryCrossentropy(from_logits=True),
        metrics=["accuracy"],
        run_eagerly=variant == "stepwise",
        jit_compile=False,
    )
    with tempfile.TemporaryDirectory() as workdir:
        callbacks = [WeightHistograms(workdir)] if variant == "histograms" else []
        model.fit(
            make_dataset(variant),
            steps_per_epoch=WARMUP + STEPS,
            shuffle=False,
            verbose=0,
            callbacks=[*callbacks, Profile(logdir)],
        )


if __name__ == "__main__":
    main()
