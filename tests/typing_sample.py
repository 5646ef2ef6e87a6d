"""User code that mypy checks. Each `type: ignore` marks a mistake that must be caught."""

from typing import assert_type

import duckdb
import polars

import tfwire
from tfwire.compat import step_stats_pb2


def describe(device: tfwire.NamedDevice.OrBuilder) -> str:
    return device.name + device.properties.environment["cuda"]


def read_and_build() -> None:
    for step in tfwire.read("logs/", on_damage="skip"):
        assert_type(step.tag, str | None)
        for node in step.stats.dev_stats[0].node_stats:
            assert_type(node.output[0].tensor_description.shape.dim[0].size, int)
            node.node_name = "x"  # type: ignore[misc]
            print(node.nonsense)  # type: ignore[attr-defined]

    builder = tfwire.NamedDevice.Builder(name="/device:GPU:0", properties={"type": "GPU"})
    builder.properties.environment["cuda"] = "12040"
    builder.properties.num_cores = "two"  # type: ignore[assignment]
    assert_type(builder.build(), tfwire.NamedDevice)
    assert_type(builder.build().to_builder().clone(), tfwire.NamedDevice.Builder)
    describe(builder)
    describe(tfwire.NamedDevice.from_text('name: "a"'))
    describe(tfwire.StepStats())  # type: ignore[arg-type]

    options = tfwire.effective_options(
        tfwire.OptimizerOptions(opt_level=tfwire.OptimizerOptions.Level.L0)
    )
    assert_type(options.do_constant_folding, bool)

    stats = step_stats_pb2.StepStats()
    assert_type(stats.dev_stats.add(device="d").node_stats.add().all_start_nanos, int)
    assert_type(tfwire.analysis.summary(stats, by="scope", step=3).step_ns.max, int | None)
    assert_type(tfwire.scan("logs/").to_polars(), polars.DataFrame)
    assert_type(tfwire.connect("logs/"), duckdb.DuckDBPyConnection)
    tfwire.analysis.memory(list(tfwire.read("logs/")), step="10-")
    tfwire.scan("logs/", table="edges")  # type: ignore[arg-type]
