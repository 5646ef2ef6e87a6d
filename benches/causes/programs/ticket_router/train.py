"""Route support tickets with a bag-of-words network in a tf.function loop."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from bench import STEPS, WARMUP, Stopwatch, parse_args

variant, logdir = parse_args("base", "deeper", "scrub", "rewrap", "ckpt", "topk", "holdout")
BATCH, BUCKETS, QUEUES = 512, 4096, 512
rng = np.random.default_rng(0)
tickets = [" ".join(f"w{w}" for w in row) for row in rng.integers(9000, size=(2048, 6))]


class Router(tf.Module):
    def __init__(self, width, depth):
        self.table = tf.Variable(tf.random.normal((BUCKETS, 64)))
        shapes = [(6 * 64, width), *[(width, width)] * depth, (width, QUEUES)]
        self.kernels = [tf.Variable(tf.random.normal(s, stddev=0.03)) for s in shapes]

    def __call__(self, words):
        x = tf.reshape(tf.gather(self.table, words), (-1, 6 * 64))
        for kernel in self.kernels[:-1]:
            x = tf.nn.relu(x @ kernel)
        return x @ self.kernels[-1]


def redact(text):
    for i in range(900):
        text = tf.strings.regex_replace(text, rf"(?i)\b\w*(client|acct){i}\w*\b", "name")
    return text


def encode(text):
    words = tf.strings.to_hash_bucket_fast(tf.strings.split(text).to_tensor(), BUCKETS)
    return words, words[:, 0] % QUEUES


model = Router(384, 4) if variant == "deeper" else Router(576, 2)


def optimize(words, queues):
    with tf.GradientTape() as tape:
        logits = model(words)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(queues, logits))
    for kernel, grad in zip(model.kernels, tape.gradient(loss, model.kernels), strict=True):
        if variant == "topk":
            sizes = tf.sort(tf.abs(grad), direction="DESCENDING")
            grad = tf.clip_by_value(grad, -sizes[:, 5:6], sizes[:, 5:6])
        kernel.assign_sub(0.05 * grad)
    return loss


@tf.function
def hits(words, queues):
    return tf.reduce_sum(tf.cast(tf.argmax(model(words), 1) == queues, tf.int32))


def main():
    texts = tf.data.Dataset.from_tensor_slices(tickets).batch(BATCH, drop_remainder=True)
    held_out = texts.map(encode).cache().repeat(2)
    if variant == "scrub":
        texts = texts.map(redact)
    saver = tf.train.CheckpointManager(tf.train.Checkpoint(model), Path(logdir, "ckpt"), 2)
    step_fn, watch = tf.function(optimize), Stopwatch(logdir)
    for step, batch in enumerate(texts.map(encode).repeat().take(WARMUP + STEPS).prefetch(1)):
        if step == WARMUP:
            tf.profiler.experimental.start(logdir)
            watch.start()
        if variant == "rewrap":
            step_fn = tf.function(lambda words, queues: optimize(words, queues))
        print(step, step_fn(*batch).numpy())
        if variant == "ckpt":
            saver.save()
        if variant == "holdout" and step % 5 == 1:
            print(sum(int(hits(*pair)) for pair in held_out))
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()


if __name__ == "__main__":
    main()
