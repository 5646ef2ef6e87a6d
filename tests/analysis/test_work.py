"""Findings about the devices' own work, on made-up steps of 1 ms."""

import pytest
from support.gpus import US, Gpus
from support.made_up import node, stats

from tfwire import analysis

BACKWARD = "transpose(jvp(model))/dense{}/dot_general"


def steps(*functions):
    """Each function is its name and its ops, which are their names and times."""

    def fill(run):
        at = 20
        for index, (function, ops) in enumerate(functions):
            run.host(f"PjitFunction({function})", 4 * index, 3)
            for place, (name, time) in enumerate(ops):
                facts = {"hlo_module": f"jit_{function}", "hlo_op": f"op.{place}"}
                facts |= {"tf_op": f"jit({function})/{name}:", "source": "/src/model.py:7"}
                run.kernel(f"k{place}", at, time, launch=(4 * index + 1, 1), **facts)
                at += time

    length = 20 + sum(time for _, ops in functions for _, time in ops)
    return Gpus(fill, 8, lambda _: length).made.data


def products(time, name=BACKWARD):
    return [(name.format(index), time / 4) for index in range(4)]


@pytest.mark.parametrize("op", ["sort", "svd", "pure_callback"])
def test_an_op_that_is_slow_by_nature_is_told_over_all_layers(op):
    def run(op):
        return steps(("step", [*products(780), (f"a/{op}", 120), (f"b/{op}", 80)]))

    (found,) = analysis.summary(run(op)).findings
    assert (found.name, found.time_ns) == (f"a/{op}", 200 * US) and "its like" in found.text
    assert analysis.summary(run("add")).findings == []


def test_the_parts_of_a_factorization_add_up():
    ops = [*products(800), ("geqrf", 95), ("householder_product", 85)]
    (found,) = analysis.summary(steps(("step", ops))).findings
    assert (found.name, found.time_ns) == ("geqrf", 180 * US)


def test_the_heaviest_op_has_only_the_time_of_its_line():
    def fill(run):
        for at, line in enumerate([7, 7, 8, 9, 10]):
            facts = {"hlo_module": "jit_step", "hlo_op": f"dot.{at}", "source": f"model.py:{line}"}
            run.kernel("gemm", 20 + at * 196, 196, tf_op="jit(step)/dot_general:", **facts)

    assert "(model.py:7), with 40% of the work" in analysis.summary(Gpus(fill).made.data).outlook


def test_eager_ops_with_no_frames_are_known_by_what_they_write():
    def fill(run):
        run.layers(700, 300)
        for at, op in enumerate(["Cast", "Sub", "Mul", "Pack"] * 5 + ["WriteSummary"]):
            run.host("EagerExecute", 10 + at * 32, 31, eager_op=op)

    (found,) = analysis.summary(Gpus(fill).made.data).findings
    assert "among them `WriteSummary`" in found.text and "less often" in found.advice


def test_a_chores_eager_ops_and_the_time_around_them_are_one_finding():
    def fill(run):
        run.layers(70_000, 30_000)
        for at in range(12):
            run.host("EagerExecute", 10 + at * 5800, 2600, eager_op="ReadVariableOp")

    (found,) = analysis.summary(Gpus(fill, 8, lambda _: 100_000).made.data).findings
    assert "NumPy" in found.text and "the host takes 70.0 ms" in found.text
    assert "less often" in found.advice


def test_a_few_brief_eager_ops_are_the_clue_to_a_long_gap():
    def fill(run):
        run.layers(700, 300)
        for at in range(8):
            run.host("EagerExecute", 10 + at * 80, 1, eager_op="ReadVariableOp")

    (found,) = analysis.summary(Gpus(fill).made.data).findings
    assert (found.kind, found.name) == ("host", "ReadVariableOp") and "saving" in found.text


