"""Predict solubility from atom features with a set network, fed by Grain."""

import copy
import xml.etree.ElementTree as ET

import grain
import jax
import jax.numpy as jnp
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args
from scipy.optimize import minimize, rosen, rosen_der

variant, logdir = parse_args("base", "narrow", "xml", "relax", "deepcopy", "restart", "bootstrap")
BATCH, ATOMS = 8, 128
rng = np.random.default_rng(0)
library = rng.standard_normal((4096, ATOMS, 16), np.float32)


class Compounds:
    def __init__(self):
        self.assays = {i: {"ph": 7.0, "runs": [1.0, 2.0]} for i in range(300)}
        entry = '<atom element="C" x="0.1" y="0.2" z="0.3"/>' * ATOMS
        self.document = f"<cml>{f'<molecule>{entry}</molecule>' * 60}</cml>"

    def __len__(self):
        return len(library)

    def __getitem__(self, index):
        atoms = library[index].copy()
        if variant == "xml":
            atoms[:, 0] = self.coordinates(index)
        if variant == "deepcopy":
            atoms[:, 1] = self.conditions(index)["ph"] / 7
        return atoms

    def coordinates(self, index):
        return [float(atom.get("x")) for atom in ET.fromstring(self.document)[index % 60]]

    def conditions(self, index):
        return copy.deepcopy(self.assays)[index % 300]


class Conformer(grain.transforms.Map):
    def map(self, atoms):
        options = {"maxiter": 50}
        atoms[:, 2] = minimize(rosen, atoms[:, 2], jac=rosen_der, method="CG", options=options).x
        return atoms


def open_stream(seed):
    data = grain.MapDataset.source(Compounds()).shuffle(seed).repeat()
    if variant == "relax":
        data = data.map(Conformer())
    stream = data.batch(BATCH).to_iter_dataset(grain.ReadOptions(1, 2))
    if variant == "restart":
        stream = grain.experimental.WindowShuffleIterDataset(stream, window_size=100, seed=seed)
    return iter(stream)


@jax.jit
def advance(weights, atoms):
    def error(weights):
        h = atoms.reshape(-1, 16)
        for w in weights:
            h = jnp.tanh(h @ w)
        misses = (h.reshape(BATCH, -1).mean(1) - atoms[:, 0, 3]) ** 2
        return misses.mean(), misses

    grads, misses = jax.grad(error, has_aux=True)(weights)
    return [w - 0.01 * g for w, g in zip(weights, grads, strict=True)], misses


def error_bars(misses):
    return np.std([rng.choice(misses, len(misses)).mean() for _ in range(600)])


def main():
    width, depth = (320, 6) if variant == "narrow" else (448, 3)
    shapes = [(16, width), *[(width, width)] * depth]
    weights = [jnp.asarray(0.04 * rng.standard_normal(s, np.float32)) for s in shapes]
    stream, watch = open_stream(0), Stopwatch(logdir)
    for step in range(WARMUP + STEPS):
        if step == WARMUP:
            jax.profiler.start_trace(logdir)
            watch.start()
        if variant == "restart" and step % 2:
            stream = open_stream(step)
        weights, misses = advance(weights, next(stream))
        misses = np.asarray(misses)
        print(step, misses.mean(), error_bars(misses) if variant == "bootstrap" else "")
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()


if __name__ == "__main__":
    main()
