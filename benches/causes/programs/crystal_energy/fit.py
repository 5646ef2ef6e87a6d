"""Fit per-atom energies of a crystal with a small message-passing network."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args
from scipy import special

ATOMS, NEIGHBOURS, BASIS, WIDTH = 384, 4, 64, 96


def init_params(rng: np.random.Generator, depth: int) -> dict:
    def matrix(rows: int, cols: int) -> jax.Array:
        return jnp.asarray(rng.standard_normal((rows, cols), np.float32) / (2 * rows) ** 0.5)

    shapes = {
        "filter": (BASIS, WIDTH),
        "edge": (WIDTH, WIDTH),
        "up": (WIDTH, 4 * WIDTH),
        "down": (4 * WIDTH, WIDTH),
    }
    layers = [{name: matrix(*shape) for name, shape in shapes.items()} for _ in range(depth)]
    return {"species": matrix(16, WIDTH), "layers": layers, "readout": matrix(WIDTH, 1)}


def find_neighbours(positions: np.ndarray) -> np.ndarray:
    table = []
    for here in positions:
        distances = np.linalg.norm(positions - here, axis=1)
        table.append(sorted(range(ATOMS), key=lambda j: distances[j])[1 : NEIGHBOURS + 1])
    return np.asarray(table, np.int32)


def make_cell(rng: np.random.Generator) -> dict:
    positions = rng.uniform(0, 8, (ATOMS, 3)).astype(np.float32)
    return {
        "positions": positions,
        "species": rng.integers(0, 16, ATOMS, np.int32),
        "neighbours": find_neighbours(positions),
        "energy": rng.standard_normal(ATOMS, np.float32),
    }


def gaussian_basis(r: jax.Array) -> jax.Array:
    return jnp.exp(-4 * (r[..., None] - jnp.linspace(0, 3, BASIS)) ** 2)


def bessel_table(r: np.ndarray) -> np.ndarray:
    return special.jv(1.5, np.asarray(r)[..., None] * np.arange(1, BASIS + 1)).astype(np.float32)


def bessel_basis(r: jax.Array) -> jax.Array:
    return jax.pure_callback(bessel_table, jax.ShapeDtypeStruct((*r.shape, BASIS), r.dtype), r)


def predict(params: dict, cell: dict, basis: Callable) -> jax.Array:
    positions, neighbours = cell["positions"], cell["neighbours"]
    radial = basis(jnp.linalg.norm(positions[neighbours] - positions[:, None], axis=-1))
    h = params["species"][cell["species"]]
    for layer in params["layers"]:
        messages = jax.nn.relu((h[neighbours] * (radial @ layer["filter"])) @ layer["edge"])
        h = h + jax.nn.silu((h + messages.mean(axis=1)) @ layer["up"]) @ layer["down"]
    return (h @ params["readout"])[:, 0]


def lipschitz_penalty(params: dict) -> jax.Array:
    weights = [w for layer in params["layers"] for w in layer.values()]
    return sum(jnp.linalg.norm(w, ord=2) for w in weights)


def loss_fn(params: dict, cell: dict, basis: Callable, penalty: float) -> jax.Array:
    loss = jnp.mean((predict(params, cell, basis) - cell["energy"]) ** 2)
    return loss + penalty * lipschitz_penalty(params) if penalty else loss


def descend(
    params: dict, cell: dict, rate: float, *, basis: Callable, penalty: float
) -> tuple[dict, jax.Array]:
    loss, grads = jax.value_and_grad(loss_fn)(params, cell, basis, penalty)
    return jax.tree.map(lambda p, g: p - rate * g, params, grads), loss


def learning_rate(step: int) -> float:
    return 1e-3 * 0.9 ** (step // 4)


def main() -> None:
    variant, logdir = parse_args(
        "base", "deep", "bessel", "lipschitz", "schedule", "relist", "direct"
    )
    rng = np.random.default_rng(1)
    cells = [make_cell(rng) for _ in range(4)]
    params = init_params(rng, 4 if variant == "deep" else 3)
    update = partial(
        descend,
        basis=bessel_basis if variant == "bessel" else gaussian_basis,
        penalty=1e-3 if variant == "lipschitz" else 0.0,
    )
    if variant != "direct":
        update = jax.jit(update, static_argnums=2 if variant == "schedule" else ())
    losses = []

    def run(steps: range) -> None:
        nonlocal params
        for step in steps:
            cell = cells[step % len(cells)]
            if variant == "relist":
                cell = cell | {"neighbours": find_neighbours(cell["positions"])}
            params, loss = update(params, cell, learning_rate(step))
            losses.append(loss)
        jax.block_until_ready(params)

    run(range(WARMUP))
    watch = Stopwatch(logdir)
    jax.profiler.start_trace(logdir)
    watch.start()
    run(range(WARMUP, WARMUP + STEPS))
    watch.stop()
    jax.profiler.stop_trace()
    watch.save()
    print("final loss", float(losses[-1]))


if __name__ == "__main__":
    main()
