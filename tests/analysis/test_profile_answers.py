"""Groupings, memory and critical paths of profiles."""

import json

import pytest
from support.files import shared
from support.profiles import GPU, HOST, RECORDED, SLOW_LOADER, Made, tables_of, union
from support.running import cli

import tfwire
from tfwire import analysis

US = 1000
PUBLIC = [
    *("keras_2021_windows", "tracelens_mi300_conv_jax08", "tracelens_mi300_conv_legacy"),
    *("tracelens_te_fused_attn", "xprof_tf2_gpu_multiworker", "xprof_tpu_v6e_4chips"),
]


@pytest.mark.one_backend
@pytest.mark.parametrize("name", PUBLIC)
def test_peaks_and_totals_are_xprofs(name):
    path = shared(f"public/{name}.xplane.pb")
    known = json.loads(shared("profiles/xprof_answers.json").read_text())[path.name]
    peaks = analysis.memory(path, top=10**6).allocators
    assert {peak.allocator: peak.peak_bytes for peak in peaks} == known["peak_bytes"]
    assert all(sum(holder.bytes for holder in p.holders) == p.peak_bytes for p in peaks)
    top = analysis.summary(path, by="kernel", top=10**6).top
    if known["gpu_kernels_us"]:
        total = sum(entry.total_ns for entry in top if entry.kind == "kernel")
        assert total / US == pytest.approx(known["gpu_kernels_us"], rel=1e-4)
    else:
        times = {entry.name: entry.total_ns / US for entry in top}
        for op, time in known["top_hlo_self_us"].items():
            assert times[op] == pytest.approx(time, rel=1e-6)


@pytest.mark.parametrize("by", ["op", "node", "kernel", "scope", "source", "category", "module"])
def test_every_grouping_counts_all_the_work_once(by):
    work, top = tables_of(SLOW_LOADER).work, analysis.summary(SLOW_LOADER, by=by, top=999).top
    assert sum(entry.total_ns for entry in top) == sum(row.self_ns for row in work)
    assert sum(entry.count for entry in top) == len(work)


def test_scopes_are_the_models_own():
    top = {e.name: e for e in analysis.summary(SLOW_LOADER, by="scope", top=99).top}
    assert top.keys() - {"(no scope)", "loss"} == {"dense_0", "dense_1", "dense_2", "sgd"}
    backward = [r for r in tables_of(SLOW_LOADER).work if "transpose(jvp(dense_1" in (r.name or "")]
    assert top["dense_1"].backward_ns == sum(row.self_ns for row in backward) > 0
    assert top["sgd"].backward_ns == 0
    in_loop = analysis.summary(RECORDED / "jax_scan.xplane.pb.gz", by="scope").top
    assert [entry.name for entry in in_loop] == ["cell", "(no scope)"]


def test_busy_time_is_a_union():
    work = tables_of(SLOW_LOADER).work
    (load,) = (d for d in analysis.summary(SLOW_LOADER).devices if d.kind == "op")
    assert load.busy_ns == union((row.start_ns, row.start_ns + row.duration_ns) for row in work)


def test_the_host_is_busy_for_no_longer_than_the_steps():
    loads = analysis.summary(RECORDED / "jax_all_reduce.xplane.pb.gz").devices
    assert [(load.kind, load.share <= 1) for load in loads] == [("host", True), ("op", True)]


def allocating():
    """Step 1 holds a and c over 1,000 that were there. b has a's size, and is freed."""
    made = Made()
    main, other = made.line(HOST, "python"), made.line(HOST, "tf_Compute")

    def event(line, time, owner, address, size, level):
        name = "MemoryAllocation" if size > 0 else "MemoryDeallocation"
        sizes = {
            "allocation_bytes": abs(size),
            "bytes_allocated": level - 100,
            "bytes_reserved": 100,
        }
        line(name, time, allocator_name="GPU_0_bfc", tf_op=owner, addr=address, **sizes)

    made.line(GPU, "Stream #1")("kernel", 5, 5, kernel_details="x")
    for step in range(3):
        main("train", step * 100, 100, step_num=step, _r=1)
    event(main, 10, "b", 2, 50, 1050)
    event(main, 20, "a", 1, 50, 1100)
    event(other, 110, "freer", 2, -50, 1050)
    event(main, 120, "c", 2, 900, 1950)
    event(main, 130, "freer", 2, -900, 1050)
    return made.data


