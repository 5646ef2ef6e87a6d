"""Small graph-mode models, each with places to plant a regression."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
BATCH, WIDTH = 64, 256
STALL_EVERY = 4


@dataclass(frozen=True)
class Variant:
    """What differs between runs of one model. Each cost delays the whole step."""

    scope: str = "encoder"
    hash_elements: int = 20_000
    lookup_s: float = 0.0005
    extra_elements: int = 0
    extra_ops: int = 1
    load_s: float = 0
    stall_s: float = 0


def _dense(x: tf.Tensor, name: str, width: int) -> tf.Tensor:
    with v1.variable_scope(name):
        return x @ v1.get_variable("w", [x.shape[-1], width])


def mlp(x: tf.Tensor) -> tf.Tensor:
    """A few ops that outlast the scheduler's time slice."""
    for index, width in enumerate((1536, 1536)):
        x = tf.nn.relu(_dense(x, f"fc{index}", width))
    return x


def convnet(x: tf.Tensor) -> tf.Tensor:
    """Ops of middling length."""
    x = tf.reshape(x, [16, 16, 16, 4])
    for index in range(3):
        with v1.variable_scope(f"conv{index}"):
            kernel = v1.get_variable("w", [3, 3, x.shape[-1], 16])
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME"))
    return tf.reduce_mean(x, [1, 2])


def attention(x: tf.Tensor) -> tf.Tensor:
    """Many short ops."""
    x = tf.reshape(x, [-1, 64])
    for index in range(2):
        with v1.variable_scope(f"layer{index}"):
            q, k, v = (_dense(x, name, 64) for name in "qkv")
            x += tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 8) @ v
            x += _dense(tf.tanh(_dense(x, "up", 256)), "down", 64)
    return x


def recurrent(x: tf.Tensor) -> tf.Tensor:
    """A loop, whose nodes run many times a step."""
    kernel = v1.get_variable("w", [WIDTH, WIDTH])
    return tf.while_loop(
        lambda t, _: t < 10, lambda t, h: (t + 1, tf.tanh(h @ kernel)), (0, x), name="rnn"
    )[1]


def towers(x: tf.Tensor) -> tf.Tensor:
    """Branches of unequal length that run side by side."""
    ends = [
        _dense(tf.nn.relu(_dense(x, f"tower{index}/in", width)), f"tower{index}/out", 128)
        for index, width in enumerate((256, 512, 1024))
    ]
    return tf.add_n(ends)


MODELS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    model.__name__: model for model in (mlp, convnet, attention, recurrent, towers)
}


def work(x: tf.Tensor, elements: int, ops: int, name: str) -> tf.Tensor:
    """`x`, once a chain of `ops` ops has computed on `elements` numbers in all."""
    values = v1.Variable(tf.random.uniform([max(elements // ops, 1)], 1, 9), False, name="table")
    with tf.control_dependencies([x]):
        values = values.read_value()
    for _ in range(ops):
        values = tf.math.lgamma(values, name=name)
    # The optimizer would prune work whose result is not used.
    return x + 1e-9 * values[0]


def training_step(model: str, variant: Variant) -> tf.Operation:
    """Builds the model in the default graph."""
    batch = np.random.default_rng(0).random((BATCH, WIDTH), np.float32)

    def batches() -> Iterator[np.ndarray]:
        for index in itertools.count(1):
            if delay := variant.load_s + variant.stall_s * (index % STALL_EVERY == 0):
                time.sleep(delay)
            yield batch

    def lookup(x: np.ndarray) -> np.ndarray:
        time.sleep(variant.lookup_s)
        return x

    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    data = tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec(batch.shape))
    x = v1.data.make_one_shot_iterator(data.with_options(options)).get_next()
    if variant.extra_elements:
        with v1.variable_scope("extra"):
            x = work(x, variant.extra_elements, variant.extra_ops, "norm")
    with v1.variable_scope(variant.scope):
        x = work(x, variant.hash_elements, 1, "hash")
        x = tf.ensure_shape(v1.py_func(lookup, [x], tf.float32, name="lookup"), batch.shape)
        x = MODELS[model](x)
    loss = tf.reduce_mean(tf.square(_dense(x, "head", 32)))
    return v1.train.GradientDescentOptimizer(1e-4).minimize(loss)