@pytest.mark.parametrize("name", [BACKWARD, "dense{}/dot_general"])
def test_a_function_between_steps_is_an_evaluation_only_beside_training(name):
    def fill(run):
        ops = [("step", name)] + [("holdout", "dense{}/dot_general")] * (run.step % 3 == 1)
        for index, (function, scope) in enumerate(ops):
            run.host(f"PjitFunction({function})", 1000 * index + 1, 3)
            for at in range(4):
                facts = {"hlo_module": f"jit_{function}", "hlo_op": f"op.{at}"}
                facts["tf_op"] = f"jit({function})/{scope.format(at)}:"
                start = 1000 * index + 20 + 245 * at
                run.kernel("k", start, 245, launch=(1000 * index + 2, 1), **facts)

    run = Gpus(fill, 12, lambda step: 1000 + 1000 * (step % 3 == 1), marks=False)
    (found,) = analysis.summary(run.made.data).findings
    assert found.name == "jit_holdout" and ("an evaluation" in found.text) == (name == BACKWARD)


def evaluating(host_us, around, functions=2):
    """Each step trains for 400 us, and evaluates for 300 after `host_us` in `around`."""

    def fill(run):
        calls = [("step", BACKWARD, 0, 100), ("holdout", "dense{}/dot_general", 420 + host_us, 75)]
        for function, scope, start, length in calls[:functions]:
            run.host(f"PjitFunction({function})", start + 1, 18)
            for at in range(4):
                facts = {"hlo_module": f"jit_{function}", "hlo_op": f"op.{at}"}
                facts["tf_op"] = f"jit({function})/{scope.format(at)}:"
                run.kernel("k", start + 20 + length * at, length, launch=(start + 17, 1), **facts)
        around(run, 420)

    return Gpus(fill, 8, lambda _: 420 + (320 + host_us) * (functions - 1)).made.data


@pytest.mark.parametrize("host_us", [200, 900])
def test_an_evaluation_and_its_work_on_the_host_are_one_finding(host_us):
    def around(run, at):
        run.host("$train.py:30 validate", at, host_us + 319)
        run.host("$numpy concatenate", at + 1, host_us - 2)

    (found,) = analysis.summary(evaluating(host_us, around)).findings
    assert (found.name, found.kind) == ("jit_holdout", "hot_op" if host_us < 300 else "host")
    assert found.time_ns == pytest.approx(max(host_us, 300) * 1000, rel=0.03)
    assert "called from `validate` (train.py:30)" in found.text and "in all" in found.text


@pytest.mark.parametrize("host_us", [0, 150])
def test_a_new_evaluation_in_each_step_is_a_regression(host_us):
    def around(run, at):
        run.host("$train.py:30 validate", at, host_us + 319)
        run.host("$numpy concatenate", at, host_us)

    before, after = evaluating(0, lambda *_: None, functions=1), evaluating(host_us, around)
    assert "is spent in `jit_holdout`" in analysis.diff(before, after).headline
    assert not analysis.diff(after, after).regressed


def test_an_evaluations_iterator_is_no_second_finding():
    def around(run, at):
        run.host("MakeIterator::RootDataset", at, 20)
        run.host("TFE_DeleteTensorHandle", at + 20, 180)

    (found,) = analysis.summary(evaluating(200, around)).findings
    assert found.name == "jit_holdout" and "in all" in found.text


@pytest.mark.parametrize("is_in_the_loop", [False, True])
def test_other_code_beside_an_evaluation_is_a_finding_of_its_own(is_in_the_loop):
    def around(run, at):
        if is_in_the_loop:
            run.host("$train.py:10 train", 0.001, 939.998)
            run.host("$numpy savez", at + 1, 198)
        else:
            run.host("$train.py:30 validate", at, 519)
            run.host("$train.py:20 bleu", at + 1, 198)

    first, second = analysis.summary(evaluating(200, around)).findings
    assert first.name == "jit_holdout" and "in all" not in first.text
    assert ("savez" if is_in_the_loop else "bleu") in second.text


