"""Tell a coin's mint from its photograph with Keras's fit on TensorFlow and tf.data."""

import bench
import keras
import numpy as np
import tensorflow as tf
from scipy import ndimage

VARIANT, LOGDIR = bench.parse_args("base", "wide", "photos", "spin", "debug", "board", "upscale")
BATCH, SIZE, MINTS = 16, 32, 8
TOTAL = bench.WARMUP + bench.STEPS


def load(photo: tf.Tensor, mint: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.image.resize(tf.io.decode_jpeg(photo, 3), (SIZE, SIZE)) / 255, mint


def turn(image: np.ndarray) -> np.ndarray:
    image = ndimage.zoom(image, (2, 2, 1), order=1)
    return ndimage.rotate(image, np.random.uniform(0, 360), reshape=False)[::2, ::2]


def augment(image: tf.Tensor, mint: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    if VARIANT == "spin":
        return tf.ensure_shape(tf.numpy_function(turn, [image], tf.float32), image.shape), mint
    return tf.image.random_flip_left_right(image), mint


def make_dataset() -> tf.data.Dataset:
    pixels = np.random.default_rng(0).integers(256, size=(8, 640, 640, 3), dtype=np.uint8)
    photos = [tf.io.encode_jpeg(image) for image in pixels]
    dataset = tf.data.Dataset.from_tensor_slices((photos, np.arange(MINTS))).map(load)
    if VARIANT != "photos":
        dataset = dataset.cache()
    return dataset.repeat().map(augment).batch(BATCH, drop_remainder=True).prefetch(2)


def build_model() -> keras.Model:
    width = 32 if VARIANT == "wide" else 24
    layers = [keras.Input((SIZE, SIZE, 3)), keras.layers.Conv2D(width, 3, activation="relu")]
    if VARIANT == "upscale":
        layers.append(keras.layers.UpSampling2D(4, interpolation="bicubic"))
        layers.append(keras.layers.AveragePooling2D(4))
    layers += [keras.layers.Conv2D(2 * width, 3, s, activation="relu") for s in (2, 1, 1)]
    layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(MINTS)]
    model = keras.Sequential(layers)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, run_eagerly=VARIANT == "debug")
    return model


class Dashboard(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.writer = tf.summary.create_file_writer(f"{LOGDIR}/board")

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        with self.writer.as_default(step=batch):
            for weight in self.model.weights:
                tf.summary.histogram(weight.path, weight.value)


class Window(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.watch = bench.Stopwatch(LOGDIR)

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        if batch == bench.WARMUP - 1:
            tf.profiler.experimental.start(LOGDIR)
            self.watch.start()
        if batch == TOTAL - 1:
            self.watch.stop()
            tf.profiler.experimental.stop()
            self.watch.save()


def main() -> None:
    callbacks = [Dashboard(), Window()] if VARIANT == "board" else [Window()]
    build_model().fit(make_dataset(), steps_per_epoch=TOTAL, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    main()
