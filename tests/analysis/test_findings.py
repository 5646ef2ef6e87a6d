"""Findings on recordings whose causes were planted, or that have none."""

import json

import pytest
from support.files import CLUSTER, CONVNET, DATA, google_steps, shared
from support.profiles import RECORDED, SLOW_LOADER
from support.running import cli

from tfwire import analysis

CAUSES, MS = DATA / "causes", 1e6


def path(name):
    folder, _, stem = name.partition("/")
    if folder == "runs":
        return shared(f"{name}.tfevents.gz")
    if folder == "public":
        return shared(f"{name}.xplane.pb")
    if folder == "profiles":
        return shared(f"{name}.xplane.pb.gz")
    return {"causes": CAUSES, "recorded": RECORDED}[folder] / f"{stem}.xplane.pb.gz"


# The times are what was planted, for each step, less what the device's work hides of it.
PLANTED = {
    "runs/gap_100ms": ("host", "(between steps)", None, 98, 106),
    "runs/input_slow": ("input", "IteratorGetNext", None, 15, 31),
    "runs/input_stalls": ("input", "IteratorGetNext", None, 12, 25),
    "runs/cluster_slow_worker": ("imbalance", "tower1/load", "task:1", 30, 42),
    "runs/loop": ("hot_op", "rnn/matmul", None, 17, 21),
    "runs/added_op": ("hot_op", "new_norm/slow", None, 20, 23),
    "runs/lookup_25ms": ("hot_op", "encoder/lookup", None, 25, 28),
    "profiles/jax_cpu_after": ("hot_op", "jvp(block_2)/mlp/rank/sort", "record_jax.py:", 5, 7),
    "profiles/jax_cpu_input_bound": ("host", "load_batch", None, 40, 41),
    "profiles/jax_cpu_recompile": ("compile", "jit_train_step", None, 120, 131),
    "profiles/keras_cpu_input_bound": ("input", "Iterator::Root::Prefetch::Map", "decode", 15, 25),
    "public/xprof_tpu_v6e_4chips": ("copy", "copy-done.4", None, 700, 800),
    "recorded/keras_slow_input": ("input", "Iterator::Root::Prefetch::Map", "decode", 5, 10),
    "recorded/tf_xla_retrace": ("compile", "loop", None, 30, 36),
    "causes/jax_python_loader": ("host", "decode", "record.py:57", 19, 23),
    "causes/jax_logging": ("host", "logging", "write_summaries", 20, 23),
    "causes/jax_checkpoint": ("host", "save_checkpoint", None, 150 / 8, 160 / 7),
    "causes/jax_sleep_between": ("host", "(between steps)", None, 20, 23),
    "causes/jax_sleep_unmarked": ("host", "(between steps)", None, 20, 23),
    "causes/jax_sleep_within": ("host", "train", None, 20, 23),
    "causes/jax_loader_run_ahead": ("host", "load_batch", None, 15, 40),
    "causes/jax_op_by_op": ("launch", "(many small ops)", None, 0.3, 10),
    "causes/keras_generator": (
        *("input", "Iterator::Root::Prefetch::FlatMap[0]::Generator", "PyFunc", 10, 50),
    ),
    "causes/keras_slow_callback": ("host", "(between steps)", None, 40, 44),
}
HEALTHY = [
    *("runs/base", "runs/base_again", "runs/cluster", "runs/gap_none", "runs/input_fast"),
    *("runs/train_and_eval", "runs/big_variable", "causes/jax_healthy", "causes/jax_prefetched"),
    *(f"profiles/jax_cpu_{name}" for name in ("before", "again", "default", "run_ahead")),
    *("profiles/jax_cpu_no_steps", "profiles/keras_cpu_callback", "profiles/keras_cpu_profiler"),
    "public/tracelens_te_fused_attn",
]


@pytest.mark.one_backend
@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_cause_is_the_one_finding(name):
    kind, culprit, detail, least, most = PLANTED[name]
    (found,) = analysis.summary(path(name)).findings
    assert (found.kind, found.name) == (kind, culprit)
    assert detail is None or detail in found.detail
    assert least * MS <= found.time_ns <= most * MS
    assert found.text.startswith(f"{found.share:.0%} of")
    assert found.text.lower().endswith(found.advice.lower())


@pytest.mark.one_backend
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_finding(name):
    result = analysis.summary(path(name))
    assert result.findings == []
    assert result.series[0].breakdown[0].name == "compute"


@pytest.mark.parametrize("source", [CONVNET, CLUSTER], ids=["every tenth step", "unnumbered"])
def test_untraced_steps_are_not_time_between_steps(source):
    result = analysis.summary(source)
    parts = {part.name: part.time_ns for part in result.series[0].breakdown}
    assert result.findings == [] and "between steps" not in parts
    assert sum(parts.values()) == pytest.approx(result.step_ns.mean, abs=5)


@pytest.mark.one_backend
def test_a_pause_is_unknown_without_the_numbers_or_the_other_tags():
    run = path("runs/gap_100ms")
    assert analysis.summary([message for *_, message in google_steps(run)]).findings == []
    assert analysis.summary(run, step=range(0, 20, 2)).findings == []
    assert analysis.summary(path("runs/train_and_eval"), tag="train").findings == []


def test_the_command_opens_with_the_cause():
    assert "is spent in `load_batch`" in cli("summary", SLOW_LOADER).out.splitlines()[0]
    result = json.loads(cli("summary", SLOW_LOADER, "--json").out)
    (found,), parts = result["findings"], result["series"][0]["breakdown"]
    measured = json.loads((RECORDED / "measured.json").read_text())["jax_slow_loader"]
    assert (found["kind"], found["name"]) == ("host", "load_batch")
    assert found["time_ns"] == pytest.approx(20 * MS, rel=0.05)
    assert found["share"] == pytest.approx(20 * MS / measured, rel=0.05)
    assert sum(part["time_ns"] for part in parts) == pytest.approx(measured, rel=0.01)


@pytest.mark.one_backend
def test_rows_that_are_left_out_do_not_seem_idle():
    result = analysis.summary(SLOW_LOADER, node="dense_0")
    assert result.findings == result.series[0].breakdown == []


@pytest.mark.one_backend
def test_the_text_says_how_steps_were_found():
    assert "the loop that calls jit_iterate" in cli("summary", path("recorded/jax_while")).out


@pytest.mark.one_backend
def test_appended_steps_are_split():
    result = analysis.summary(shared("inputs/appended_steps_merged.txt"))
    assert result.steps == 3 and result.step_ns.max < 200_000


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("replicated", "that every device repeats"),
        ("new_shapes", "for new shapes"),
        ("jitted_anew", "for the same shapes"),
    ],
)
def test_what_only_the_hlo_shows(name, words):
    assert words in analysis.summary(path(f"causes/jax_{name}")).findings[0].text


def test_sharded_work_is_not_repeated():
    assert "repeats" not in str(analysis.summary(path("causes/jax_sharded")).findings)
