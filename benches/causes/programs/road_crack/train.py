"""Spot cracks in photographs of road surfaces."""

from pathlib import Path

import bench
import keras
import numpy as np
import tensorflow as tf
from keras import layers
from scipy import ndimage

BATCH, SIZE = 32, 48
variant, logdir = bench.parse_args("base", "large", "survey", "warp", "board", "checked", "widen")
rng = np.random.default_rng(0)


def load_photo(png: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.image.resize(tf.io.decode_png(png, channels=3), (SIZE, SIZE)) / 255, label


def bend(image: np.ndarray) -> np.ndarray:
    shift = ndimage.gaussian_filter(rng.normal(size=(3, *image.shape)), (0, 4, 4, 0))
    return ndimage.map_coordinates(image, np.indices(image.shape) + 8 * shift, order=3)


def augment(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    if variant == "warp":
        image = tf.ensure_shape(tf.numpy_function(bend, [image], tf.float32), image.shape)
    return tf.image.random_flip_left_right(image), label


def make_dataset() -> tf.data.Dataset:
    side = 640 if variant == "survey" else SIZE
    pngs = [
        tf.io.encode_png(rng.integers(32, size=(side, side, 3), dtype=np.uint8)) for _ in range(4)
    ]
    photos = tf.data.Dataset.from_tensor_slices((pngs, [0, 1, 0, 1])).repeat()
    return photos.map(load_photo).map(augment).batch(BATCH, drop_remainder=True).prefetch(1)


def build_model(width: int) -> keras.Model:
    window = 11 if variant == "widen" else 3
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            layers.Conv2D(width, 3, strides=2, activation="relu", name="stem"),
            layers.Conv2D(width, window, padding="same", activation="relu", name="context"),
            layers.Conv2D(2 * width, 3, strides=2, activation="relu", name="reduce"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(2, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


class WeightLog(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.writer = tf.summary.create_file_writer(str(Path(logdir, "weights")))

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        with self.writer.as_default(step=batch):
            for weight in self.model.weights:
                tf.summary.histogram(weight.path, weight.value, buckets=100)
        self.writer.flush()


class HoldOut(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.photos = make_dataset().take(10).cache()

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        self.loss = self.model.evaluate(self.photos, verbose=0)


class Profile(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        if batch == bench.WARMUP - 1:
            self.watch = bench.Stopwatch(logdir)
            tf.profiler.experimental.start(logdir)
            self.watch.start()
        if batch == bench.WARMUP + bench.STEPS - 1:
            self.watch.stop()
            tf.profiler.experimental.stop()
            self.watch.save()


def main() -> None:
    model = build_model(56 if variant == "large" else 40)
    callbacks = [WeightLog()] if variant == "board" else [HoldOut()] if variant == "checked" else []
    steps = bench.WARMUP + bench.STEPS
    model.fit(make_dataset(), steps_per_epoch=steps, callbacks=[*callbacks, Profile()], verbose=0)


if __name__ == "__main__":
    main()
