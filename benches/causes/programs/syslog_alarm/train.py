"""Flag alarming server log lines with a tf.function loop that is fed by tf.data."""

import bench
import keras
import numpy as np
import tensorflow as tf

VARIANT, LOGDIR = bench.parse_args("base", "wide", "counter", "scrub", "restart", "penalty", "rare")
BATCH, WORDS, LINES, BUCKETS, DEPTH = 128, 16, 30000, 200000, 64
WIDTH = 288 if VARIANT == "wide" else 224
MASKS = [rf"(\w+[-_.]?){{1,{n}}}(\d{{2}})\b" for n in range(2, 32)]
Pair = tuple[tf.Tensor, tf.Tensor]


def anonymize(lines: tf.Tensor, levels: tf.Tensor) -> Pair:
    for mask in MASKS:
        lines = tf.strings.regex_replace(lines, mask, r"\1\2")
    return lines, levels


def encode(lines: tf.Tensor, levels: tf.Tensor) -> Pair:
    words = tf.strings.split(lines).to_tensor(shape=(BATCH, WORDS))
    return tf.strings.to_hash_bucket_fast(words, BUCKETS), tf.cast(levels % 2, tf.float32)


def from_service(line: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    return level < 16


def make_dataset() -> tf.data.Dataset:
    rng = np.random.default_rng(0)
    rows = rng.integers(100, 9999, size=(LINES, WORDS)).tolist()
    lines = [" ".join(f"unit_{word}" for word in row) for row in rows]
    dataset = tf.data.Dataset.from_tensor_slices((lines, rng.integers(256, size=LINES)))
    dataset = dataset.shuffle(LINES).repeat()
    if VARIANT == "rare":
        dataset = dataset.filter(from_service)
    dataset = dataset.batch(BATCH, drop_remainder=True)
    if VARIANT == "scrub":
        dataset = dataset.map(anonymize)
    return dataset.map(encode).prefetch(2)


def main() -> None:
    table = tf.Variable(tf.random.normal((BUCKETS, DEPTH), stddev=0.05))
    hidden = [keras.layers.Dense(WIDTH, activation="relu") for _ in range(3)]
    head = [keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((WORDS, DEPTH)), *hidden, *head])
    variables = [table, *(weight.value for weight in model.trainable_weights)]

    @tf.function
    def train_step(words: tf.Tensor, alarms: tf.Tensor, step: tf.Tensor | float) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = model(tf.gather(table, words))[:, 0]
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(alarms, logits))
            if VARIANT == "penalty":
                loss += 1e-6 * tf.reduce_sum(tf.square(table))
        rate = 0.1 / (1 + step / 1000)
        for variable, grad in zip(variables, tape.gradient(loss, variables), strict=False):
            if isinstance(grad, tf.IndexedSlices):
                variable.scatter_sub(tf.IndexedSlices(rate * grad.values, grad.indices))
            else:
                variable.assign_sub(rate * grad)
        return loss

    dataset = make_dataset()
    batches = iter(dataset)

    def train(steps: range) -> None:
        for step in steps:
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                batch = next(iter(dataset)) if VARIANT == "restart" else next(batches)
                count = float(step) if VARIANT == "counter" else tf.constant(step, tf.float32)
                train_step(*batch, count)

    train(range(bench.WARMUP))
    watch = bench.Stopwatch(LOGDIR)
    with tf.profiler.experimental.Profile(LOGDIR):
        watch.start()
        train(range(bench.WARMUP, bench.WARMUP + bench.STEPS))
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
