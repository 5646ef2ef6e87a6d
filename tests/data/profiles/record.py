"""Records the profiles of this folder, and the sample. Usage: record.py jax|tensorflow|hlo OUT_DIR

`measured.json` gets the mean step time that each program saw or, for `../hlo`, what XLA counted.
The host's name and the folders above the source files are removed.
"""

import gzip
import json
import os
import socket
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

OUT = Path(sys.argv[2])
STEPS = 6


def keep(name, logs, step_ns):
    data = next(Path(logs).rglob("*.xplane.pb")).read_bytes()
    host = socket.gethostname().encode()
    data = data.removesuffix(b"\x22%c%b" % (len(host), host)) + b"\x22\x04host"
    for folder in (sys.prefix, logs, Path(__file__).resolve().parent):
        data = data.replace(bytes(Path(folder)), b"/".ljust(len(bytes(Path(folder))), b"_"))
    (OUT / f"{name}.xplane.pb.gz").write_bytes(gzip.compress(data, mtime=0))
    if name.endswith("json"):
        trace = next(Path(logs).rglob("*.trace.json.gz"))
        (OUT / f"{name}.trace.json.gz").write_bytes(trace.read_bytes())
    path = OUT / "measured.json"
    measured = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(measured | {name: step_ns}, indent=1, sort_keys=True) + "\n")


def jax_on_four_devices():
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
    import jax

    jax.config.update(
        "jax_hlo_source_file_canonicalization_regex", r"^.*/(?=site-packages/|record\.py)"
    )
    return jax, jax.numpy


def record_jax():
    jax, jnp = jax_on_four_devices()
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    def record(name, step, state, steps=STEPS, waits=True, marks=True, python=False):
        for _ in range(3):
            state = jax.block_until_ready(step(state))
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = int(python)
        with tempfile.TemporaryDirectory() as logs:
            with jax.profiler.trace(logs, profiler_options=options):
                start = time.perf_counter_ns()
                for number in range(steps):
                    marker = jax.profiler.StepTraceAnnotation
                    with marker("train", step_num=number) if marks else nullcontext():
                        state = step(state)
                        if waits:
                            jax.block_until_ready(state)
                jax.block_until_ready(state)
                total = time.perf_counter_ns() - start
            keep(name, logs, total // steps)

    def loss(weights, batch):
        for index, layer in enumerate(weights):
            with jax.named_scope(f"dense_{index}"):
                batch = jnp.tanh(batch @ layer)
        with jax.named_scope("loss"):
            return (batch**2).mean()

    @jax.jit
    def train_step(weights, batch):
        gradients = jax.grad(loss)(weights, batch)
        with jax.named_scope("sgd"):
            return [layer - 0.1 * change for layer, change in zip(weights, gradients, strict=True)]

    square, batch = jnp.full((256, 256), 0.01), jnp.ones((512, 256))

    def load_and_train(weights):
        with jax.profiler.TraceAnnotation("load_batch"):
            time.sleep(0.02)
        return train_step(weights, batch)

    record("jax_slow_loader", load_and_train, [square] * 3, steps=10)
    record("jax_json", load_and_train, [square] * 3, marks=False)

    mesh = Mesh(jax.devices(), ("data",))
    shards = jax.device_put(batch, NamedSharding(mesh, PartitionSpec("data")))
    replicas = [jax.device_put(square, NamedSharding(mesh, PartitionSpec()))]
    record("jax_all_reduce", lambda weights: train_step(weights, shards), replicas, waits=False)

    @jax.jit
    def unrolled(state):
        def cell(state, _):
            with jax.named_scope("cell"):
                return jnp.tanh(state @ state), None

        return jax.lax.scan(cell, state, length=5)[0]

    nudge = jax.jit(lambda state: state + 1)
    record("jax_scan", lambda state: unrolled(nudge(state)), square, waits=False)

    @jax.jit
    def iterate(state):
        def body(carry):
            with jax.named_scope("body"):
                return carry[0] + 1, jnp.sin(carry[1] @ carry[1])

        return jax.lax.while_loop(lambda carry: carry[0] < 4, body, (0, state))[1]

    record("jax_while", lambda state: iterate(nudge(state)), square, marks=False, python=True)


def record_tensorflow():
    import tensorflow as tf

    def record(name, step, marks=True):
        for _ in range(2):
            step(-1)
        with tempfile.TemporaryDirectory() as logs:
            with tf.profiler.experimental.Profile(logs):
                start = time.perf_counter_ns()
                for number in range(STEPS):
                    marker = tf.profiler.experimental.Trace
                    with marker("train", step_num=number, _r=1) if marks else nullcontext():
                        step(number)
                total = time.perf_counter_ns() - start
            keep(name, logs, total // STEPS)

    def loop(state):
        for _ in tf.range(4):
            with tf.name_scope("cell"):
                state = tf.tanh(state @ state)
        return state

    square = tf.fill((256, 256), 0.01)
    graph, compiled = tf.function(loop), tf.function(loop, jit_compile=True)
    record("tf_loop", lambda _: graph(square))
    record("tf_eager", lambda _: tf.tanh(square @ square))
    corner = square[:128, :128]
    record("tf_xla_retrace", lambda number: compiled(corner if number == 3 else square))

    def decode(batch):
        time.sleep(0.01)
        return batch

    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input((256,)), layers.Dense(256, name="hidden")])
    model.compile("sgd", "mse")
    data = tf.data.Dataset.from_tensors(square).repeat()
    batches = iter(data.map(lambda x: tf.numpy_function(decode, [x], tf.float32, name="decode")))
    record("keras_slow_input", lambda _: model.train_on_batch(next(batches), square), marks=False)