def test_a_peak_is_held_by_what_was_not_freed():
    result = analysis.memory(allocating(), device="GPU")
    (peak,) = result.allocators
    assert (peak.peak_bytes, peak.step, peak.offset_ns, peak.other_steps_bytes) == (
        1950,
        1,
        20,
        1100,
    )
    held = {holder.name: holder.bytes for holder in peak.holders}
    assert held == {"(already there, or reserved)": 1000, "c": 900, "a": 50}
    assert "step 1 only" in result.note


@pytest.mark.one_backend
def test_a_dataset_gives_the_same_peak_and_findings(tmp_path):
    (tmp_path / "a.xplane.pb").write_bytes(allocating())
    tfwire.ingest(tmp_path / "a.xplane.pb", tmp_path / "memory")
    assert analysis.memory(tmp_path / "memory").allocators[0].peak_bytes == 1950
    tfwire.ingest(SLOW_LOADER, tmp_path / "loader")
    assert analysis.summary(tmp_path / "loader").findings == analysis.summary(SLOW_LOADER).findings


def test_no_events_are_not_a_peak_of_nothing():
    result = analysis.memory(SLOW_LOADER)
    assert result.allocators == [] and "no memory events" in result.note


@pytest.mark.one_backend
def test_a_traces_peak_of_one_step():
    assert "belongs to step 0 only" in cli("memory", shared("runs/big_variable.tfevents.gz")).out
    assert "belongs to" not in analysis.memory(shared("runs/base.tfevents.gz")).note


def test_a_path_follows_launches_and_streams():
    made = Made()
    host = made.line(HOST, "python")
    first, second = (made.line(GPU, f"Stream #{number}") for number in (1, 2))
    host("train", 0, 1000 * US, step_num=0, _r=1)
    host("load", 0, 300 * US)
    kernels = [
        (first, "a", 320, 200),
        (second, "aside", 330, 50),
        (first, "b", 520, 200),
        (second, "after b", 725, 275),
    ]
    for id, (stream, name, start, length) in enumerate(kernels):
        host("cuLaunchKernel", (300 + 5 * id) * US, 4 * US, correlation_id=id)
        stream(name, start * US, length * US, kernel_details="x", correlation_id=id)
    host("cuStreamSynchronize", 320 * US, 680 * US)
    result = analysis.critical_path(made.data)
    assert [link.name for link in result.path] == ["load", "cuLaunchKernel", "a", "b", "after b"]
    assert (result.running_ns, result.waiting_ns) == (979 * US, 21 * US)


def test_a_path_through_cpu_ops_totals_a_loop():
    result = analysis.critical_path(RECORDED / "jax_while.xplane.pb.gz")
    assert {(each.op, each.count) for each in result.repeats[:2]} == {
        ("sin", 4),
        ("dot_general", 4),
    }
    assert 0.8 * result.step_ns < result.running_ns <= result.step_ns


@pytest.mark.one_backend
def test_a_path_names_the_wait_for_input():
    path = analysis.critical_path(shared("profiles/keras_cpu_input_bound.xplane.pb.gz")).path
    assert "IteratorGetNext" in max(path, key=lambda link: link.running_ns).name


@pytest.mark.one_backend
def test_a_traces_path_totals_a_loop():
    run = shared("runs/loop.tfevents.gz")
    result = json.loads(cli("critical-path", run, "--json").out)
    total = sum(link["running_ns"] for link in result["path"] if link["name"] == "rnn/matmul")
    first = result["repeats"][0]
    assert (first["name"], first["count"], first["running_ns"]) == ("rnn/matmul", 20, total)
    assert any(
        line.split()[:1] == ["20"] and "rnn/matmul" in line
        for line in cli("critical-path", run).out.splitlines()
    )
