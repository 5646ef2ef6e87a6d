import json
import os
import signal
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import files
from support.files import DIALECTS, SMALL, field, google_steps, shared, tfrecord
from support.google import Event, RunMetadata, google
from support.made_up import CPU, GPU, node, numbered, stats
from support.running import NATIVE, on_linux, on_posix, python, salvage

import tfwire
from tfwire._containers import extents

TABLES = ["nodes", "outputs", "memory", "allocations"]
EXPECTED = json.loads((DIALECTS / "expected.json").read_text())
DTYPES = google("TensorDescription").DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number


def own_columns(table, row):
    """A node's rows, worked out with Google's runtime, for traces of executors alone."""
    if table == "nodes":
        unit, scale = ("nanos", 1) if row.all_start_nanos else ("micros", 1000)
        start, begin, end, done, scheduled = (
            getattr(row, f"{name}_{unit}") * scale
            for name in ("all_start", "op_start_rel", "op_end_rel", "all_end_rel", "scheduled")
        )
        label, is_transfer = row.timeline_label, row.node_name == "RecvTensor"
        yield {
            "timeline_label": label,
            "name": label.split(" from ")[0].split("edge_")[1].split("_", 1)[1]
            if is_transfer
            else row.node_name,
            "op": None if is_transfer else label.split(" = ")[1].split("(")[0],
            "kind": "transfer" if is_transfer else "op",
            "duplicate": False,
            "start_ns": start,
            "duration_ns": done,
            "compute_ns": end - begin,
            "scheduled_ns": scheduled,
            "thread_id": row.thread_id,
            "output_bytes": sum(
                o.tensor_description.allocation_description.requested_bytes for o in row.output
            ),
            "allocated_bytes": sum(used.total_bytes for used in row.memory),
            "temp_bytes": row.memory_stats.temp_memory_size,
            "persistent_bytes": row.memory_stats.persistent_memory_size,
            "transfer_bytes": int(label[1:].split("B]")[0]) if is_transfer else None,
            "run": ".",
            "line": None,
            "self_ns": done,
            **dict.fromkeys(("category", "module", "hlo_op", "source_file", "source_line")),
            **dict.fromkeys(("flops", "bytes_accessed", "correlation_id", "occurrences", "cost")),
        }
    for output in row.output if table == "outputs" else ():
        tensor, buffer = output.tensor_description, output.tensor_description.allocation_description
        shape = {
            "slot": output.slot,
            "dtype": DTYPES[tensor.dtype].name,
            "shape": [d.size for d in tensor.shape.dim],
        }
        yield shape | {
            "requested_bytes": buffer.requested_bytes,
            "allocated_bytes": buffer.allocated_bytes,
            "allocator": buffer.allocator_name,
        }
    for used in row.memory:
        if table == "memory":
            sizes = {
                name: getattr(used, name) for name in ("total_bytes", "peak_bytes", "live_bytes")
            }
            yield {
                "allocator": used.allocator_name,
                **sizes,
                "bytes_in_use": used.allocator_bytes_in_use,
            }
        for record in used.allocation_records if table == "allocations" else ():
            yield {
                "allocator": used.allocator_name,
                "time_ns": record.alloc_micros * 1000,
                "bytes": record.alloc_bytes,
            }


def rows_of(source, table="nodes", **options):
    return tfwire.scan(source, table, **options).to_arrow().to_pylist()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("table", TABLES)
def test_tables_equal_values_from_googles_runtime(table, threads, monkeypatch):
    monkeypatch.setattr(extents, "EXTENT_BYTES", 50_000)
    paths, expected = [next(files.CONVNET.iterdir()), files.CLUSTER, files.RNN], []
    unknown = {"address": None} if table == "allocations" else {}
    for path in paths:
        for record, step, tag, message in google_steps(path):
            rows = (
                (device.device, row) for device in message.dev_stats for row in device.node_stats
            )
            for index, (device, row) in enumerate(rows):
                key = {
                    "source": str(path),
                    "record": record,
                    "step": step,
                    "tag": tag,
                    "device": device,
                    "row": index,
                }
                expected += [
                    key | {"node_name": row.node_name} | own | {"run": "."} | unknown
                    for own in own_columns(table, row)
                ]
    found = tfwire.scan(paths, table, threads=threads).to_arrow()
    found.validate(full=True)
    assert found.column_names == list(expected[0])
    assert found.to_pylist() == expected


