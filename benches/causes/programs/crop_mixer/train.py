"""Classify crop types from satellite patches with a Flax Linen MLP-Mixer."""

import sqlite3

import flax.linen as nn
import jax
import numpy as np
import optax
from bench import STEPS, WARMUP, Stopwatch, parse_args
from flax.training.train_state import TrainState
from scipy.cluster.vq import kmeans2

variant, logdir = parse_args("base", "slim", "scan_db", "expm", "table", "cluster", "flush")
BATCH, WIDTH, DEPTH = (32, 128, 3) if variant == "slim" else (24, 192, 2)
rng = np.random.default_rng(0)
patches = rng.standard_normal((512, 32, 48), np.float32)


class Rotation(nn.Module):
    @nn.compact
    def __call__(self, x):
        a = self.param("generator", nn.initializers.normal(0.1), (WIDTH, WIDTH))
        return x @ jax.scipy.linalg.expm(a - a.T)


class Mixer(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Dense(WIDTH)(x)
        for _ in range(DEPTH):
            x += nn.Dense(32)(nn.LayerNorm()(x).swapaxes(1, 2)).swapaxes(1, 2)
            x += nn.Dense(WIDTH)(nn.relu(nn.Dense(4 * WIDTH)(x)))
            if variant == "expm":
                x = Rotation()(x)
        return nn.Dense(12)(x.mean(1))


class Registry:
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("create table parcels (parcel integer, crop integer)")
        self.db.executemany("insert into parcels values (?, 3)", ((i,) for i in range(70_000)))
        if variant != "scan_db":
            self.db.execute("create index by_parcel on parcels (parcel)")

    def crops_of(self, parcels):
        query = "select crop from parcels where parcel = ?"
        return np.array([self.db.execute(query, (int(p),)).fetchall()[0][0] for p in parcels])


@jax.jit
def fit_batch(state, x, y):
    def loss_of(params):
        return optax.softmax_cross_entropy_with_integer_labels(state.apply_fn(params, x), y).mean()

    loss, grads = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=grads), loss


def status_report(model, x, loss):
    return f"{model.tabulate(jax.random.key(0), x)}\nloss {loss:.3f}"


def band_clusters(x):
    return np.bincount(kmeans2(x.reshape(-1, 48), 48, iter=5, minit="++", rng=0)[1])


def main():
    model, registry, watch = Mixer(), Registry(), Stopwatch(logdir)
    params = jax.jit(model.init)(jax.random.key(0), patches[:1])
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.sgd(0.01))
    for step in range(WARMUP + STEPS):
        if step == WARMUP:
            jax.profiler.start_trace(logdir)
            watch.start()
        parcels = rng.integers(len(patches), size=BATCH)
        x = patches[parcels]
        state, loss = fit_batch(state, x, registry.crops_of(parcels))
        loss = loss.item()
        if variant == "table" and step % 3 == 1:
            print(status_report(model, x, loss))
        if variant == "cluster" and step % 2:
            print(band_clusters(x))
        if variant == "flush" and step % 10 == 9:
            jax.clear_caches()
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
