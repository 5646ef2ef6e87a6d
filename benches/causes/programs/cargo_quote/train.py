"""Predict freight prices from shipment records with a tf.function loop."""

import bench
import keras
import numpy as np
import tensorflow as tf

variant, logdir = bench.parse_args(
    "base", "large", "decay", "rows", "lanes", "holdout", "snapshots"
)
BATCH, FEATURES, LANES = 1024, 64, 30_000
rng = np.random.default_rng(0)
Batch = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def make_table(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    features = rng.standard_normal((rows, FEATURES), np.float32)
    return features, rng.integers(0, LANES, rows, np.int32), features[:, :4].sum(1)


def make_dataset() -> tf.data.Dataset:
    table = make_table(8 * BATCH)

    def read_shipments() -> zip:
        return zip(*table, strict=True)

    if variant == "rows":
        spec = (tf.TensorSpec([FEATURES]), tf.TensorSpec([], tf.int32), tf.TensorSpec([]))
        data = tf.data.Dataset.from_generator(read_shipments, output_signature=spec)
        data = data.batch(BATCH, drop_remainder=True)
    else:
        data = tf.data.Dataset.from_tensor_slices(table).batch(BATCH, drop_remainder=True).cache()
    return data.repeat().prefetch(2)


class LaneEncoder(keras.layers.Layer):
    def build(self, shape: tuple) -> None:
        self.table = self.add_weight(shape=(LANES, 16), name="table")

    def call(self, lanes: tf.Tensor) -> tf.Tensor:
        if variant == "lanes":
            return tf.one_hot(lanes, LANES) @ self.table
        return tf.gather(self.table, lanes)


def build_model(width: int) -> keras.Model:
    features, lanes = keras.Input((FEATURES,)), keras.Input((), dtype="int32")
    x = keras.layers.Concatenate()([features, LaneEncoder()(lanes)])
    for _ in range(3):
        x = keras.layers.Dense(width, activation="relu")(x)
    return keras.Model([features, lanes], keras.layers.Dense(1)(x))


model = build_model(704 if variant == "large" else 512)
optimizer = keras.optimizers.Adam()
optimizer.build(model.trainable_variables)


@tf.function
def price_error(batch: Batch) -> tf.Tensor:
    features, lanes, price = batch
    return tf.reduce_mean((model([features, lanes])[:, 0] - price) ** 2)


@tf.function
def train_step(batch: Batch, penalty: tf.Tensor | float) -> tf.Tensor:
    with tf.GradientTape() as tape:
        loss = price_error(batch) + penalty * tf.nn.l2_loss(model.layers[-1].kernel)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


def validate(holdout: list[Batch]) -> float:
    return float(np.mean([price_error(batch) for batch in holdout]))


def main() -> None:
    batches = iter(make_dataset())
    holdout = [tuple(map(tf.constant, make_table(BATCH))) for _ in range(12)]

    def run(step: int) -> tf.Tensor:
        penalty = 1e-3 * 0.99**step
        loss = train_step(next(batches), penalty if variant == "decay" else tf.constant(penalty))
        if variant == "holdout":
            print(step, validate(holdout))
        if variant == "snapshots":
            model.save(f"{logdir}/latest.keras")
        return loss

    for step in range(bench.WARMUP):
        run(step).numpy()
    watch = bench.Stopwatch(logdir)
    tf.profiler.experimental.start(logdir)
    watch.start()
    for step in range(bench.WARMUP, bench.WARMUP + bench.STEPS):
        loss = run(step)
    loss.numpy()
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()


if __name__ == "__main__":
    main()
