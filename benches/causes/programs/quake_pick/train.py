"""Pick the arrival of an earthquake in seismograms with Keras's train_on_batch on JAX."""

import queue
import subprocess
import sys
import threading
import time

import bench
import jax
import keras
import numpy as np
from scipy import signal

VARIANT, LOGDIR = bench.parse_args(
    "base", "wide", "ragged", "bandpass", "feeder", "usage", "grouped"
)
BATCH, SAMPLES, CHANNELS = 16, 512, 3
WIDTH = 56 if VARIANT == "wide" else 48
TOTAL = bench.WARMUP + bench.STEPS
TRACES = np.random.default_rng(0).standard_normal((TOTAL, BATCH, SAMPLES, CHANNELS), np.float32)
ARRIVALS = (TRACES[..., :1] > 2).astype(np.float32)
Batch = tuple[np.ndarray, np.ndarray]


def build_model() -> keras.Model:
    layers = [keras.Input((None, CHANNELS))]
    layers += [keras.layers.Conv1D(WIDTH, 7, padding="same", activation="relu") for _ in range(3)]
    if VARIANT == "grouped":
        layers.append(keras.layers.DepthwiseConv1D(15, padding="same"))
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def condition(traces: np.ndarray) -> np.ndarray:
    result = np.empty_like(traces)
    for station, channel in np.ndindex(BATCH, CHANNELS):
        sections = signal.butter(4, (1, 20), "bandpass", fs=100, output="sos")
        result[station, :, channel] = signal.sosfiltfilt(sections, traces[station, :, channel])
    return result


def get_batch(step: int) -> Batch:
    length = SAMPLES - step if VARIANT == "ragged" else SAMPLES
    x, y = TRACES[step, :, :length], ARRIVALS[step, :, :length]
    return condition(x) if VARIANT == "bandpass" else x, y


def request_batch(step: int) -> Batch:
    inbox: queue.Queue[Batch] = queue.Queue()
    threading.Timer(0.001, lambda: inbox.put(get_batch(step))).start()
    while inbox.empty():
        time.sleep(0.1)
    return inbox.get()


def run_details(loss: float) -> dict:
    command = [sys.executable, "-m", "platform"]
    return {"loss": loss, "host": subprocess.check_output(command, text=True).strip()}


def train(model: keras.Model, steps: range) -> list[dict]:
    history = []
    for step in steps:
        batch = request_batch(step) if VARIANT == "feeder" else get_batch(step)
        loss = model.train_on_batch(*batch)
        history.append(run_details(loss) if VARIANT == "usage" else {"loss": loss})
    return history


def main() -> None:
    model = build_model()
    train(model, range(bench.WARMUP))
    watch = bench.Stopwatch(LOGDIR)
    with jax.profiler.trace(LOGDIR):
        watch.start()
        train(model, range(bench.WARMUP, TOTAL))
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
