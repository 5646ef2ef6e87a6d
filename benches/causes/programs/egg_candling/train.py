"""Spot cracked eggs in candling images with a custom TensorFlow loop."""

import tempfile

import bench
import keras
import numpy as np
import tensorflow as tf
from scipy import ndimage

SIZE, BATCH, EGGS = 32, 32, 256


def decode_scan(data: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    scan = tf.io.decode_png(data, channels=3)
    return tf.image.resize(scan, (SIZE, SIZE)) / 255, label


def spin(image: np.ndarray) -> np.ndarray:
    enlarged = ndimage.zoom(image, (2, 2, 1))
    return ndimage.rotate(enlarged, np.random.uniform(0, 360), reshape=False)[::2, ::2]


def augment(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.ensure_shape(tf.numpy_function(spin, [image], tf.float32), image.shape), label


def make_dataset(variant: str) -> tf.data.Dataset:
    rng = np.random.default_rng(0)
    images = rng.random((EGGS, SIZE, SIZE, 3), np.float32)
    labels = rng.integers(2, size=EGGS)
    if variant == "scans":
        scans = tf.cast(255 * tf.image.resize(images[:BATCH], (512, 512)), tf.uint8)
        files = [tf.io.encode_png(scan, compression=1) for scan in scans]
        dataset = tf.data.Dataset.from_tensor_slices((files, labels[:BATCH])).map(decode_scan)
    else:
        dataset = tf.data.Dataset.from_tensor_slices((images, labels))
    if variant == "turned":
        dataset = dataset.map(augment)
    return dataset.repeat().batch(BATCH, drop_remainder=True).prefetch(2)


class Trainer:
    def __init__(self, width: int, pooled: bool) -> None:
        self.model = keras.Sequential(
            [
                keras.Input((SIZE, SIZE, 3)),
                keras.layers.Conv2D(width, 3, 2 if pooled else 1, "same", activation="relu"),
                keras.layers.Conv2D(width, 3, padding="same", activation="relu"),
                keras.layers.Conv2D(width, 3, padding="same", activation="relu"),
                keras.layers.GlobalAveragePooling2D(),
                keras.layers.Dense(2),
            ]
        )
        self.optimizer = keras.optimizers.SGD(0.01, momentum=0.9)

    @tf.function
    def train_step(self, images: tf.Tensor, labels: tf.Tensor, weight: float) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.model(images))
            loss = weight * tf.reduce_mean(losses)
        variables = self.model.trainable_variables
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    def log_distributions(self, step: int) -> None:
        for variable in self.model.trainable_variables + self.optimizer.variables[2:]:
            tf.summary.histogram(variable.path, variable.value, step=step)
        tf.summary.flush()


def main() -> None:
    variant, logdir = bench.parse_args("base", "wide", "scans", "turned", "ramp", "board", "fine")
    trainer = Trainer(40 if variant == "wide" else 32, pooled=variant != "fine")
    batches, watch = iter(make_dataset(variant)), bench.Stopwatch(logdir)
    with (
        tempfile.TemporaryDirectory() as folder,
        tf.summary.create_file_writer(folder).as_default(),
    ):
        for step in range(bench.WARMUP + bench.STEPS):
            if step == bench.WARMUP:
                tf.profiler.experimental.start(logdir)
                watch.start()
            weight = min(1.0, (step + 1) / 100) if variant == "ramp" else 1.0
            loss = trainer.train_step(*next(batches), weight)
            if variant == "board":
                trainer.log_distributions(step)
        watch.stop()
        tf.profiler.experimental.stop()
    watch.save()
    print(f"loss {loss:.4f}")


if __name__ == "__main__":
    main()
