"""Loops whose turns are known by construction. Times are in microseconds."""

import random

import pytest
from support.profiles import GPU, HOST, Made
from support.running import cli, cli_json

import tfwire
from tfwire import analysis

US = 1000
BEGAN = 1_700_000_000 * 10**9


class Loop:
    """A host that calls functions on a GPU, and keeps its own clock."""

    def __init__(self, waits=True, traces_python=True):
        self.made, self.now, self._free, self._id = Made(), 100, 0, 0
        self._host, self._gpu = self.made.line(HOST, "python"), self.made.line(GPU, "Stream #1")
        self._waits, self._traces_python = waits, traces_python

    def span(self, name, start, end, **stats):
        self._host(name, start * US, (end - start) * US, **stats)

    def python(self, name, time):
        if self._traces_python:
            self.span(f"$train.py:1 {name}", self.now, self.now + time)
        self.now += time

    def call(self, name, time, trains=False):
        self._id += 1
        self.span(f"PjitFunction({name})", self.now, self.now + 10)
        self.span("cuLaunchKernel", self.now + 2, self.now + 4, correlation_id=self._id)
        start, scope = max(self.now + 5, self._free), "transpose(jvp(a))" if trains else "a"
        about = {"hlo_module": f"jit_{name}", "hlo_op": "dot", "name": f"{scope}/dot_general"}
        self._gpu("gemm", start * US, time * US, correlation_id=self._id, **about)
        self._free = start + time
        self.now = max(self.now + 10, self._free * self._waits)

    def stop(self, after=0):
        self.now = max(self.now, self._free)
        stop = BEGAN + (self.now + after) * US
        self.made.plane("Task Environment", profile_start_time=BEGAN, profile_stop_time=stop)
        return self.made.data


TURNS = {
    "one": [("fit", True)],
    "a key first": [("_threefry_split", False), ("fit", True)],
    "an average after": [("fit", True), ("update_ema", False)],
    "a gan": [("first", True), ("second", True)],
    "a critic": [("first", True)] * 3 + [("second", True)],
    "accumulation": [("micro", True)] * 4 + [("apply", False)],
    "accumulation by name": [("micro", False)] * 4 + [("apply_grads", False)],
    "op by op": [("matmul", False), ("tanh", False)] * 3
    + [(name, False) for name in ("_mean", "subtract", "sqrt")],
    "op by op, in layers and a head": [
        *[(name, False) for name in ("matmul", "matmul", "tanh", "exp", "mul", "add")] * 6,
        *[(name, False) for name in ("matmul", "_mean", "subtract", "sqrt")],
    ],
}


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("seed", range(6))
def test_a_step_is_one_turn(turn, seed):
    rng = random.Random(seed)
    loop, turns = Loop(waits=seed % 2, traces_python=seed % 3), rng.randrange(4, 9)
    before, after, times = rng.choice([0, 700]), rng.choice([0, 400]), {}
    for _ in range(turns):
        loop.python("load", before)
        for name, trains in TURNS[turn]:
            usual = times.setdefault(name, 2000 if trains or name == "matmul" else 500)
            loop.call(name, usual + rng.randrange(20), trains)
        loop.python("log", after)
    found = analysis.summary(loop.stop())
    assert [each.steps for each in found.series] == [found.steps] == [turns]
    assert found.step_ns.mean == pytest.approx((loop.now - 100) * US / turns, rel=0.05)
    calls = {f"jit_{name}": turns * TURNS[turn].count((name, own)) for name, own in TURNS[turn]}
    assert {each.name: each.calls for each in found.functions} == calls


def training_and_evaluation():
    loop = Loop()
    for step in range(12):
        loop.python("load", 195)
        loop.call("update", 1000, trains=True)
        for _ in range(10 * (step % 4 == 3)):
            loop.call("measure", 495)
    return loop.stop()


def test_another_function_is_a_series_of_its_own():
    found = analysis.summary(training_and_evaluation())
    series = [(each.tag, each.rule, each.steps, each.step_ns.max) for each in found.series]
    assert series == [
        ("jit_update", "module", 12, 1200 * US),
        ("jit_measure", "other function", 30, 500 * US),
    ]
    assert (found.steps, found.period_ns.mean) == (12, (1200 + 2.5 * 500) * US)
    latencies = [(f.name, f.calls, f.median_ns, f.p99_ns) for f in found.functions]
    assert latencies == [
        ("jit_measure", 30, 500 * US, 500 * US),
        ("jit_update", 12, 1005 * US, 1005 * US),
    ]
    assert found.straggler_count == 0


