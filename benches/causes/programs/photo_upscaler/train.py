"""Train a sub-pixel super-resolution network with tf.function and tf.data."""

import time

import numpy as np
import tensorflow as tf
from bench import STEPS, WARMUP, Stopwatch, parse_args

variant, logdir = parse_args("base", "thin", "remote", "png", "dilate", "gallery", "psnr")
BATCH, SIDE = 8, 64
rng = np.random.default_rng(0)
photos = rng.random((64, SIDE, SIDE, 3), np.float32)
widths = [3, 24, 24, 24, 24, 12] if variant == "thin" else [3, 32, 32, 32, 12]
filters = [
    tf.Variable(tf.random.normal((3, 3, widths[i], width), stddev=0.03))
    for i, width in enumerate(widths[1:])
]


def download():
    for photo in photos:
        time.sleep(0.009)  # Stands in for the latency of an object store.
        yield photo


def random_patch(encoded):
    return tf.image.random_crop(tf.io.decode_png(encoded, 3), (SIDE, SIDE, 3)) / 255


def pairs():
    if variant == "remote":
        spec = tf.TensorSpec((SIDE, SIDE, 3))
        data = tf.data.Dataset.from_generator(download, output_signature=spec)
    elif variant == "png":
        scan = tf.io.encode_png(rng.integers(32, size=(720, 720, 3), dtype=np.uint8))
        data = tf.data.Dataset.from_tensors(scan).repeat().map(random_patch)
    else:
        data = tf.data.Dataset.from_tensor_slices(photos)
    data = data.repeat().batch(BATCH, drop_remainder=True)
    return data.map(lambda sharp: (sharp[:, ::2, ::2], sharp)).prefetch(1)


def edge_weights(sharp):
    return tf.nn.dilation2d(sharp, tf.zeros((21, 21, 3)), [1] * 4, "SAME", "NHWC", [1] * 4)


@tf.function
def refine(small, sharp):
    with tf.GradientTape() as tape:
        x = small
        for kernel in filters:
            x = tf.nn.leaky_relu(tf.nn.conv2d(x, kernel, 1, "SAME"))
        restored = tf.nn.depth_to_space(x, 2)
        error = tf.abs(restored - sharp)
        loss = tf.reduce_mean(error * edge_weights(sharp) if variant == "dilate" else error)
    for kernel, grad in zip(filters, tape.gradient(loss, filters), strict=True):
        kernel.assign_sub(0.01 * grad)
    return loss, restored


def worst_tile(restored, sharp):
    return min(
        float(tf.image.psnr(restored[i, top : top + 8], sharp[i, top : top + 8], 1.0))
        for i in range(BATCH)
        for top in range(0, SIDE, 8)
    )


def main():
    batches, watch = iter(pairs()), Stopwatch(logdir)
    writer = tf.summary.create_file_writer(logdir)

    def run(steps):
        for step in range(steps):
            small, sharp = next(batches)
            loss, restored = refine(small, sharp)
            print(step, float(loss))
            if variant == "gallery" and step % 2:
                with writer.as_default(step):
                    zoomed = tf.image.resize(tf.concat([restored, sharp], 2), (128, 256))
                    tf.summary.image("restored", zoomed, max_outputs=BATCH)
            if variant == "psnr":
                print(worst_tile(restored, sharp))

    run(WARMUP)
    with tf.profiler.experimental.Profile(logdir):
        watch.start()
        run(STEPS)
        watch.stop()
    watch.save()


if __name__ == "__main__":
    main()
