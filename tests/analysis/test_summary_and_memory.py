import collections
import json

import numpy as np
import pytest
from support import files
from support.files import DIALECTS, google_steps
from support.made_up import CPU, EPOCH_US, GPU, node, stats

import tfwire
from tfwire import analysis

EXPECTED = json.loads((DIALECTS / "expected.json").read_text())


def spans(message):
    for device in message.dev_stats:
        for row in device.node_stats:
            start, length = (
                (row.all_start_nanos, row.all_end_rel_nanos)
                if row.all_start_nanos
                else (row.all_start_micros * 1000, row.all_end_rel_micros * 1000)
            )
            yield device.device, row, start, start + length


@pytest.mark.parametrize("name", EXPECTED)
def test_dialects(name, recwarn):
    result = analysis.summary(DIALECTS / name)
    assert (result.step_ns.median, result.step_ns.max) == (EXPECTED[name]["step_ns"],) * 2
    assert (result.time_ns, result.rows) == (EXPECTED[name]["time_ns"], len(EXPECTED[name]["rows"]))
    assert result.dispatch_ns == (0 if name == "old_transfers.pbtxt" else result.time_ns["op"])
    assert sum("another clock" in str(each.message) for each in recwarn) == ("clock" in name)


@pytest.mark.parametrize("path", [files.CONVNET, files.CLUSTER], ids=["convnet", "cluster"])
def test_against_numpy(path):
    walls, durations, busy = [], collections.defaultdict(list), collections.Counter()
    for *_, message in google_steps(path):
        rows, reached = sorted(spans(message), key=lambda span: span[2]), collections.Counter()
        walls.append(max(span[3] for span in rows) - rows[0][2])
        for device, row, start, end in rows:
            is_transfer = row.node_name == "RecvTensor"
            key = device, "transfer" if is_transfer else "op"
            durations[
                "RecvTensor" if is_transfer else row.timeline_label.split(" = ")[1].split("(")[0]
            ].append(end - start)
            busy[key] += max(0, end - max(start, reached[key]))
            reached[key] = max(reached[key], end)
    result, whole = analysis.summary(path, top=7), sum(map(sum, durations.values()))
    assert (result.steps, result.step_ns.median, result.step_ns.max) == (
        len(walls),
        np.median(walls),
        max(walls),
    )
    assert result.step_ns.p95 == pytest.approx(np.percentile(walls, 95))
    assert {(d.device, d.kind): (d.busy_ns, d.share) for d in result.devices} == {
        key: (time, time / sum(walls)) for key, time in busy.items()
    }
    assert [entry.name for entry in result.top] == sorted(
        durations, key=lambda op: -sum(durations[op])
    )[:7]
    for entry in result.top:
        own = durations[entry.name]
        assert (entry.count, entry.total_ns, entry.median_ns, entry.share) == (
            len(own),
            sum(own),
            np.median(own),
            sum(own) / whole,
        )
        assert entry.p95_ns == pytest.approx(np.percentile(own, 95))


STEPS = [
    stats(
        node("net/a/x", 0, 10 + index % 2),
        node("net/b[0]", 20, 300 if index == 6 else 30),
        others={GPU: [node("loss", 0, 5)]},
    )
    for index in range(9)
]


def test_a_straggler_is_explained():
    result = analysis.summary(STEPS)
    (straggler,) = result.stragglers
    assert (straggler.step, straggler.step_ns, result.straggler_count) == (6, 320_000, 1)
    assert straggler.causes == [analysis.Cause("net/b[0]", CPU, "op", 300_000, 30_000)]
    assert analysis.summary(STEPS[:6]).stragglers == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"by": "scope"}, {"net": 18, "loss": 9}),
        ({"by": "scope", "depth": 2, "step": 3}, {"net/a": 1, "net/b[0]": 1, "loss": 1}),
        ({"by": "node", "step": [range(0, 6, 2), 8], "device": "GPU"}, {"loss": 4}),
        ({"by": "node", "node": "b[0]"}, {"net/b[0]": 9}),
        ({"by": "node", "node": "net*x"}, {"net/a/x": 9}),
    ],
)
def test_grouping_and_filters(options, expected):
    assert {entry.name: entry.count for entry in analysis.summary(STEPS, **options).top} == expected


def test_nothing_to_summarise():
    for options in ({"step": 99}, {"node": "."}, {"device": "' or ''='"}):
        with pytest.raises(tfwire.Error, match="no row matches"):
            analysis.summary(STEPS, **options)
    with pytest.raises(TypeError, match="steps"):
        analysis.summary(STEPS, steps=1)


def test_a_trace_with_no_usable_start():
    with pytest.warns(UserWarning, match="another clock"):
        result = analysis.summary(stats(node("a", 15 * 10**15, 7), node("b", 15 * 10**15, 1)))
    assert (result.step_ns, result.time_ns, result.devices[0].busy_ns) == (
        analysis.StepTimes(None, None, None),
        {"op": 8000},
        8000,
    )


def test_the_peak_of_a_real_trace():
    peaks = []
    for _, step, _, message in google_steps(files.CONVNET):
        records = [
            (r.alloc_micros, r.alloc_bytes)
            for _, row, *_ in spans(message)
            for used in row.memory
            for r in used.allocation_records
        ]
        peaks.append((max(np.cumsum([size for _, size in sorted(records)])), -step))
    (peak,) = analysis.memory(files.CONVNET, top=999).allocators
    assert (peak.device, peak.allocator, peak.peak_bytes, -peak.step) == (CPU, "cpu", *max(peaks))
    assert sum(holder.bytes for holder in peak.holders) == peak.peak_bytes == 56_945_984


def test_peaks_by_construction():
    def using(name, allocator, *records):
        listed = [{"alloc_micros": EPOCH_US + time, "alloc_bytes": size} for time, size in records]
        return node(name, memory=[{"allocator_name": allocator, "allocation_records": listed}])

    quiet = stats(using("leak", "cpu", (1, 90)))
    busy = stats(
        *(
            using("freed", "cpu", (1, 50), (2, -50)),
            using("a", "cpu", (3, 70), (9, -70)),
            using("b", "cpu", (5, 30)),
        ),
        others={GPU: [using("c", "bfc", (4, 8)), using("d", "cpu", (4, 6))]},
    )
    result = analysis.memory([quiet, busy, quiet])
    assert [
        (p.device, p.allocator, p.peak_bytes, p.step, p.offset_ns) for p in result.allocators
    ] == [(CPU, "cpu", 100, 1, 5000), (GPU, "bfc", 8, 1, 4000), (GPU, "cpu", 6, 1, 4000)]
    assert result.allocators[0].holders == [analysis.Holder("a", 70), analysis.Holder("b", 30)]
    assert "only what the step" in result.note
    assert (
        analysis.memory(STEPS).allocators == []
        and "no allocation records" in analysis.memory(STEPS).note
    )
