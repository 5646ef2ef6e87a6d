"""Tell a wine's region from its chemical assay with Keras's fit on the JAX back end."""

from pathlib import Path

import bench
import jax
import keras
import numpy as np
import pandas as pd

VARIANT, LOGDIR = bench.parse_args("base", "wide", "sheet", "impute", "backup", "probe", "journal")
BATCH, FEATURES, REGIONS = 1024, 48, 16
TOTAL = bench.WARMUP + bench.STEPS
rng = np.random.default_rng(0)
ASSAYS = rng.random((TOTAL * BATCH, FEATURES), np.float32)
ORIGINS = ASSAYS[:, :REGIONS].argmax(1).astype(np.int32)


def fill_gaps(x: np.ndarray, regions: np.ndarray) -> np.ndarray:
    groups = pd.DataFrame(x).groupby(regions % 4)
    return groups.transform(lambda column: column.fillna(float(column.median()))).to_numpy()


class Assays(keras.utils.PyDataset):
    def __init__(self) -> None:
        super().__init__()
        self.path = Path(LOGDIR, "assays.csv")
        if VARIANT == "sheet":
            pd.DataFrame(ASSAYS).to_csv(self.path, index=False)

    def __len__(self) -> int:
        return TOTAL

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(index * BATCH, (index + 1) * BATCH)
        table = pd.read_csv(self.path).to_numpy(np.float32) if VARIANT == "sheet" else ASSAYS
        x, y = table[rows], ORIGINS[rows]
        return fill_gaps(x, y) if VARIANT == "impute" else x, y


class Progress(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list = []

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        if VARIANT == "probe":
            self.entries.append(self.agreement())
        if VARIANT == "journal":
            self.note_head()

    def agreement(self) -> float:
        scores = self.model.predict(ASSAYS[:2048], verbose=0)
        return float((scores.argmax(1) == ORIGINS[:2048]).mean())

    def note_head(self) -> None:
        np.savetxt(Path(LOGDIR, "kernel.txt"), self.model.layers[1].get_weights()[0])


class Window(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.watch = bench.Stopwatch(LOGDIR)

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        if batch == bench.WARMUP - 1:
            jax.block_until_ready(logs)
            jax.profiler.start_trace(LOGDIR)
            self.watch.start()
        if batch == TOTAL - 1:
            jax.block_until_ready(logs)
            self.watch.stop()
            jax.profiler.stop_trace()
            self.watch.save()


def main() -> None:
    width = 512 if VARIANT == "wide" else 448
    hidden = [keras.layers.Dense(width, activation="relu") for _ in range(4)]
    model = keras.Sequential([keras.Input((FEATURES,)), *hidden, keras.layers.Dense(REGIONS)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    callbacks = []
    if VARIANT in ("probe", "journal"):
        callbacks.append(Progress())
    if VARIANT == "backup":
        callbacks.append(keras.callbacks.ModelCheckpoint(Path(LOGDIR, "m.keras"), save_freq=1))
    model.fit(Assays(), callbacks=[*callbacks, Window()], shuffle=False, verbose=0)


if __name__ == "__main__":
    main()
