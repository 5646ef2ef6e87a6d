"""Fit a flow-matching model to galaxy spectra in plain JAX."""

import gzip
import pickle
from functools import partial
from itertools import pairwise
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

variant, logdir = parse_args("base", "tall", "rejit", "pairing", "gzip", "chunks", "ode")
BATCH, BINS = 896, 64
rng = np.random.default_rng(0)
spectra = rng.standard_normal((20_000, BINS), np.float32)


def velocity(params, x, t):
    h = jnp.concatenate([x, t], -1)
    for w, b in params[:-1]:
        h = jax.nn.silu(h @ w + b)
    return h @ params[-1][0] + params[-1][1]


def flow_loss(params, batch):
    noise, data, t = batch
    return jnp.mean((velocity(params, noise + t * (data - noise), t) - (data - noise)) ** 2)


def accumulate(params, batch):
    def add(total, chunk):
        return jax.tree.map(jnp.add, total, jax.grad(flow_loss)(params, chunk)), None

    chunks = jax.tree.map(lambda a: a.reshape(-1, 8, a.shape[-1]), batch)
    total, _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), chunks)
    return jax.tree.map(lambda g: g * 8 / BATCH, total)


def descend(params, batch, rate):
    grads = (accumulate if variant == "chunks" else jax.grad(flow_loss))(params, batch)
    return jax.tree.map(lambda p, g: p - rate * g, params, grads)


@jax.jit
def integrate(params, x):
    def euler(i, x):
        return x + velocity(params, x, jnp.full((len(x), 1), i / 10)) / 10

    return jax.lax.fori_loop(0, 10, euler, x)


def couple(noise, data):
    _, order = linear_sum_assignment(cdist(noise, data, "sqeuclidean"))
    return data[order]


def stash(params):
    with gzip.open(Path(logdir, "flow.pkl.gz"), "wb") as file:
        pickle.dump(jax.device_get(params), file)


def spread_of_samples(params):
    return np.std(np.asarray(integrate(params, rng.standard_normal((BATCH, BINS), np.float32))))


def train(params, update, steps):
    for step in range(steps):
        if variant == "rejit" and step % 5 == 2:
            update = jax.jit(partial(descend, rate=0.01))
        noise = rng.standard_normal((BATCH, BINS), np.float32)
        data = spectra[rng.integers(len(spectra), size=BATCH)]
        if variant == "pairing":
            data = couple(noise, data)
        params = update(params, (noise, data, rng.random((BATCH, 1), np.float32)))
        if variant == "gzip" and step % 3 == 1:
            stash(params)
        if variant == "ode" and step % 7 == 2:
            print(step, spread_of_samples(params))
        jax.block_until_ready(params)
    return params


def main():
    sizes = [BINS + 1, *([320] * 6 if variant == "tall" else [400] * 4), BINS]
    params = [
        (jnp.asarray(rng.standard_normal((a, b), np.float32) / a**0.5), jnp.zeros(b))
        for a, b in pairwise(sizes)
    ]
    update, watch = jax.jit(partial(descend, rate=0.01)), Stopwatch(logdir)
    params = train(params, update, WARMUP)
    with jax.profiler.trace(logdir):
        watch.start()
        train(params, update, STEPS)
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
