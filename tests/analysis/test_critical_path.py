import itertools

import pytest
from support import files
from support.files import google_steps
from support.made_up import EPOCH_US, GPU, node, stats

from tfwire import analysis

PS = "/job:ps/replica:0/task:0/device:CPU:0"


def links(source, **options):
    result = analysis.critical_path(source, **options)
    assert result.running_ns + result.waiting_ns == result.step_ns
    return [(k.name, k.waiting_ns // 1000, k.running_ns // 1000) for k in result.path]


def test_a_diamond_takes_the_branch_that_ended_last():
    step = stats(
        node("end", 50, 5, ["long:1", "^late", "fed"]),
        *(
            node("root", 0, 10),
            node("long", 10, 30, ["root"]),
            node("late", 38, 7, ["root"]),
            node("bystander", 0, 49),
        ),
    )
    assert links(step) == [("root", 0, 10), ("late", 28, 7), ("end", 5, 5)]


def test_a_loop_takes_the_latest_run_that_had_ended():
    rows = [node("enter", 0, 1)]
    for start in (1, 11, 21):
        rows += [
            node("merge", start, 1, ["enter", "next"]),
            node("body", start + 1, 7, ["merge"]),
            node("next", start + 8, 1, ["body"]),
        ]
    path = links(stats(*reversed(rows)))
    assert [name for name, *_ in path] == ["enter", *["merge", "body", "next"] * 3]
    assert sum(waiting for _, waiting, _ in path) == 2


def test_a_consumer_may_start_before_its_producer_is_closed():
    assert links(stats(node("a", 0, 10), node("b", 8, 5, ["a"]))) == [("a", 0, 10), ("b", 0, 3)]


def test_a_cycle_of_instant_rows_ends():
    assert len(links(stats(node("a", 0, 0, ["b", "a"]), node("b", 0, 0, ["a"])))) == 2


def test_across_tasks():
    transfer = node("RecvTensor", 2, 28, timeline_label=f"[8B] edge_1_w from {PS} to here")
    step = stats(transfer, node("use", 33, 4, ["w_S3"]), others={PS: [node("w", 0, 10)]})
    assert links(step) == [("w", 0, 10), ("w", 0, 20), ("use", 3, 4)]


def test_through_a_gpu():
    kernels = [node("a:Op", 5, 100, timeline_label=""), node("b:Op", 105, 50, timeline_label="")]
    gpu = {
        GPU: [node("a", 0, 4), node("b", 4, 4, ["a"])],
        "/gpu:0/stream:1": kernels,
        "/gpu:0/stream:all": kernels,
    }
    assert links(stats(node("fetch", 160, 1, ["b/_1"]), others=gpu)) == [
        ("a", 0, 4),
        ("a", 1, 100),
        ("b", 0, 50),
        ("fetch", 5, 1),
    ]


def test_a_const_follows_the_op_that_made_it_runnable():
    const = node("const", 31, 1, scheduled_micros=EPOCH_US + 29)
    assert [
        name
        for name, *_ in links(stats(node("pivot", 0, 30), const, node("use", 32, 1, ["const"])))
    ] == ["pivot", "const", "use"]


def test_the_median_step_unless_one_is_named():
    steps = [stats(node("a", 0, length)) for length in (9, 1, 5)]
    assert (links(steps), links(steps, step=0)) == ([("a", 0, 5)], [("a", 0, 9)])


@pytest.mark.parametrize("path", [files.RNN, files.CLUSTER], ids=["rnn", "cluster"])
def test_real_paths_follow_real_edges(path):
    result = analysis.critical_path(path)
    rows = [
        row
        for device in google_steps(path)[result.record][3].dev_stats
        for row in device.node_stats
    ]
    labels = {row.node_name: row.timeline_label for row in rows}
    for before, after in itertools.pairwise(result.path):
        inputs = labels[after.name].split(" = ")[1] if after.kind == "op" else f"({after.name})"
        names_what_ran = any(
            name.lstrip("^").split(":")[0] in labels
            for name in inputs.split("(")[-1][:-1].split(", ")
        )
        assert before.name in inputs or not names_what_ran
        assert before.start_ns <= after.start_ns + after.duration_ns
    assert result.path[-1].start_ns + result.path[-1].duration_ns == result.step_ns
    assert result.path[0].start_ns < result.step_ns / 3
    if path == files.RNN:
        assert sum(link.op == "NextIteration" for link in result.path) >= 2 * 29
    else:
        # The second worker was given eight times the batch.
        assert {
            link.device.split("/device")[0][-6:] for link in result.path if "worker" in link.device
        } == {"task:1"}
        assert sum(link.kind == "transfer" for link in result.path) == 2
