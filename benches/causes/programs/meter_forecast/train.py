"""Forecast electricity demand with N-BEATS blocks, using Keras train_on_batch on JAX."""

from datetime import datetime, timedelta

import jax
import keras
import numpy as np
import psutil
from bench import STEPS, WARMUP, Stopwatch, parse_args
from keras import layers, ops

variant, logdir = parse_args("base", "stacks", "dates", "recompile", "clone", "lstsq", "throttle")
BATCH, PAST, AHEAD = 768, 96, 24
rng = np.random.default_rng(0)
demand = rng.standard_normal(50_000, np.float32)
stamps = [f"{datetime(2020, 1, 1) + timedelta(hours=h):%d/%m/%Y %H:%M}" for h in range(50_000)]


class Detrend(layers.Layer):
    def call(self, x):
        basis = ops.cos(ops.outer(ops.linspace(0.0, 3.14, PAST), ops.arange(20.0)))
        fit = ops.vectorized_map(lambda r: ops.lstsq(basis * (1 + r[:, None] ** 2), r), x)
        return x - fit @ basis.T


def build():
    residual = history = keras.Input((PAST,))
    if variant == "lstsq":
        residual = Detrend()(residual)
    width, blocks = (320, 4) if variant == "stacks" else (576, 2)
    parts = []
    for _ in range(blocks):
        h = layers.Dense(width, activation="relu")(residual)
        h = layers.Dense(width, activation="relu")(h)
        residual = residual - layers.Dense(PAST)(h)
        parts.append(layers.Dense(AHEAD)(h))
    return keras.Model(history, layers.Add()(parts))


def weekend_flags(starts):
    return np.array(
        [
            [datetime.strptime(s, "%d/%m/%Y %H:%M").weekday() > 4 for s in stamps[i : i + 72 : 24]]
            for i in starts
        ]
    )


def windows():
    starts = rng.integers(len(demand) - PAST - AHEAD, size=BATCH)
    rows = demand[starts[:, None] + np.arange(PAST + AHEAD)]
    if variant == "dates":
        rows[:, :3] += weekend_flags(starts)
    return rows[:, :PAST], rows[:, PAST:]


def set_rate(model, rate):
    if variant == "recompile":
        model.compile(keras.optimizers.SGD(rate), "mae")
    else:
        model.optimizer.learning_rate = rate


def keep_best(model):
    best = keras.models.clone_model(model)
    best.set_weights(model.get_weights())
    return best


def machine_load():
    return psutil.cpu_percent(interval=0.05)


def main():
    model, watch, kept = build(), Stopwatch(logdir), {}
    model.compile(keras.optimizers.SGD(0.01), "mae")
    for step in range(WARMUP + STEPS):
        if step == WARMUP:
            jax.profiler.start_trace(logdir)
            watch.start()
        if step % 6 == 1:
            set_rate(model, 0.01 / step)
        loss = model.train_on_batch(*windows())
        if variant == "clone":
            kept["model"] = keep_best(model)
        if variant == "throttle" and step % 3 == 0:
            print(step, loss, machine_load())
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
