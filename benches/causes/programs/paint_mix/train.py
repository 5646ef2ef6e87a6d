"""Predict the pigments of a paint from its reflectance with a tf.function loop and TFRecords."""

from collections.abc import Iterator

import bench
import keras
import numpy as np
import tensorflow as tf

VARIANT, LOGDIR = bench.parse_args(
    "base", "wide", "generator", "rowwise", "double", "export", "whiten"
)
BATCH, BANDS, PIGMENTS, ROWS = 512, 64, 16, 2048
WIDTH = 512 if VARIANT == "wide" else 384
DTYPE = "float64" if VARIANT == "double" else "float32"
SAMPLES = np.random.default_rng(0).random((ROWS, BANDS + PIGMENTS), np.float32)


def swatches() -> Iterator[np.ndarray]:
    yield from SAMPLES


def parse(records: tf.Tensor) -> tf.Tensor:
    spec = {"row": tf.io.FixedLenFeature([BANDS + PIGMENTS], tf.float32)}
    return tf.io.parse_example(records, spec)["row"]


def make_dataset() -> tf.data.Dataset:
    if VARIANT == "generator":
        spec = tf.TensorSpec([BANDS + PIGMENTS])
        dataset = tf.data.Dataset.from_generator(swatches, output_signature=spec)
        return dataset.repeat().batch(BATCH, drop_remainder=True).prefetch(2)
    path = f"{LOGDIR}/swatches.tfrecord"
    with tf.io.TFRecordWriter(path) as writer:
        for row in SAMPLES:
            example = tf.train.Example()
            example.features.feature["row"].float_list.value.extend(row.tolist())
            writer.write(example.SerializeToString())
    dataset = tf.data.TFRecordDataset(path).batch(BATCH, drop_remainder=True).map(parse)
    return dataset.cache().repeat().prefetch(2)


def recipe_error(pair: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    guess, target = pair
    guess, target = tf.nn.softmax(guess), tf.nn.softmax(target)
    angle = tf.reduce_sum(tf.nn.l2_normalize(guess, -1) * tf.nn.l2_normalize(target, -1), -1)
    return tf.reduce_mean(tf.abs(guess - target), -1) - angle


def feature_spread(features: tf.Tensor) -> tf.Tensor:
    values = tf.linalg.svd(features)[0]
    return values[0] / tf.reduce_sum(values)


def main() -> None:
    keras.config.set_dtype_policy(DTYPE)
    hidden = [keras.layers.Dense(WIDTH, activation="relu") for _ in range(4)]
    body = keras.Sequential([keras.Input((BANDS,), dtype=DTYPE), *hidden])
    head = keras.Sequential([keras.Input((WIDTH,), dtype=DTYPE), keras.layers.Dense(PIGMENTS)])
    variables = body.trainable_variables + head.trainable_variables
    optimizer = keras.optimizers.Adam()
    optimizer.build(variables)
    tracked = [variable.value for variable in variables + optimizer.variables]
    checkpoint = tf.train.Checkpoint(variables=tracked)
    manager = tf.train.CheckpointManager(checkpoint, f"{LOGDIR}/states", max_to_keep=2)

    @tf.function
    def train_step(rows: tf.Tensor) -> dict[str, tf.Tensor]:
        x, y = tf.split(tf.cast(rows, DTYPE), [BANDS, PIGMENTS], axis=1)
        with tf.GradientTape() as tape:
            features = body(x)
            pair = head(features), y
            if VARIANT == "rowwise":
                errors = tf.map_fn(recipe_error, pair, fn_output_signature=DTYPE)
            else:
                errors = recipe_error(pair)
            logs = {"loss": tf.reduce_mean(errors)}
        optimizer.apply(tape.gradient(logs["loss"], variables), variables)
        if VARIANT == "whiten":
            logs["spread"] = feature_spread(features)
        return logs

    batches = iter(make_dataset())

    def train(steps: int) -> None:
        for _ in range(steps):
            train_step(next(batches))
            if VARIANT == "export":
                manager.save()

    train(bench.WARMUP)
    watch = bench.Stopwatch(LOGDIR)
    with tf.profiler.experimental.Profile(LOGDIR):
        watch.start()
        train(bench.STEPS)
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
