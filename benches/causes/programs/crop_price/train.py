"""Forecast wholesale crop prices from market features with Keras fit on JAX."""

import bench
import jax
import keras
import numpy as np
import pandas as pd

variant, logdir = bench.parse_args("base", "large", "csv", "backup", "scored", "unjitted", "knots")
BATCH, FEATURES = 1024, 256
rng = np.random.default_rng(0)
TABLE = rng.standard_normal((4 * BATCH, FEATURES + 1), np.float32)


class MarketDays(keras.utils.PyDataset):
    def __init__(self) -> None:
        super().__init__()
        self.path = f"{logdir}/markets.csv"
        if variant == "csv":
            pd.DataFrame(TABLE).to_csv(self.path, index=False)

    def __len__(self) -> int:
        return 64

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        table = pd.read_csv(self.path).to_numpy(np.float32) if variant == "csv" else TABLE
        rows = table[index % 4 * BATCH :][:BATCH]
        return rows[:, 1:], rows[:, :1]


class SplineFeatures(keras.layers.Layer):
    def build(self, shape: tuple) -> None:
        self.heights = self.add_weight(shape=(shape[-1], 96), name="heights")

    def call(self, x: jax.Array) -> jax.Array:
        basis = keras.ops.softmax(-((x[..., None] - keras.ops.linspace(-3, 3, 96)) ** 2))
        return x + keras.ops.sum(basis * self.heights, axis=-1)


class HoldoutError(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.model.jax_state_sync()
        predictions = np.concatenate([self.model(rows[:, 1:]) for rows in np.split(TABLE, 8)])
        print(batch, np.abs(predictions - TABLE[:, :1]).mean())


def build_model(width: int) -> keras.Model:
    x = inputs = keras.Input((FEATURES,))
    if variant == "knots":
        x = SplineFeatures()(x)
    for _ in range(4):
        x = keras.layers.Dense(width, activation="gelu")(x)
        x = keras.layers.LayerNormalization()(x)
    return keras.Model(inputs, keras.layers.Dense(1)(x))


def main() -> None:
    model = build_model(512 if variant == "large" else 384)
    model.compile("adam", "huber", jit_compile=variant != "unjitted")
    data, callbacks = MarketDays(), []
    if variant == "backup":
        callbacks.append(keras.callbacks.ModelCheckpoint(f"{logdir}/last.keras", save_freq=1))
    if variant == "scored":
        callbacks.append(HoldoutError())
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
