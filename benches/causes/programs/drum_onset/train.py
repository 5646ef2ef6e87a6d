"""Mark drum hits in short audio clips."""

import time

import bench
import jax
import keras
import numpy as np
from keras import layers, ops
from scipy import signal

BATCH, FRAMES, BANDS = 32, 256, 32
variant, logdir = bench.parse_args(
    "base", "large", "studio", "trimmed", "clipped", "floor", "dashboard"
)
rng = np.random.default_rng(0)
clips = rng.standard_normal((4 * BATCH, FRAMES, BANDS), np.float32)


class NoiseFloor(keras.Layer):
    def call(self, x: jax.Array) -> jax.Array:
        level = ops.median if variant == "floor" else ops.mean
        return x - level(x, axis=1, keepdims=True)


def build_model(width: int) -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((None, BANDS)),
            layers.Dense(width, activation="relu"),
            NoiseFloor(),
            layers.Conv1D(width, 3, padding="same", activation="relu"),
            layers.Dense(1),
        ]
    )
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def match_rate(x: np.ndarray) -> np.ndarray:
    return np.stack([signal.resample_poly(clip, 4410, 4409)[:FRAMES] for clip in x])


def load_clips(step: int) -> tuple[np.ndarray, np.ndarray]:
    x = clips[rng.integers(len(clips), size=BATCH)]
    if variant == "studio":
        x = match_rate(x)
    if variant == "trimmed":
        x = x[:, : FRAMES - 7 * step % 40]
    return x, (x[..., :1] > 1).astype(np.float32)


def constrain(model: keras.Model) -> None:
    weights = model.get_weights()
    model.set_weights([np.vectorize(lambda v: max(-1.0, min(1.0, v)))(w) for w in weights])


class Dashboard:
    def __init__(self, min_interval: float = 0.12) -> None:
        self.min_interval, self.sent = min_interval, 0.0

    def publish(self, step: int, loss: float) -> None:
        time.sleep(max(0.0, self.sent + self.min_interval - time.monotonic()))
        print(f"step {step} loss {loss:.4f}", flush=True)
        self.sent = time.monotonic()


def main() -> None:
    model = build_model(192 if variant == "large" else 144)
    dashboard, watch = Dashboard(), bench.Stopwatch(logdir)
    for step in range(bench.WARMUP + bench.STEPS):
        if step == bench.WARMUP:
            jax.profiler.start_trace(logdir)
            watch.start()
        loss = float(model.train_on_batch(*load_clips(step)))
        if variant == "clipped":
            constrain(model)
        if variant == "dashboard":
            dashboard.publish(step, loss)
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