@pytest.mark.parametrize("name", EXPECTED)
def test_dialects(name):
    for row, expected in zip(rows_of(DIALECTS / name), EXPECTED[name]["rows"], strict=True):
        assert {column: row[column] for column in expected} == expected


def test_a_real_gpu_trace_counts_its_kernels_once():
    query = """select kind, sum(duration_ns), sum(transfer_bytes) from nodes
        where not duplicate and kind != 'op' group by kind order by kind"""
    connection = tfwire.connect(shared("public", "gpu_2017_run_meta"))
    assert connection.sql(query).fetchall() == [
        ("copy", 6000, 112 + 384),
        ("kernel", 404_000, None),
    ]


@pytest.mark.parametrize(
    ("device", "node_name", "label", "expected"),
    [
        (CPU, "a[0]", "[cpu 1.0MB] a[0] = Add(b, c)", ("op", "a[0]", "Add", None)),
        ("/device:XLA_GPU:0", "a", "", ("op", "a", None, None)),
        ("/cpu:0", "a", "a = (", ("op", "a", None, None)),
        (CPU, "RecvTensor", "[0.5MB] edge_2_a/b from x to y", ("transfer", "a/b", None, 1 << 19)),
        (CPU, "RecvTensor", "?", ("transfer", None, None, None)),
        ("/gpu:0/stream:1", "unknown", "", ("kernel", None, None, None)),
        (
            "/gpu:0/stream:1",
            "void cub::Sum<float>",
            "k@@a/b:Sum#id=1#",
            ("kernel", "a/b", "Sum", None),
        ),
        ("/gpu:0/stream:1", "Memcpy_layer/x:Relu", "", ("kernel", "Memcpy_layer/x", "Relu", None)),
        (
            "/gpu:0/stream:1",
            "edge_9_x:MEMCPYDtoH",
            "MEMCPYDtoH 400 bytes (a)",
            ("copy", "x", "MEMCPYDtoH", 400),
        ),
        ("/device:GPU:0/stream:12<MemcpyH2D>", "a", "7 bytes", ("copy", "a", None, 7)),
        ("/device:GPU:0/stream:12<Kernel,MemcpyH2D>", "a", "", ("kernel", "a", None, None)),
        ("/device:GPU:0/stream:", "a", "", ("other", "a", None, None)),
        ("/device:GPU:0/sync", "a", "", ("other", "a", None, None)),
        ("/job:w/replica:0/task:1/host:CPU", "a:Add", "", ("host", "a", "Add", None)),
    ],
)
def test_labels(device, node_name, label, expected):
    step = stats({"node_name": node_name, "timeline_label": label}, device=device)
    (row,) = rows_of(step, columns=["kind", "name", "op", "transfer_bytes"])
    assert tuple(row.values()) == expected


@pytest.mark.parametrize(
    ("stream", "has_rows", "is_duplicate"),
    [
        ("/job:w/replica:0/task:0/gpu:0/stream:3", True, True),
        ("/gpu:0/stream:3", True, True),
        ("/job:w/replica:0/task:1/device:GPU:0/stream:3", True, False),
        ("/job:ps/replica:0/task:0/device:GPU:0/stream:3", True, False),
        ("/device:GPU:10/stream:3", True, False),
        ("/gpu:0/stream:3", False, False),
    ],
)
def test_duplicates_need_a_stream_of_the_same_gpu(stream, has_rows, is_duplicate):
    step = stats(
        node("a"),
        device="/job:w/replica:0/task:0/device:GPU:0/stream:all",
        others={stream: [node("a")] * has_rows},
    )
    assert rows_of(step)[0]["duplicate"] == is_duplicate


def test_odd_values():
    big = 2**63 - 1
    outputs = [{"tensor_description": {"dtype": 999, "shape": {"unknown_rank": True}}}, {}]
    first = {
        "all_start_micros": big,
        "all_end_rel_micros": big,
        "thread_id": 2**32 - 1,
        "output": outputs,
        "memory": [{"total_bytes": big}] * 2,
    }
    step = stats(first, node("a", all_start_nanos=big), device=GPU)
    assert [
        (r["start_ns"], r["duration_ns"], r["thread_id"], r["allocated_bytes"])
        for r in rows_of(step)
    ] == [(None, None, 2**32 - 1, None), (big, 0, 0, 0)]
    assert [(r["dtype"], r["shape"]) for r in rows_of(step, "outputs")] == [
        ("999", None),
        ("DT_INVALID", []),
    ]
    assert tfwire.scan(step).to_pandas()["start_ns"][1] == big