def record_hlo():
    jax, jnp = jax_on_four_devices()
    lax, axes = jax.lax, {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}

    def record(name, *calls):
        counted, options = {}, jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        jitted = [(jax.jit(function), arguments) for function, *arguments in calls]
        for function, arguments in jitted:
            compiled = function.lower(*arguments).compile()
            costs, plan = compiled.cost_analysis(), compiled.memory_analysis()
            sizes = plan.argument_size_in_bytes, plan.output_size_in_bytes, plan.temp_size_in_bytes
            counted[f"jit_{function.__name__}"] = (
                costs["flops"],
                costs["bytes accessed"],
                sum(sizes),
            )
            jax.block_until_ready(function(*arguments))
        with tempfile.TemporaryDirectory() as logs:
            with jax.profiler.trace(logs, profiler_options=options):
                for function, arguments in jitted * STEPS:
                    jax.block_until_ready(function(*arguments))
            keep(name, logs, counted)
        jax.clear_caches()

    def ones(*shape):
        return jax.device_put(np.full(shape, 0.01, np.float32))

    def strided(x, w):
        return lax.conv_general_dilated(x, w, (2, 2), "SAME", **axes)

    def grouped(x, w):
        return lax.conv_general_dilated(x, w, (1, 1), "VALID", feature_group_count=4, **axes)

    def transposed(x, w):
        return lax.conv_transpose(x, w, (2, 2), "SAME", **axes)

    def dilated(x, w):
        return lax.conv_general_dilated(x, w, (3, 2), ((2, 1), (0, 3)), (2, 3), (2, 1), **axes)

    def grouped_gradient(x, w):
        return jax.grad(lambda x, w: (grouped(x, w) ** 2).sum(), (0, 1))(x, w)

    def batched(a, b):
        return jnp.einsum("bhij,bhjk->bhik", a, b)

    def attention(x):
        return jax.nn.dot_product_attention(x, x, x)

    def scan(w, xs):
        return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), xs[0], xs)[0]

    def tiny_scan(w, xs):
        return scan(w, xs)

    def lookup(table, ids):
        return table[ids] * 2

    record(
        "ops",
        (strided, ones(4, 33, 33, 16), ones(3, 3, 16, 32)),
        (grouped, ones(4, 20, 20, 16), ones(3, 3, 4, 32)),
        (transposed, ones(4, 16, 16, 16), ones(4, 4, 16, 8)),
        (dilated, ones(2, 15, 17, 8), ones(3, 4, 8, 8)),
        (grouped_gradient, ones(4, 20, 20, 16), ones(3, 3, 4, 32)),
        (batched, ones(3, 4, 64, 32), ones(3, 4, 32, 48)),
        (attention, ones(2, 128, 4, 32)),
        (scan, ones(128, 128), ones(12, 64, 128)),
        (tiny_scan, ones(4, 4), ones(12, 2, 4)),
        (lookup, ones(50000, 64), np.arange(256, dtype=np.int32)),
    )

    def embed(table, ids):
        return jnp.tanh(jax.nn.one_hot(ids, len(table)) @ table).sum()

    def one_hot_step(table, ids):
        return table - jax.grad(embed)(table, ids)

    record("one_hot", (one_hot_step, ones(20000, 32), np.arange(512, dtype=np.int32)))

    def on_each(x):
        turns = jnp.where(lax.axis_index(("a", "b")) == 2, 60, 1)
        x = lax.psum(lax.fori_loop(0, turns, lambda _, x: jnp.tanh(x @ x), x), ("a", "b"))
        x = lax.psum_scatter(lax.all_gather(x, "b", tiled=True), "a", tiled=True)
        return lax.ppermute(x, ("a", "b"), [(at, (at + 1) % 4) for at in range(4)])

    def exchanges(x):
        mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
        rows = jax.sharding.PartitionSpec(("a", "b"))
        return jax.shard_map(on_each, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)(x)

    record("exchanges", (exchanges, np.full((1024, 256), 0.01, np.float32)))


{"jax": record_jax, "tensorflow": record_tensorflow, "hlo": record_hlo}[sys.argv[1]]()