def test_decoding_is_the_step_and_prefill_is_apart():
    loop = Loop()
    for _ in range(2):
        loop.call("prefill", 30_000)
        for _ in range(20):
            loop.call("forward_3d", 995)
    found = analysis.summary(loop.stop(after=10**6))
    series = [(each.tag, each.steps, each.step_ns.max) for each in found.series]
    assert series == [("jit_forward_3d", 40, 1000 * US), ("jit_prefill", 2, 30_005 * US)]


@pytest.mark.parametrize("eager", ["scatter-add", "stage"])
def test_many_eager_ops_between_a_functions_calls_are_not_the_steps(eager):
    loop = Loop()
    for _ in range(6):
        loop.call("decode", 995)
        for _ in range(60):
            loop.call(eager, 295)
    (series,) = analysis.summary(loop.stop()).series
    assert (series.tag, series.steps, series.step_ns.median) == ("jit_decode", 6, 19_000 * US)


def test_what_follows_the_loop_is_not_in_its_last_step():
    loop = Loop()
    for _ in range(5):
        loop.call("fit", 995)
        loop.python("log", 300)
    loop.python("save", 50_000)
    assert analysis.summary(loop.stop()).step_ns.max == 1300 * US


def test_the_user_chooses_the_function(write, tmp_path):
    path = write("host.xplane.pb", training_and_evaluation())
    for text, steps in (("measure", 30), ("upd", 12), ("load", 12)):
        found = cli_json("summary", path, "--step-function", text)
        assert [each["steps"] for each in found["series"]] == [steps]
    assert analysis.critical_path(path, step_function="update", step=3).step_ns == 6200 * US
    assert (
        "calls of jit_measure, jit_update"
        in cli("summary", path, "--step-function", "x", status=2).err
    )
    with pytest.raises(tfwire.Error, match="several functions"):
        analysis.summary(path, step_function="jit_")
    tfwire.ingest(path, tmp_path / "dataset")
    with pytest.raises(tfwire.Error, match="takes the profile itself"):
        analysis.summary(tmp_path / "dataset", step_function="measure")


@pytest.mark.parametrize(
    ("name", "calls", "rule", "steps"),
    [
        ("Profiled batch {}", 1, "spans", 6),
        ("step {}/100", 2, "spans", 6),
        ("epoch 1, step {}", 1, "spans", 6),
        ("round_{}", 1, "spans", 6),
        ("epoch {}", 2, "module", 12),
        ("chunk {}", 3, "module", 18),
        ("load batch {}", 0, "module", 6),
    ],
)
def test_spans_that_differ_in_a_number(name, calls, rule, steps):
    loop = Loop()
    for number in range(20, 26):
        start = loop.now
        loop.python("wait", 100)
        for _ in range(calls):
            loop.call("fit", 1000)
        loop.span(name.format(number), start, loop.now)
        loop.now += 1
        for _ in range(not calls):
            loop.call("fit", 1000)
    table = tfwire.scan(loop.stop(), "steps").to_arrow().to_pydict()
    first = 20 * (rule == "spans")
    assert (table["rule"][0], table["step"][:steps]) == (rule, list(range(first, first + steps)))


def test_keras_2_loses_its_first_and_last_markers():
    made = Made()
    host = made.line(HOST, "python")
    for step in range(4):
        if step in (1, 2):
            host("train", 100 * step, 90, step_num=10 + step, epoch_num=0)
        host("train_function", 100 * step + 1, 80, tf_function_call="notTraced")
    assert [step.step for step in made.tables().numbered] == [10, 11, 12, 13]


def test_hosts_that_ran_side_by_side_have_one_set_of_steps(write, tmp_path):
    def recording(start):
        loop = Loop()
        loop.now += start
        for _ in range(5):
            loop.call("fit", 1000)
        return loop.stop()

    write("logs/a.xplane.pb", recording(0))
    write("logs/b.xplane.pb", recording(7))
    assert analysis.summary(tmp_path / "logs").steps == 5
    write("logs/later.xplane.pb", recording(10**6))
    assert analysis.summary(tmp_path / "logs").steps == 10
