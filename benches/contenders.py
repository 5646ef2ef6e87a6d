"""Each work, as tfwire and as its peers do it."""

from __future__ import annotations

import io
import json
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import command_works
import message_works
from harness import Contender, Prepared, Seconds, three_fields
from shapes import checked_records
from support import files
from support.google import Event, RunMetadata, StepStats

import tfwire

COLUMNS = ["record", "device", "node_name", "timeline_label"]
COLUMNS += ["start_ns", "duration_ns", "thread_id", "scheduled_ns"]
# The pure back end and Google's pure runtime get this much of a file, to keep a run short.
_PURE_BYTES = 1_500_000
_PTARS_BATCH_BYTES = 16 << 20


def _only_parse(steps: Iterable[Any]) -> int:
    return sum(1 for _ in steps)


def _everything(steps: Iterable[Any]) -> int:
    total = 0
    for stats in steps:
        for device in stats.dev_stats:
            for node in device.node_stats:
                total += len(node.node_name) + node.all_start_micros + node.all_end_rel_micros
                for used in node.memory:
                    total += len(used.allocator_name) + used.total_bytes + used.peak_bytes
                    for record in used.allocation_records:
                        total += record.alloc_bytes
                for output in node.output:
                    tensor = output.tensor_description
                    total += output.slot + tensor.dtype
                    if (buffer := tensor.allocation_description) is not None:
                        total += buffer.requested_bytes
                    if (shape := tensor.shape) is not None:
                        for dim in shape.dim:
                            total += dim.size
    return total


def _protobuf_py_parser() -> Any:
    from protobuf.wkt import FileDescriptorSet

    schema = FileDescriptorSet.from_binary((files.DATA / "schema.binpb").read_bytes())
    return schema.to_registry().message("tensorflow.StepStats").type.from_binary


def _in_memory(visit: Any, parser: Callable[[], Any], most_bytes: int = sys.maxsize) -> Contender:
    def prepare(path: Path) -> Prepared:
        parse, payloads, size = parser(), [], 0
        for payload in checked_records(path):
            payloads.append(payload)
            if (size := size + len(payload)) >= most_bytes:
                break
        return lambda: visit(map(parse, payloads)), int

    return prepare


def _objects(visit: Any) -> dict[str, Contender]:
    return {
        "tfwire": _in_memory(visit, lambda: tfwire.StepStats.FromString),
        "upb": _in_memory(visit, lambda: StepStats.FromString),
        "protobuf-py": _in_memory(visit, _protobuf_py_parser),
    }


