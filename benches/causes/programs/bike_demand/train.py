"""Predict whether a bike dock runs empty within the hour, with Keras on JAX."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import bench
import jax
import keras
import numpy as np
import pandas as pd

FEATURES, BATCH = 48, 1024
Batch = tuple[np.ndarray, np.ndarray]


class Profile(keras.callbacks.Callback):
    def __init__(self, logdir: str) -> None:
        super().__init__()
        self.logdir, self.watch = logdir, bench.Stopwatch(logdir)

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        jax.profiler.start_trace(self.logdir)
        self.watch.start()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.watch.stop()
        jax.profiler.stop_trace()
        self.watch.save()


class DockForecast(keras.callbacks.Callback):
    def __init__(self, docks: np.ndarray) -> None:
        super().__init__()
        self.docks, self.forecasts = docks, []

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.forecasts.append([self.model.predict(dock[None], verbose=0) for dock in self.docks])


def array_batches(table: np.ndarray) -> Iterator[Batch]:
    while True:
        for rows in table.reshape(-1, BATCH, FEATURES + 1):
            yield rows[:, :-1], rows[:, -1:]


def frame_batches(frame: pd.DataFrame) -> Iterator[Batch]:
    while True:
        rows = np.stack([row.fillna(0.0).to_numpy() for _, row in frame.sample(BATCH).iterrows()])
        yield rows[:, :-1], rows[:, -1:]


def export_batches(path: Path) -> Iterator[Batch]:
    while True:
        rows = pd.read_csv(path, dtype=np.float32).sample(BATCH).to_numpy()
        yield rows[:, :-1], rows[:, -1:]


def build_model(variant: str) -> keras.Model:
    hidden = [keras.layers.Dense(352, "relu") for _ in range(5 if variant == "deep" else 4)]
    model = keras.Sequential([keras.Input((FEATURES,)), *hidden, keras.layers.Dense(1, "sigmoid")])
    cuts = np.geomspace(1e-4, 0.999, 20_000).tolist()
    metrics = [keras.metrics.AUC(thresholds=cuts)] if variant == "curve" else []
    model.compile("adam", "binary_crossentropy", metrics=metrics)
    return model


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "deep", "frame", "export", "forecast", "backup", "curve"
    )
    table = np.random.default_rng(0).random((24 * BATCH, FEATURES + 1), np.float32)
    table[:, -1] = table[:, 0] > 0.5
    model = build_model(variant)
    with tempfile.TemporaryDirectory() as folder:
        batches, callbacks = array_batches(table), []
        if variant == "frame":
            batches = frame_batches(pd.DataFrame(table))
        if variant == "export":
            pd.DataFrame(table).to_csv(Path(folder, "docks.csv"), index=False)
            batches = export_batches(Path(folder, "docks.csv"))
        if variant == "forecast":
            callbacks.append(DockForecast(table[:3, :-1]))
        if variant == "backup":
            callbacks.append(keras.callbacks.ModelCheckpoint(Path(folder, "m.keras"), save_freq=1))
        for steps, extra in (bench.WARMUP, []), (bench.STEPS, [Profile(logdir)]):
            model.fit(
                batches,
                steps_per_epoch=steps,
                callbacks=callbacks + extra,
                shuffle=False,
                verbose=0,
            )


if __name__ == "__main__":
    main()
