"""Predict which product a shopper adds next, with Keras on JAX and train_on_batch."""

import json
import tempfile
from pathlib import Path

import jax
import keras
import numpy as np
from bench import STEPS, WARMUP, Stopwatch, parse_args

PRODUCTS, SHOPPERS, BASKET, BATCH, EMBED = 400, 2000, 12, 512, 32
Batch = tuple[dict[str, np.ndarray], np.ndarray]


def build_model(shoppers: int, depth: int) -> keras.Model:
    inputs = {
        "shopper": keras.Input((), dtype="int32", name="shopper"),
        "basket": keras.Input((BASKET,), dtype="int32", name="basket"),
    }
    shopper = keras.layers.Embedding(shoppers, EMBED, name="shopper_table")(inputs["shopper"])
    basket = keras.layers.Embedding(PRODUCTS, EMBED, name="product_table")(inputs["basket"])
    x = keras.layers.Concatenate()([shopper, keras.layers.Flatten()(basket)])
    for _ in range(depth):
        x = keras.layers.Dense(384, activation="relu")(x)
    return keras.Model(inputs, keras.layers.Dense(PRODUCTS)(x))


def configure(model: keras.Model, rate: float) -> None:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss)


def make_batch(rng: np.random.Generator) -> Batch:
    features = {
        "shopper": rng.integers(0, SHOPPERS, BATCH, np.int32),
        "basket": rng.integers(0, PRODUCTS, (BATCH, BASKET), np.int32),
    }
    return features, rng.integers(0, PRODUCTS, BATCH, np.int32)


def write_catalogue(path: Path) -> None:
    rows = [
        {"sku": i, "group": i % PRODUCTS, "title": f"product {i}", "price": i % 97 + 0.99}
        for i in range(80_000)
    ]
    path.write_text(json.dumps(rows))


def attach_groups(batch: Batch, path: Path) -> Batch:
    groups = np.array([row["group"] for row in json.loads(path.read_text())], np.int32)
    features, labels = batch
    return features | {"basket": groups[features["basket"]]}, labels


def mean_reciprocal_rank(scores: np.ndarray, labels: np.ndarray) -> float:
    total = 0.0
    for row, label in zip(scores, labels, strict=True):
        ranking = sorted(enumerate(row), key=lambda pair: -pair[1])
        total += 1 / (1 + [product for product, _ in ranking].index(label))
    return total / len(labels)


def layer_health(model: keras.Model) -> dict[str, float]:
    return {
        weight.path: float(np.linalg.cond(weight.numpy()))
        for weight in model.trainable_weights
        if weight.name == "kernel"
    }


def main() -> None:
    variant, logdir = parse_args(
        "base", "deep", "population", "catalogue", "ranking", "stages", "health"
    )
    keras.utils.set_random_seed(5)
    rng = np.random.default_rng(5)
    batches = [make_batch(rng) for _ in range(WARMUP + STEPS)]
    shoppers = 1_200_000 if variant == "population" else SHOPPERS
    model = build_model(shoppers, depth=7 if variant == "deep" else 5)
    configure(model, 1e-3)
    workdir = tempfile.TemporaryDirectory()
    catalogue = Path(workdir.name, "catalogue.json")
    if variant == "catalogue":
        write_catalogue(catalogue)
    log = []

    def run(steps: range) -> None:
        for step in steps:
            batch = batches[step]
            if variant == "catalogue":
                batch = attach_groups(batch, catalogue)
            if variant == "stages" and step % 5 == 0:
                configure(model, 1e-3 / (1 + step))
            log.append(model.train_on_batch(*batch))
            if variant == "ranking":
                log.append(mean_reciprocal_rank(model.predict_on_batch(batch[0]), batch[1]))
            if variant == "health":
                log.append(layer_health(model))
        jax.block_until_ready([weight.value for weight in model.weights])

    run(range(WARMUP))
    watch = Stopwatch(logdir)
    with jax.profiler.trace(logdir):
        watch.start()
        run(range(WARMUP, WARMUP + STEPS))
        watch.stop()
    watch.save()
    workdir.cleanup()


if __name__ == "__main__":
    main()