def _traces(events: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    for record, event in enumerate(events):
        if event.HasField("tagged_run_metadata"):
            yield record, RunMetadata.FromString(event.tagged_run_metadata.run_metadata).step_stats


def _upb_steps(path: Path) -> Iterator[tuple[int, Any]]:
    if "tfevents" in path.name:
        return _traces(map(Event.FromString, checked_records(path)))
    return enumerate(map(StepStats.FromString, checked_records(path)))


def _tensorboard(path: Path) -> Prepared:
    from tensorboard.backend.event_processing import directory_watcher, event_file_loader

    def load() -> int:
        watcher = directory_watcher.DirectoryWatcher(
            str(path.parent), event_file_loader.LegacyEventFileLoader
        )
        return three_fields(stats for _, stats in _traces(watcher.Load()))

    return load, int


def _floor(path: Path) -> Prepared:
    """Reads, decompresses and checksums the bytes, with no thought for records."""
    import gzip

    from tfwire._backend import primitives

    def read() -> None:
        with {".gz": gzip.open, ".zst": files.zstd.open}.get(path.suffix, open)(path, "rb") as file:
            while chunk := file.read(1 << 20):
                primitives.masked_crc(chunk)

    return read, None


def _inflate(path: Path) -> Prepared:
    """The standard library's zlib, from memory, with the output thrown away."""
    data = path.read_bytes()

    def inflate() -> None:
        inflater = zlib.decompressobj(31)
        for at in range(0, len(data), 1 << 16):
            chunk = data[at : at + (1 << 16)]
            while chunk:
                inflater.decompress(chunk)
                chunk = inflater.unused_data
                inflater = zlib.decompressobj(31) if inflater.eof else inflater

    return inflate, None


def _table_answer(table: Any) -> list[int]:
    import pyarrow.compute as pc

    # Sums of 64-bit columns wrap, and do so alike in any order.
    columns = (pc.binary_length(c) if c.type == "string" else c for c in table.columns)
    return [len(table), *(pc.sum(column.cast("int64")).as_py() for column in columns)]


def _scan(path: Path, threads: int) -> Prepared:
    return lambda: tfwire.scan(path, columns=COLUMNS, threads=threads).to_arrow(), _table_answer


def _upb_loop(path: Path) -> Prepared:
    import pyarrow as pa

    def fill() -> Any:
        lists: list[list[Any]] = [[] for _ in COLUMNS]
        records, devices, names, labels, starts, durations, threads, scheduled = lists
        for record, stats in _upb_steps(path):
            for device in stats.dev_stats:
                device_name = device.device
                for node in device.node_stats:
                    records.append(record)
                    devices.append(device_name)
                    names.append(node.node_name)
                    labels.append(node.timeline_label)
                    threads.append(node.thread_id)
                    if start := node.all_start_nanos:
                        starts.append(start)
                        durations.append(node.all_end_rel_nanos)
                        scheduled.append(node.scheduled_nanos)
                    else:
                        starts.append(node.all_start_micros * 1000)
                        durations.append(node.all_end_rel_micros * 1000)
                        scheduled.append(node.scheduled_micros * 1000)
        return pa.table(lists, schema=schema)

    schema = tfwire.scan(b"", columns=COLUMNS).schema
    return fill, _table_answer


def _ptars(path: Path) -> Prepared:
    """ptars gives a nested table of every field. Flattening it, for the answer, is not timed."""
    import ptars
    import pyarrow as pa
    import pyarrow.compute as pc

    handler = ptars.HandlerPool([StepStats.DESCRIPTOR.file]).get_for_message(StepStats.DESCRIPTOR)

    def convert() -> list[Any]:
        batches, waiting, size = [], [], 0
        for payload in checked_records(path):
            waiting.append(payload)
            if (size := size + len(payload)) >= _PTARS_BATCH_BYTES:
                batches.append(handler.list_to_record_batch(waiting))
                waiting, size = [], 0
        return [*batches, handler.list_to_record_batch(waiting)] if waiting else batches

    def flattened(batches: list[Any]) -> Iterator[Any]:
        first = 0
        for batch in batches:
            devices = batch["dev_stats"].flatten()
            owners, nodes = (
                devices.field("node_stats").value_parent_indices(),
                devices.field("node_stats").flatten(),
            )
            has_nanos = pc.not_equal(nodes.field("all_start_nanos"), 0)
            start, duration, scheduled = (
                pc.if_else(
                    has_nanos,
                    nodes.field(f"{name}_nanos"),
                    pc.multiply(nodes.field(f"{name}_micros"), 1000),
                )
                for name in ("all_start", "all_end_rel", "scheduled")
            )
            records = pc.add(batch["dev_stats"].value_parent_indices().take(owners), first)
            texts = (
                devices.field("device").take(owners),
                nodes.field("node_name"),
                nodes.field("timeline_label"),
            )
            yield pa.table(
                [records, *texts, start, duration, nodes.field("thread_id"), scheduled], COLUMNS
            )
            first += len(batch)

    return convert, lambda batches: _table_answer(pa.concat_tables(flattened(batches)))


def _dump(is_json: bool, is_ours: bool) -> Contender:
    def prepare(path: Path) -> Prepared:
        from google.protobuf import json_format, text_format

        message = StepStats.FromString(next(checked_records(path)))
        text = json_format.MessageToJson(message) if is_json else str(message)
        ours = tfwire.StepStats.from_json if is_json else tfwire.StepStats.from_text
        theirs: Any = json_format.Parse if is_json else text_format.Parse
        run = partial(ours, text) if is_ours else lambda: theirs(text, StepStats())
        return run, lambda parsed: zlib.crc32(
            StepStats.FromString(parsed.SerializeToString()).SerializeToString(deterministic=True)
        )

    return prepare


def _slices(traces: list[Any]) -> int:
    return sum(event["ph"] == "X" for trace in traces for event in json.loads(trace)["traceEvents"])


def _our_timeline(path: Path) -> Prepared:
    def write() -> list[bytes]:
        tfwire.analysis.timeline(path, file := io.BytesIO(), memory=False)
        return [file.getvalue()]

    return write, _slices


def _tensorflows_timeline(path: Path) -> Prepared:
    from tensorflow.python.client.timeline import Timeline

    return lambda: [
        Timeline(s).generate_chrome_trace_format() for _, s in _upb_steps(path)
    ], _slices


def _import(module: str) -> Contender:
    code = f"import time; s = time.perf_counter(); import {module} as m; m.StepStats()"
    code += "; print(time.perf_counter() - s)"
    command = [sys.executable, "-X", "pycache_prefix={}", "-c", code]

    def prepare(path: Path) -> Prepared:
        __import__(module)
        # Both sides get compiled byte code, as an installed package has.
        line = [part.replace("{}", str(path.parent.parent / "pycache")) for part in command]
        run = partial(subprocess.check_output, line, env={"PYTHONPATH": ":".join(sys.path)})
        run()
        return lambda: Seconds(run()), None

    return prepare


FLOOR = "floor"
WORKS: dict[str, dict[str, Contender]] = {
    "parse": _objects(_only_parse),
    "parse + 3 fields": _objects(three_fields),
    "parse + walk": _objects(_everything),
    "file to objects": {
        "tfwire": lambda path: (lambda: three_fields(s.stats for s in tfwire.read(path)), int),
        "upb": lambda path: (lambda: three_fields(s for _, s in _upb_steps(path)), int),
        "TensorBoard": _tensorboard,
        FLOOR: _floor,
    },
    "file to Arrow": {
        "tfwire": partial(_scan, threads=1),
        "tfwire, 2 threads": partial(_scan, threads=2),
        "upb": _upb_loop,
        "ptars": _ptars,
        "zlib alone": _inflate,
    },
    "pure: parse + 3 fields": {
        "tfwire": _in_memory(three_fields, lambda: tfwire.StepStats.FromString, _PURE_BYTES),
        "pure protobuf": _in_memory(three_fields, lambda: StepStats.FromString, _PURE_BYTES),
    },
    "parse text": {"tfwire": _dump(False, True), "text_format": _dump(False, False)},
    "parse JSON": {"tfwire": _dump(True, True), "json_format": _dump(True, False)},
    "timeline": {"tfwire": _our_timeline, "timeline.py": _tensorflows_timeline},
    "import": {
        "tfwire": _import("tfwire"),
        "step_stats_pb2": _import("tensorboard.compat.proto.step_stats_pb2"),
    },
    **message_works.WORKS,
    **command_works.WORKS,
}


def _measure_alone(work: str, contender: str, path: str) -> None:
    """Prints the answer, and the peak memory of a process that does nothing else."""
    import resource

    run, answer = WORKS[work][contender](Path(path))
    result = run()
    status = Path("/proc/self/status")
    # On Linux, getrusage would count the parent's peak too.
    peak = (
        int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
        if status.exists()
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )
    if work in command_works.WORKS:
        # A child's peak counts this process's at the fork, so it cannot be told here.
        peak = 0
    print(json.dumps({"answer": answer(result) if answer else None, "peak": peak}))


if __name__ == "__main__":
    _measure_alone(*sys.argv[1:])
