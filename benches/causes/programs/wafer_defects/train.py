"""Find defects on wafer maps with a residual CNN, using Keras fit on TensorFlow."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from bench import STEPS, WARMUP, Stopwatch, parse_args
from keras import layers

variant, logdir = parse_args("base", "broad", "eager", "lrn", "balance", "backup", "warp")
BATCH, SIDE = 16, 32
maps = np.random.default_rng(0).random((256, SIDE, SIDE, 3), np.float32)


def straighten(image, label):
    large = tf.image.resize(image, (384, 384), "lanczos5")
    return tf.image.resize(tf.roll(large, 7, 0), (SIDE, SIDE), "area"), label


def wafers():
    data = tf.data.Dataset.from_tensor_slices((maps, np.arange(256) % 9)).repeat()
    if variant == "balance":
        data = data.filter(lambda _, label: tf.random.uniform(()) < 0.007)
    if variant == "warp":
        data = data.map(straighten)
    return data.batch(BATCH, drop_remainder=True).prefetch(1)


def network():
    width, blocks = (40, 2) if variant == "broad" else (32, 3)
    image = keras.Input((SIDE, SIDE, 3))
    x = layers.Conv2D(width, 3, padding="same", activation="relu")(image)
    if variant == "lrn":
        x = layers.Lambda(lambda t: tf.nn.lrn(t, 31, beta=0.6), name="lateral")(x)
    x = layers.MaxPooling2D()(x)
    for _ in range(blocks):
        x = x + layers.Conv2D(width, 3, padding="same", activation="relu")(x)
    return keras.Model(image, layers.Dense(9)(layers.GlobalAveragePooling2D()(x)))


def main():
    model, watch = network(), Stopwatch(logdir)

    def begin(batch, logs):
        if batch == WARMUP:
            tf.profiler.experimental.start(logdir)
            watch.start()

    def end(logs):
        watch.stop()
        tf.profiler.experimental.stop()

    if variant == "eager":
        tf.config.run_functions_eagerly(True)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    callbacks = [keras.callbacks.LambdaCallback(on_train_batch_begin=begin, on_train_end=end)]
    if variant == "backup":
        callbacks.append(keras.callbacks.BackupAndRestore(Path(logdir, "backup"), save_freq=1))
    model.fit(wafers(), steps_per_epoch=WARMUP + STEPS, callbacks=callbacks, verbose=0)
    watch.save()


if __name__ == "__main__":
    main()