def test_fields_out_of_order_and_split_sub_messages():
    row = (
        field(12, b"\x08\x05")
        + b"\x28\x02"
        + field(1, b"old")
        + field(12, b"\x18\x07")
        + field(1, b"new")
    )
    (found,) = rows_of(
        field(1, field(2, row) + field(1, b"/cpu:0")),
        columns=["node_name", "duration_ns", "temp_bytes", "persistent_bytes"],
    )
    assert tuple(found.values()) == ("new", 2000, 5, 7)


def test_the_traces_of_one_event_keep_the_key_unique():
    trace = {"tensor": {"string_val": [RunMetadata(step_stats=numbered(0, 2)).SerializeToString()]}}
    data = tfrecord(
        Event(wall_time=1, summary={"value": [trace | {"tag": "a"}, trace | {"tag": "b"}]})
    )
    assert [(row["tag"], row["row"]) for row in rows_of(data)] == [
        ("a", 0),
        ("a", 1),
        ("b", 2),
        ("b", 3),
    ]


@pytest.mark.parametrize("table", TABLES)
def test_every_consumer_gets_the_same_table(table):
    lazy = tfwire.scan(SMALL, table)
    expected = lazy.to_arrow()
    assert expected.num_rows and expected.schema == lazy.schema
    assert pa.table(lazy).equals(expected)
    assert pl.DataFrame(lazy).to_dicts() == lazy.to_polars().to_dicts() == expected.to_pylist()
    assert duckdb.sql("from lazy").fetchall() == [
        tuple(row.values()) for row in expected.to_pylist()
    ]
    for frame in (pd.DataFrame.from_arrow(lazy), lazy.to_pandas()):
        assert (list(frame.columns), frame["row"].tolist()) == (
            expected.column_names,
            expected["row"].to_pylist(),
        )
    empty = tfwire.scan(b"", table)
    assert (
        pa.table(empty).equals(expected.slice(0, 0)) and empty.to_arrow().schema == expected.schema
    )
    assert empty.to_polars().shape == empty.to_pandas().shape == (0, expected.num_columns)


def test_selected_columns_come_in_the_order_asked():
    whole = tfwire.scan(SMALL).to_arrow()
    for names in (["duration_ns", "op", "source"], *([name] for name in whole.column_names)):
        assert tfwire.scan(SMALL, columns=names).to_arrow().equals(whole.select(names))
    for options in (
        {"columns": ["nope"]},
        {"columns": []},
        {"columns": ["op", "op"]},
        {"table": "edges"},
        {"threads": 0},
    ):
        with pytest.raises(ValueError, match=r"column|table|threads"):
            tfwire.scan(SMALL, **options)


@pytest.mark.parametrize("threads", [1, 2])
def test_batches_are_bounded_even_within_one_node(threads):
    count = 140_000
    records = b"".join(field(6, b"\x10" + files.varint(index)) for index in range(count))
    data = field(1, field(1, b"/cpu:0") + field(2, field(6, records)) + b"\x12\x00" * count)
    for table, column, expected in (("allocations", "bytes", count), ("nodes", "row", count + 1)):
        found = list(
            pa.RecordBatchReader.from_stream(
                tfwire.scan(data, table, columns=[column], threads=threads)
            )
        )
        assert max(map(len, found)) <= 65536
        assert [value for batch in found for value in batch[0].to_pylist()] == list(range(expected))


@pytest.mark.parametrize("threads", [1, 2])
def test_scan_agrees_with_read_on_damage(threads):
    bad_message = tfrecord(field(1, field(1, b"/cpu:0") + field(2, b"\xff")))
    data = (
        tfrecord(numbered(0))
        + bad_message
        + tfrecord(numbered(2))
        + bytes(50)
        + tfrecord(numbered(3), numbered(4))[:-1]
    )
    steps, expected = salvage(data)
    with pytest.warns(tfwire.DataLossWarning) as caught:
        rows = rows_of(data, threads=threads, on_damage="skip")
    assert [row["record"] for row in rows] == [step.record for step in steps] == [0, 2, 3]
    assert [each.message.args for each in caught] == [warning.args for warning in expected]

    strict = tfwire.scan(data, threads=threads)
    for consume in (strict.to_arrow, strict.to_polars, strict.to_pandas):
        with pytest.raises(tfwire.DecodeError, match="record 1"):
            consume()
    for source, reason in (
        (data, "record 1"),
        ([tfrecord(numbered(0)), b"not a trace at all"], "not a trace"),
    ):
        reader = pa.RecordBatchReader.from_stream(tfwire.scan(source, threads=threads))
        assert reader.read_next_batch().num_rows == 1
        with pytest.raises(Exception, match=reason):
            reader.read_next_batch()


