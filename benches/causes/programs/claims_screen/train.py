"""Flag suspicious insurance claims: a Keras model in a TensorFlow loop over tabular data."""

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from bench import STEPS, WARMUP, Stopwatch, parse_args

COLUMNS, ROWS, BATCH = 64, 4096, 512
Example = tuple[tf.Tensor, tf.Tensor]


def from_export(features: np.ndarray, labels: np.ndarray, path: Path) -> tf.data.Dataset:
    np.savetxt(path, np.hstack([features, labels]), delimiter=",", fmt="%.5f")

    def read_rows() -> Iterator[tuple[list[float], list[float]]]:
        with path.open() as file:
            for row in csv.reader(file):
                values = [float(cell) for cell in row]
                yield values[:-1], values[-1:]

    signature = (tf.TensorSpec((COLUMNS,)), tf.TensorSpec((1,)))
    return tf.data.Dataset.from_generator(read_rows, output_signature=signature)


def make_dataset(variant: str, workdir: Path) -> tf.data.Dataset:
    rng = np.random.default_rng(8)
    features = rng.standard_normal((ROWS, COLUMNS), np.float32)
    labels = (features[:, :1] + features[:, 1:2] > 1.5).astype(np.float32)
    if variant == "export":
        data = from_export(features, labels, workdir / "claims.csv")
        return data.repeat().batch(BATCH, drop_remainder=True).prefetch(1)
    data = tf.data.Dataset.from_tensor_slices((features, labels))
    if variant == "sampled":
        return data.repeat().shuffle(30_000).batch(BATCH, drop_remainder=True)
    return data.batch(BATCH, drop_remainder=True).cache().repeat().prefetch(2)


def draw_batch(dataset: tf.data.Dataset) -> Example:
    return next(iter(dataset))


def build_model(width: int) -> keras.Model:
    hidden = [keras.layers.Dense(width, activation="relu") for _ in range(5)]
    output = keras.layers.Dense(1, activation="sigmoid")
    return keras.Sequential([keras.Input((COLUMNS,)), *hidden, output])


def feature_importance(model: keras.Model, features: tf.Tensor) -> tf.Tensor:
    sample = features[:64]
    with tf.GradientTape() as tape:
        tape.watch(sample)
        scores = model(sample)
    return tf.reduce_mean(tf.abs(tape.batch_jacobian(scores, sample)), axis=(0, 1))


def publish(checkpoint: tf.train.Checkpoint, workdir: Path) -> None:
    checkpoint.save(str(workdir / "claims"))


def main() -> None:
    variant, logdir = parse_args("base", "wide", "export", "sampled", "auc", "publish", "explain")
    keras.utils.set_random_seed(8)
    scratch = tempfile.TemporaryDirectory()
    workdir = Path(scratch.name)
    dataset = make_dataset(variant, workdir)
    model = build_model(512 if variant == "wide" else 416)
    optimizer = keras.optimizers.Adam(1e-3)
    optimizer.build(model.trainable_variables)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    if variant == "auc":
        metric = keras.metrics.AUC(thresholds=list(np.geomspace(1e-4, 0.999, 12_000)))
    else:
        metric = keras.metrics.BinaryAccuracy()

    @tf.function
    def train_step(features: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            scores = model(features, training=True)
            loss = tf.reduce_mean(keras.losses.binary_crossentropy(labels, scores))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        metric.update_state(labels, scores)
        return loss

    batches = iter(dataset)
    importances = []

    def run(count: int) -> float:
        for _ in range(count):
            features, labels = draw_batch(dataset) if variant == "sampled" else next(batches)
            loss = train_step(features, labels)
            if variant == "publish":
                publish(checkpoint, workdir)
            if variant == "explain":
                importances.append(feature_importance(model, features))
        return float(loss)

    run(WARMUP)
    watch = Stopwatch(logdir)
    tf.profiler.experimental.start(logdir)
    watch.start()
    loss = run(STEPS)
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()
    print("final loss", loss, metric.name, float(metric.result()))
    scratch.cleanup()


if __name__ == "__main__":
    main()
