"""Classify shop-shelf photos by stock level with Keras fit and tf.data."""

import bench
import keras
import numpy as np
import tensorflow as tf
from scipy import ndimage

variant, logdir = bench.parse_args(
    "base", "large", "originals", "tilt", "debug", "histograms", "upsampled"
)
BATCH, SIDE = 32, 48
rng = np.random.default_rng(0)


def load_photo(data: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.io.decode_png(data, channels=3)
    return tf.image.resize(image, (SIDE, SIDE)) / 255.0, label


def tilt_camera(image: np.ndarray) -> np.ndarray:
    zoomed = ndimage.zoom(image, (1.5, 1.5, 1), order=3)
    turned = ndimage.rotate(zoomed, rng.uniform(-10, 10), reshape=False)
    return turned[12:-12, 12:-12]


def augment(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    if variant == "tilt":
        image = tf.numpy_function(tilt_camera, [image], tf.float32)
        image.set_shape((SIDE, SIDE, 3))
    return tf.image.random_flip_left_right(image), label


def make_dataset() -> tf.data.Dataset:
    side = 640 if variant == "originals" else SIDE
    photos = [tf.io.encode_png(rng.integers(0, 32, (side, side, 3), np.uint8)) for _ in range(4)]
    data = tf.data.Dataset.from_tensor_slices((photos, [0, 1, 2, 3])).repeat()
    return data.map(load_photo).map(augment).batch(BATCH, drop_remainder=True).prefetch(2)


def build_model(width: int) -> keras.Model:
    x = inputs = keras.Input((SIDE, SIDE, 3))
    if variant == "upsampled":
        x = keras.layers.Resizing(112, 112, name="to_backbone_size")(x)
    for filters, stride in ((width, 2), (width, 1), (2 * width, 2), (2 * width, 1)):
        x = keras.layers.Conv2D(filters, 3, stride, padding="same", activation="relu")(x)
    x = keras.layers.GlobalAveragePooling2D()(x)
    for _ in range(3):
        x = keras.layers.Dense(256, activation="relu")(x)
    return keras.Model(inputs, keras.layers.Dense(4, activation="softmax")(x))


class WeightHistograms(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.writer = tf.summary.create_file_writer(f"{logdir}/summaries")

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        with self.writer.as_default(step=batch):
            for weight in self.model.trainable_weights:
                tf.summary.histogram(weight.path, weight.value)
        self.writer.flush()


def main() -> None:
    model = build_model(40 if variant == "large" else 32)
    model.compile("adam", "sparse_categorical_crossentropy", run_eagerly=variant == "debug")
    data = make_dataset()
    callbacks = [WeightHistograms()] if variant == "histograms" else []
    model.fit(data, steps_per_epoch=bench.WARMUP, callbacks=callbacks, verbose=0)
    watch = bench.Stopwatch(logdir)
    tf.profiler.experimental.start(logdir)
    watch.start()
    model.fit(data, steps_per_epoch=bench.STEPS, callbacks=callbacks, verbose=0)
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()


if __name__ == "__main__":
    main()