def test_one_stream_may_be_dropped_while_another_is_pulled():
    script = """
        import sys, pyarrow, tfwire
        data, stream = bytes.fromhex(sys.argv[1]), pyarrow.RecordBatchReader.from_stream
        others = [stream(tfwire.scan(data))]
        class Pipe:
            chunks = [b"", data]
            def read(self, size):
                others.clear()
                return self.chunks.pop()
        print(len(stream(tfwire.scan(Pipe())).read_all()))
    """
    assert python(script, SMALL.hex()).stdout == "14\n"


def test_a_pipe_is_scanned_once_and_queried_often():
    lazy = tfwire.scan(files.Drip(SMALL, 99))
    assert duckdb.sql("select count(*) from lazy").fetchall()[0] == (14,)
    with pytest.raises(ValueError, match="only once"):
        lazy.to_arrow()
    connection = tfwire.connect(files.Drip(SMALL, 99))
    query = """select count(*) from nodes a join nodes b using (source, record, row)
        semi join outputs using (source, record, row)"""
    expected = sum(
        bool(row.output) for row in google("StepStats").FromString(SMALL).dev_stats[0].node_stats
    )
    assert [connection.sql(query).fetchall()[0] for _ in range(2)] == [(expected,)] * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@on_posix
def test_a_scan_works_in_a_forked_child():
    script = """
        import os, sys, tfwire
        count = lambda: tfwire.scan(sys.argv[1], threads=2).to_arrow().num_rows
        before = count()
        if not (pid := os.fork()):
            os._exit(count() != before)
        print(before, os.waitpid(pid, 0)[1])
    """
    assert python(script, files.CLUSTER).stdout == "465 0\n"


ENDLESS = """
import sys, pyarrow, tfwire
class Endless:
    record, left = open(sys.argv[1], "rb").read(), int(sys.argv[2])
    def read(self, size):
        self.left -= 1
        if self.left == -20:
            print("busy", flush=True)
        return self.record if self.left else b""
lazy = tfwire.scan(Endless(), threads=2)
"""


@pytest.mark.parametrize("consume", ["lazy.to_arrow()", "pyarrow.table(lazy)"])
@on_posix
def test_ctrl_c_stops_a_scan(consume, write):
    script = f"{ENDLESS}try: {consume}\nexcept BaseException as error: print(repr(error))"
    path = write("step", tfrecord(SMALL + field(99, bytes(200_000))))
    with subprocess.Popen(
        [sys.executable, "-c", script, path, "0"], stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "busy\n"
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[0]


@on_linux
def test_memory_stays_flat(write):
    script = (
        ENDLESS
        + "print(sum(map(len, pyarrow.RecordBatchReader.from_stream(lazy))))\n"
        + "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    path = write(
        "step",
        tfrecord(
            stats(
                *(node(f"n{i}", inputs=["x" * 2000]) for i in range(100 if NATIVE else 20))
            ).SerializeToString()
            + field(99, bytes(0 if NATIVE else 160_000))
        ),
    )
    rows, peak_kb = map(int, python(script, path, 2001).stdout.split())
    assert rows == 2000 * (100 if NATIVE else 20)
    assert peak_kb < 250_000


def test_texts_that_batches_share_stay_each_rows_own():
    names = ["/cpu:0", "/cpu:0/cpu:0", "/gpü:0", "", "/cpu:0"]
    counts = [3000, 3000, 2000, 1000, 5000]
    steps = [
        google("StepStats")(
            dev_stats=[{"device": name, "node_stats": [{"node_name": "n" * 400}] * count}]
        )
        for name, count in zip(names, counts, strict=True)
    ]
    data = tfrecord(*(step.SerializeToString() for step in steps))
    tables = [tfwire.scan(data, columns=["device"]).to_arrow() for _ in range(2)]
    for table in tables:
        table.validate(full=True)
        assert table["device"].to_pylist() == [
            name for name, count in zip(names, counts, strict=True) for _ in range(count)
        ]
