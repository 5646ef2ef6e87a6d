"""Tell spam from ordinary mail with a recurrent network."""

from collections.abc import Iterator
from pathlib import Path

import bench
import keras
import numpy as np
import tensorflow as tf

BATCH, LENGTH, VOCAB = 64, 32, 2000
variant, logdir = bench.parse_args("base", "large", "stepwise", "padded", "scrub", "inbox", "dump")
rng = np.random.default_rng(0)
MAILS = [" ".join(f"w{i}" for i in rng.integers(9000, size=LENGTH)) for _ in range(512)]
BLOCKED = [rf"(?i)\b\w*promo{i}\w*\b" for i in range(1500)]


def scrub_links(text: tf.Tensor) -> tf.Tensor:
    for pattern in BLOCKED:
        text = tf.strings.regex_replace(text, pattern, "blocked")
    return text


def read_inbox(path: Path) -> Iterator[str]:
    while True:
        for i in range(len(MAILS)):
            yield path.read_text().splitlines()[i]


def encode(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    length = 5 * LENGTH if variant == "padded" else LENGTH
    tokens = tf.strings.to_hash_bucket_fast(tf.strings.split(text), VOCAB).to_tensor(
        shape=(BATCH, length)
    )
    return tokens, tf.cast(tokens[:, :1] % 2, tf.float32)


def make_dataset() -> tf.data.Dataset:
    mails = tf.data.Dataset.from_tensor_slices(MAILS).repeat()
    if variant == "inbox":
        path = Path(logdir, "inbox.txt")
        path.write_text("\n".join(MAILS * 20))
        mails = tf.data.Dataset.from_generator(
            lambda: read_inbox(path), output_signature=tf.TensorSpec((), tf.string)
        )
    if variant == "scrub":
        mails = mails.map(scrub_links)
    return mails.batch(BATCH).map(encode).prefetch(1)


def track_embeddings(model: keras.Model) -> None:
    np.savetxt(Path(logdir, "vectors.tsv"), model.layers[0].get_weights()[0], delimiter="\t")


def main() -> None:
    model = keras.Sequential(
        [
            keras.Input((None,), dtype="int64"),
            keras.layers.Embedding(VOCAB, 96),
            keras.layers.GRU(272 if variant == "large" else 224),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    def train_step(tokens: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(
                keras.losses.binary_crossentropy(labels, model(tokens, training=True))
            )
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    step_fn = train_step if variant == "stepwise" else tf.function(train_step)
    batches, watch = iter(make_dataset()), bench.Stopwatch(logdir)
    for _ in range(bench.WARMUP):
        step_fn(*next(batches)).numpy()
    tf.profiler.experimental.start(logdir)
    watch.start()
    for step in range(bench.STEPS):
        with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
            step_fn(*next(batches)).numpy()
            if variant == "dump":
                track_embeddings(model)
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()


if __name__ == "__main__":
    main()
