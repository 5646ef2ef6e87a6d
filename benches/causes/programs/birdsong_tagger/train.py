"""Tag bird species in short recordings with plain TensorFlow and a custom training loop."""

import itertools

import numpy as np
import tensorflow as tf
from bench import STEPS, WARMUP, Stopwatch, parse_args

FRAMES, BANDS, SPECIES, BATCH, WIDTH = 64, 64, 40, 32, 256
Example = tuple[tf.Tensor, tf.Tensor]


class Tagger(tf.Module):
    def __init__(self, depth: int, smooth: bool) -> None:
        super().__init__()
        sizes = [BANDS, *[WIDTH] * depth, SPECIES]
        self.kernels = [
            tf.Variable(tf.random.normal((rows, cols), stddev=rows**-0.5))
            for rows, cols in itertools.pairwise(sizes)
        ]
        self.smooth = smooth

    def __call__(self, spectrograms: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(spectrograms, (-1, BANDS))
        for kernel in self.kernels[:-1]:
            x = tf.nn.relu(x @ kernel)
        scores = x @ self.kernels[-1]
        if self.smooth:
            scores = standardise_frames(scores)
        return tf.reduce_mean(tf.reshape(scores, (-1, FRAMES, SPECIES)), axis=1)


def standardise_frames(scores: tf.Tensor) -> tf.Tensor:
    return tf.map_fn(lambda frame: frame - tf.reduce_mean(frame), scores)


def to_spectrogram(wave: tf.Tensor, label: tf.Tensor) -> Example:
    power = tf.abs(tf.signal.stft(wave, frame_length=2000, frame_step=250, fft_length=2000))
    image = tf.image.resize(tf.math.log1p(power)[..., None], (FRAMES, BANDS))
    return image[..., 0], label


def is_verified(spectrogram: tf.Tensor, label: tf.Tensor, votes: tf.Tensor) -> tf.Tensor:
    return votes >= 127


def make_dataset(variant: str) -> tf.data.Dataset:
    rng = np.random.default_rng(7)
    labels = rng.integers(0, SPECIES, 256)
    clips = rng.standard_normal((256, FRAMES, BANDS), np.float32)
    if variant == "waves":
        waves = rng.standard_normal((64, 192_000), np.float32)
        data = tf.data.Dataset.from_tensor_slices((waves, labels[:64])).repeat().map(to_spectrogram)
    elif variant == "verified":
        data = tf.data.Dataset.from_tensor_slices((clips, labels, np.arange(256) % 128)).repeat()
        data = data.filter(is_verified).map(lambda clip, label, _: (clip, label))
    else:
        data = tf.data.Dataset.from_tensor_slices((clips, labels)).shuffle(256).repeat()
    return data.batch(BATCH, drop_remainder=True).prefetch(1)


class Trainer:
    def __init__(self, model: Tagger) -> None:
        self.model = model

    @tf.function
    def step(self, clips: tf.Tensor, labels: tf.Tensor, rate: tf.Tensor | float) -> Example:
        with tf.GradientTape() as tape:
            logits = self.model(clips)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        kernels = self.model.kernels
        for kernel, grad in zip(kernels, tape.gradient(loss, kernels), strict=True):
            kernel.assign_sub(rate * grad)
        return loss, logits


def tally_detections(logits: tf.Tensor, counts: np.ndarray) -> None:
    for clip in range(BATCH):
        for species in range(SPECIES):
            if logits[clip, species] > 0:
                counts[species] += 1


def main() -> None:
    variant, logdir = parse_args("base", "deep", "waves", "verified", "decay", "centred", "tally")
    tf.random.set_seed(7)
    trainer = Trainer(Tagger(6 if variant == "deep" else 4, smooth=variant == "centred"))
    batches = iter(make_dataset(variant))
    fixed_rate = tf.constant(0.01)
    counts = np.zeros(SPECIES, np.int64)

    def run(steps: range) -> float:
        for step in steps:
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                rate = 0.01 * 0.99**step if variant == "decay" else fixed_rate
                loss, logits = trainer.step(*next(batches), rate)
                if variant == "tally":
                    tally_detections(logits, counts)
        return float(loss)

    run(range(WARMUP))
    watch = Stopwatch(logdir)
    tf.profiler.experimental.start(logdir)
    watch.start()
    loss = run(range(WARMUP, WARMUP + STEPS))
    watch.stop()
    tf.profiler.experimental.stop()
    watch.save()
    print("final loss", loss)


if __name__ == "__main__":
    main()
