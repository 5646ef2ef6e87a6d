"""Tell frog species apart in short pond recordings, with Keras on JAX."""

import json
import time
from pathlib import Path

import bench
import jax
import keras
import numpy as np
from scipy import signal

FRAMES, BANDS, SPECIES, BATCH, CLIPS = 128, 64, 12, 32, 64


class Clips(keras.utils.PyDataset):
    def __init__(self, variant: str, batches: int) -> None:
        super().__init__()
        rng = np.random.default_rng(0)
        self.variant, self.batches = variant, batches
        self.waves = rng.standard_normal((CLIPS, 96_000), np.float32)
        self.features = np.stack([log_spectrum(wave) for wave in self.waves])
        self.species = rng.integers(SPECIES, size=CLIPS)

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        ids = (index * BATCH + np.arange(BATCH)) % CLIPS
        if self.variant == "raw":
            return np.stack([log_spectrum(self.waves[i]) for i in ids]), self.species[ids]
        if self.variant == "remote":
            return np.stack([self.fetch_clip(i) for i in ids]), self.species[ids]
        return self.features[ids], self.species[ids]

    def fetch_clip(self, index: int) -> np.ndarray:
        """Stand in for one round trip to the object store."""
        time.sleep(0.004)
        return self.features[index]


def log_spectrum(wave: np.ndarray) -> np.ndarray:
    wave = signal.resample_poly(wave, 147, 160)
    power = np.abs(signal.stft(wave, nperseg=2048, noverlap=1536)[2]) ** 2
    return np.log(power[:1024, :FRAMES].reshape(BANDS, -1, FRAMES).mean(axis=1).T + 1e-6) / 8


class RunRecord(keras.callbacks.Callback):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        kernel = self.model.get_layer("stem").get_weights()[0]
        self.path.write_text(json.dumps({"batch": batch, "stem": kernel.tolist()}))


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


def build_model(variant: str) -> keras.Model:
    width = 192 if variant == "wide" else 160
    spectrum = keras.Input((FRAMES, BANDS))
    x = keras.layers.Conv1D(width, 5, 2, "same", activation="relu", name="stem")(spectrum)
    for _ in range(2):
        x = keras.layers.Conv1D(width, 3, padding="same", activation="relu")(x)
    collapse = keras.layers.Flatten if variant == "flat" else keras.layers.GlobalAveragePooling1D
    x = collapse()(x)
    x = keras.layers.Dense(1024, "relu", name="summary")(x)
    model = keras.Model(spectrum, keras.layers.Dense(SPECIES, "softmax")(x))
    model.compile("adam", "sparse_categorical_crossentropy", run_eagerly=variant == "inspect")
    return model


def main() -> None:
    variant, logdir = bench.parse_args("base", "wide", "raw", "remote", "record", "flat", "inspect")
    model = build_model(variant)
    callbacks = [RunRecord(Path(logdir, "run.json"))] if variant == "record" else []
    model.fit(Clips(variant, bench.WARMUP), callbacks=callbacks, verbose=0)
    model.fit(Clips(variant, bench.STEPS), callbacks=[*callbacks, Profile(logdir)], verbose=0)


if __name__ == "__main__":
    main()