def test_a_new_function_beside_the_ops_is_no_drift():
    def loading(function, share, time):
        def fill(run):
            run.host("PjitFunction(step)", 0, 1)
            for at in range(4):
                facts = {"hlo_op": f"op.{at}", "hlo_module": "jit_step"}
                run.host(f"op.{at}", 5 + at * time, time, "tf_X", **facts)
            run.host(f"$data.py:3 {function}", 2, share * 4 * time, "loader")

        return Gpus(fill, 8, lambda _: 5 + 4 * time).made.data

    before = loading("parse", 0.8, 240)
    assert "`denoise`" in analysis.diff(before, loading("denoise", 0.98, 340)).headline
    assert not analysis.diff(before, loading("parse", 0.98, 340)).regressed


@pytest.mark.parametrize(("busy", "name"), [(990, "parse"), (100, "print")])
def test_a_builtin_is_not_blamed_for_a_thread_that_holds_the_lock(busy, name):
    def fill(run):
        run.host("$builtins print", 10, 480)
        run.layers(500, 500, launch=(495, 1))
        run.host("$data.py:3 parse", 5, busy, "loader")

    assert Gpus(fill).found() == [("host", name, 480)]


def test_a_tf_function_that_is_run_eagerly_is_no_op():
    def fill(run):
        run.host("train_step", 1, 998, tf_function_call="eager")
        for at, op in enumerate(["MatMul", "Relu"] * 10):
            run.host("EagerExecute", 10 + at * 49, 48, eager_op=op)
            run.host("KernelAndDeviceFunc::Run", 38 + at * 49, 20)

    result = analysis.summary(Gpus(fill).made.data)
    assert {each.name for each in result.top} == {"MatMul", "Relu"}
    assert "op-by-op" in result.findings[0].text


def test_a_function_that_does_not_train_is_told_and_an_optimizer_is_not():
    def run(name):
        return steps(("step", products(680)), (name, products(300, "dense{}/dot_general")))

    (found,) = analysis.summary(run("holdout")).findings
    assert found.name == "jit_holdout" and found.time_ns == pytest.approx(300 * US, rel=0.01)
    assert analysis.summary(run("apply_updates")).findings == []


def test_a_lone_scope_is_a_layer_only_if_it_is_a_part_of_the_model():
    def outlook(time):
        ops = [*products(time, "embed/dot_general"), *products(980 - time, "dot_general")]
        return analysis.summary(steps(("step", ops))).outlook

    assert "heaviest layer is `embed`, with 60%" in outlook(588)
    assert "heaviest op" in outlook(940)


def test_an_ops_gradients_make_no_layer_of_it():
    names = [f"pairs/{op}" for op in ("Sub", "Abs", "Mean")]
    names += [f"gradients/{name}_grad/Mul" for name in names]
    names += [f"dense{index}/MatMul" for index in range(3)]
    times = [140] * 6 + [50] * 3
    rows = [node(name, sum(times[:at]), times[at]) for at, name in enumerate(names)]
    (found,) = analysis.summary(stats(*rows)).findings
    assert found.name == "pairs"


def test_an_op_that_regressed_is_told_as_a_finding():
    plain, slow = (steps(("step", products(780) + more)) for more in ([], [("rank/sort", 200)]))
    assert analysis.diff(plain, slow).headline == (
        "Regression: 20% of the mean step (200 us of 1.00 ms) is spent in one op, `rank/sort` "
        "(model.py:7). It cost nothing before."
    )


def test_ops_that_lost_their_jit_are_no_drift():
    def on_cpu(modules, time):
        def fill(run):
            for index, module in enumerate(dict.fromkeys(modules)):
                run.host(f"PjitFunction({module})", index * 2, 1)
            for index, module in enumerate(modules):
                facts = {"hlo_op": f"op.{index}", "hlo_module": f"jit_{module}"}
                run.host(f"op.{index}", 10 + index * time, time, "tf_X", **facts)

        return Gpus(fill, 8, lambda _: 10 + 4 * time).made.data

    jitted, eager = ["step"] * 4, ["add", "exp", "mul", "neg"]
    assert "op-by-op" in analysis.diff(on_cpu(jitted, 240), on_cpu(eager, 360)).headline
    assert not analysis.diff(on_cpu(eager, 240), on_cpu(eager, 360)).regressed


