"""Score card payments with a residual MLP, using Keras fit on JAX."""

import zlib
from pathlib import Path

import jax
import keras
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args
from keras import layers, ops

variant, logdir = parse_args("base", "big_batch", "smote", "crosses", "dump", "rank", "ablate")
BATCH, WIDTH = (1024, 320) if variant == "big_batch" else (768, 384)
rng = np.random.default_rng(0)
payments = rng.standard_normal((8192, 40), np.float32)


def oversample(x):
    for i in range(128):
        nearest = np.linalg.norm(payments - x[i], axis=1).argsort()[1]
        x[i] = (x[i] + payments[nearest]) / 2
    return x


def cross_columns(x):
    for row in x:
        for j in range(24):
            row[j] += zlib.crc32(f"{row[j]:.1f}x{row[j + 1]:.1f}".encode()) % 97 / 97
    return x


def feed():
    while True:
        x = payments[rng.integers(len(payments), size=BATCH)]
        y = (x[:, :1] > 1).astype("float32")
        if variant == "smote":
            x = oversample(x)
        if variant == "crosses":
            x = cross_columns(x)
        yield x, y


class MedianMargin(keras.metrics.Mean):
    """Median margin of the scores over a sweep of decision costs."""

    def update_state(self, y_true, y_pred, sample_weight=None):
        bank = ops.linspace(0.0, 1.0, 192)[None]
        margins = ops.sort(y_pred * bank - y_true * bank**2, axis=0)
        super().update_state(ops.mean(margins[BATCH // 2] > 0))


class Exporter(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch % 5 == 1:
            for i, weight in enumerate(self.model.get_weights()):
                np.savetxt(Path(logdir, f"layer{i}.txt"), weight, fmt="%.5f")


class Importance(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if batch % 7 == 1:
            for column in range(8):
                x = payments[:BATCH].copy()
                x[:, column] = 0
                print(column, self.model.predict_on_batch(x).mean())


class Window(keras.callbacks.Callback):
    watch = Stopwatch(logdir)

    def on_train_batch_begin(self, batch, logs=None):
        if batch == WARMUP:
            jax.profiler.start_trace(logdir)
            self.watch.start()

    def on_train_batch_end(self, batch, logs=None):
        print(batch, float(logs["loss"]))
        if batch == WARMUP + STEPS - 1:
            self.watch.stop()
            jax.profiler.stop_trace()
            self.watch.save()


def main():
    features = keras.Input((40,))
    x = layers.Dense(WIDTH)(features)
    for _ in range(3):
        x = x + layers.Dense(WIDTH, activation="relu")(x)
    model = keras.Model(features, layers.Dense(1, activation="sigmoid")(x))
    metrics = [MedianMargin(name="margin")] if variant == "rank" else []
    model.compile("rmsprop", "binary_crossentropy", metrics=metrics)
    extra = {"dump": [Exporter()], "ablate": [Importance()]}.get(variant, [])
    model.fit(feed(), steps_per_epoch=WARMUP + STEPS, callbacks=[*extra, Window()], verbose=0)


if __name__ == "__main__":
    main()
