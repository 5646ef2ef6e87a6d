"""Score sleep stages from EEG epochs with Keras fit on JAX."""

import copy
from collections.abc import Iterator

import bench
import jax
import keras
import numpy as np
from scipy import signal

variant, logdir = bench.parse_args(
    "base", "large", "filtered", "trimmed", "recurrent", "copied", "thresholds"
)
BATCH, LENGTH, CHANNELS, STAGES = 32, 256, 8, 5
rng = np.random.default_rng(0)
EPOCHS = rng.standard_normal((256, LENGTH, CHANNELS), np.float32)


def bandpass(trace: np.ndarray) -> np.ndarray:
    sections = signal.butter(4, (0.5, 30), "bandpass", fs=100, output="sos")
    return signal.sosfiltfilt(sections, trace)


def read_epochs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    while True:
        x = EPOCHS[rng.integers(0, len(EPOCHS), BATCH)]
        if variant == "filtered":
            x = np.apply_along_axis(bandpass, 1, x).astype(np.float32)
        if variant == "trimmed":
            x = x[:, : rng.integers(LENGTH - 64, LENGTH)]
        yield x, rng.random((BATCH, LENGTH, STAGES))[:, : x.shape[1]].round().astype(np.float32)


class KeepLatest(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.model.jax_state_sync()
        self.latest = copy.deepcopy(self.model)


def build_model(width: int) -> keras.Model:
    x = inputs = keras.Input((None, CHANNELS))
    for _ in range(3):
        x = keras.layers.Conv1D(width, 7, padding="same", activation="relu")(x)
    if variant == "recurrent":
        x = keras.layers.Bidirectional(keras.layers.LSTM(128, return_sequences=True))(x)
    return keras.Model(inputs, keras.layers.Dense(STAGES, activation="sigmoid")(x))


def main() -> None:
    model = build_model(80 if variant == "large" else 64)
    metrics = []
    if variant == "thresholds":
        metrics.append(keras.metrics.Precision(thresholds=np.geomspace(0.01, 0.99, 600).tolist()))
    model.compile("adam", "binary_crossentropy", metrics=metrics)
    data = read_epochs()
    callbacks = [KeepLatest()] if variant == "copied" else []
    model.fit(data, steps_per_epoch=bench.WARMUP, callbacks=callbacks, shuffle=False, verbose=0)
    watch = bench.Stopwatch(logdir)
    jax.profiler.start_trace(logdir)
    watch.start()
    model.fit(data, steps_per_epoch=bench.STEPS, callbacks=callbacks, shuffle=False, verbose=0)
    jax.block_until_ready([weight.value for weight in model.weights])
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
