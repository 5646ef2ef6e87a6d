"""Detect toll-road fraud from passage records with Keras on TensorFlow."""

from collections.abc import Iterator

import bench
import keras
import numpy as np
import tensorflow as tf

FEATURES, BATCH, ROWS = 64, 1024, 8192
Pair = tuple[tf.Tensor, tf.Tensor]


class Profile(keras.callbacks.Callback):
    def __init__(self, logdir: str) -> None:
        super().__init__()
        self.logdir, self.watch = logdir, bench.Stopwatch(logdir)

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        if batch == bench.WARMUP:
            tf.profiler.experimental.start(self.logdir)
            self.watch.start()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.watch.stop()
        tf.profiler.experimental.stop()
        self.watch.save()


class Holdout(keras.callbacks.Callback):
    def __init__(self, dataset: tf.data.Dataset) -> None:
        super().__init__()
        self.dataset, self.losses = dataset, []

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        self.losses.append(self.model.evaluate(self.dataset, verbose=0))


def parse_line(line: tf.Tensor) -> Pair:
    fields = tf.io.decode_csv(line, [0.0] * (FEATURES + 1))
    return tf.stack(fields[:-1]), tf.stack(fields[-1:])


def at_night(features: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
    return features[1] < 0.2


def make_dataset(variant: str, x: np.ndarray, y: np.ndarray) -> tf.data.Dataset:
    def passages() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield from zip(x, y, strict=True)

    dataset = tf.data.Dataset.from_tensor_slices((x, y))
    if variant == "stream":
        dataset = tf.data.Dataset.from_generator(passages, output_signature=dataset.element_spec)
    elif variant == "text":
        lines = [",".join(map(str, row)) for row in np.hstack([x, y]).tolist()]
        dataset = tf.data.Dataset.from_tensor_slices(lines).map(parse_line)
    elif variant == "night":
        dataset = dataset.filter(at_night)
    else:
        blocks = x.reshape(-1, BATCH, FEATURES), y.reshape(-1, BATCH, 1)
        return tf.data.Dataset.from_tensor_slices(blocks).repeat().prefetch(2)
    return dataset.repeat().batch(BATCH, drop_remainder=True).prefetch(2)


def build_model(depth: int) -> keras.Model:
    hidden = [keras.layers.Dense(352, "relu") for _ in range(depth)]
    model = keras.Sequential([keras.Input((FEATURES,)), *hidden, keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    return model


def main() -> None:
    variant, logdir = bench.parse_args(
        "base", "deep", "stream", "text", "night", "holdout", "precise"
    )
    if variant == "precise":
        keras.config.set_dtype_policy("float64")
    x = np.random.default_rng(0).random((ROWS, FEATURES), np.float32)
    y = (x[:, :1] > 0.8).astype(np.float32)
    callbacks = [Profile(logdir)]
    if variant == "holdout":
        callbacks.append(Holdout(tf.data.Dataset.from_tensor_slices((1 - x, 1 - y)).batch(BATCH)))
    model = build_model(5 if variant == "deep" else 4)
    dataset = make_dataset(variant, x, y)
    model.fit(
        dataset,
        steps_per_epoch=bench.WARMUP + bench.STEPS,
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    )


if __name__ == "__main__":
    main()
