"""Forecast household electricity use from smart-meter windows with Keras on JAX."""

import tempfile
from pathlib import Path

import jax
import keras
import numpy as np
import pandas as pd
from bench import STEPS, WARMUP, Stopwatch, parse_args

WINDOW, HORIZON, BATCH = 96, 12, 256
Batch = tuple[np.ndarray, np.ndarray]


class Windows(keras.utils.PyDataset):
    def __init__(self, readings: np.ndarray, size: int) -> None:
        super().__init__()
        self.readings, self.size = readings, size

    def __len__(self) -> int:
        return WARMUP + STEPS

    def __getitem__(self, index: int) -> Batch:
        rows = self.readings[index * self.size : (index + 1) * self.size]
        return rows[:, :WINDOW], rows[:, WINDOW:]


class GapFilledWindows(Windows):
    def __getitem__(self, index: int) -> Batch:
        past, future = super().__getitem__(index)
        frame = pd.DataFrame(past).apply(lambda row: row.where(row > 0.05).interpolate(), axis=1)
        return frame.fillna(0).to_numpy(np.float32), future


class Profile(keras.callbacks.Callback):
    def __init__(self, logdir: str) -> None:
        super().__init__()
        self.logdir, self.watch = logdir, Stopwatch(logdir)

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        if batch == WARMUP - 1:
            jax.block_until_ready(logs)
            jax.profiler.start_trace(self.logdir)
            self.watch.start()
        elif batch == WARMUP + STEPS - 1:
            jax.block_until_ready(logs)
            self.watch.stop()
            jax.profiler.stop_trace()
            self.watch.save()


class PeakError(keras.callbacks.Callback):
    def __init__(self, readings: np.ndarray) -> None:
        super().__init__()
        self.readings, self.errors = readings, []

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        predicted = self.model.predict(self.readings[:, :WINDOW], verbose=0)
        self.errors.append(np.abs(predicted.max(1) - self.readings[:, WINDOW:].max(1)).mean())


class RobustScale(keras.layers.Layer):
    def call(self, x: jax.Array) -> jax.Array:
        return x - keras.ops.median(x, axis=-1, keepdims=True)


def build_model(width: int, robust: bool) -> keras.Model:
    inputs = keras.Input((WINDOW,))
    x = keras.layers.Dense(width)(inputs)
    for _ in range(4):
        y = RobustScale()(x) if robust else x
        y = keras.layers.Dense(width, activation="relu")(y)
        x = x + keras.layers.Dense(width)(y)
    return keras.Model(inputs, keras.layers.Dense(HORIZON)(x))


def main() -> None:
    variant, logdir = parse_args("base", "large", "gaps", "peaks", "backup", "debug", "robust")
    keras.utils.set_random_seed(4)
    size = 448 if variant == "large" else BATCH
    shape = ((WARMUP + STEPS) * size, WINDOW + HORIZON)
    readings = np.random.default_rng(4).gamma(2.0, 0.3, shape).astype(np.float32)
    data = (GapFilledWindows if variant == "gaps" else Windows)(readings, size)
    model = build_model(384, robust=variant == "robust")
    model.compile(
        keras.optimizers.Adam(3e-4),
        "huber",
        metrics=["mae"],
        run_eagerly=variant == "debug",
        jit_compile=variant != "debug",
    )
    with tempfile.TemporaryDirectory() as workdir:
        callbacks = []
        if variant == "peaks":
            callbacks.append(PeakError(readings[:3072]))
        if variant == "backup":
            path = Path(workdir, "latest.keras")
            callbacks.append(keras.callbacks.ModelCheckpoint(path, save_freq=1))
        model.fit(data, shuffle=False, verbose=0, callbacks=[*callbacks, Profile(logdir)])


if __name__ == "__main__":
    main()