def test_work_that_no_layer_holds_is_told_by_its_ops():
    rows = [node(f"dense{index}/MatMul", index * 100, 100, op="MatMul") for index in range(3)]
    ops = ["Tile", "Cast", "Sum", "Greater"] * 2
    rows += [node(f"{op}_{at}", 300 + at * 80, 80 - at % 4, op=op) for at, op in enumerate(ops)]
    outlook = analysis.summary(stats(*rows)).outlook
    assert outlook.endswith("68% is in ops with no scope, most of all `Tile`, `Cast`, `Sum`.")


def test_a_wait_for_work_that_does_not_begin_is_told_and_blamed_on_nothing():
    def fill(run):
        run.host("PjitFunction(step)", 0, 10)
        run.host("$api.py:2000 block_until_ready", 10, 990)
        run.layers(800, 199, launch=(1, 8))

    result = analysis.summary(Gpus(fill).made.data)
    assert not result.findings and result.outlook.startswith("For 79% of the step, the host waits")


def test_checks_for_nans_all_over_a_model_are_one_finding():
    rows = [node(f"dense{at}/MatMul", at * 100, 70, op="MatMul") for at in range(8)]
    rows += [node(f"dense{at}/Check", at * 100 + 70, 30, op="CheckNumerics") for at in range(8)]
    (found,) = analysis.summary(stats(*rows)).findings
    assert "checks for NaNs" in found.text and found.share == pytest.approx(0.3)


def test_eager_ops_and_the_gaps_between_them_are_one_finding():
    def fill(run):
        for index in range(12):
            module, at = f"f{index % 3}", index * 100
            run.host(f"PjitFunction({module})", at, 30)
            facts = {"hlo_op": f"op.{index % 3}", "hlo_module": f"jit_{module}"}
            run.host(facts["hlo_op"], at + 30, 70, "tf_X", **facts)
        run.host("PjitFunction(step)", 1200, 1)
        run.host("dot", 1201, 299, "tf_X", hlo_op="dot", hlo_module="jit_step")

    (found,) = analysis.summary(Gpus(fill, 8, lambda _: 1500).made.data).findings
    assert "op-by-op" in found.text and "Launching them takes 36" in found.text


@pytest.mark.parametrize("scope", ["scan/while/body/", "layer/"])
def test_the_waits_between_a_loops_tiny_ops_are_launching(scope):
    def fill(run):
        run.host("train_step", 0, 6000, tf_function_call="notTraced-nonXla")
        run.host("KernelAndDeviceFunc::Run", 1, 5998)
        run.host("ExecutorState::Process", 1, 5998, "tf_Compute")
        for turn in range(60):
            run.host(f"{scope}add:AddV2", 2 + 100 * turn, 10, "tf_Compute")

    found = analysis.summary(Gpus(fill, 8, lambda _: 6000).made.data).findings
    told = [each.share for each in found if "while loop, such as `scan/while`" in each.text]
    assert told == [pytest.approx(0.9, abs=0.01)] * ("while" in scope)


def test_a_loops_hot_op_and_its_launches_are_one_finding():
    def fill(run):
        run.host("train_step", 0, 6000, tf_function_call="notTraced-nonXla")
        run.host("KernelAndDeviceFunc::Run", 1, 5998)
        run.host("ExecutorState::Process", 1, 5998, "tf_Compute")
        ops = [("gradient_tape/map/while/gradients/AddN:AddN", 55)]
        ops += [(f"map/while/{name}:{name}", 1) for name in ("Mul", "Less", "Sub")]
        for turn in range(60):
            for at, (name, length) in enumerate(reversed(ops)):
                run.host(name, 2 + 100 * turn + 2 * at, length, "tf_Compute")

    (found,) = analysis.summary(Gpus(fill, 8, lambda _: 6000).made.data).findings
    assert found.share == pytest.approx(0.55, abs=0.01) and "whole arrays" in found.advice
    assert "Launching the ops of its while loop takes 2.5" in found.text
