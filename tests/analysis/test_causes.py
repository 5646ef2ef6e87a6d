"""Causes in Python code, on made-up stacks."""

import pytest
from support.files import CONVNET
from support.gpus import US, Gpus
from support.made_up import node, stats
from support.profiles import SLOW_LOADER
from support.running import cli

from tfwire import analysis

LOOP = "$train.py:40 main"
GRAIN = ("$builtins next", "$data_loader.py:450 __next__", "$prefetch.py:300 __next__")
# Two frames that are Grain's alone, which show that it is in use.
GRAIN_SIGNS = ("$data_loader.py:490 _validate_state", "$shared_memory_array.py:50 f")
QUEUE = ("$queue.py:154 get", "$threading.py:295 wait", "$<unknown> acquire")


def nest(run, frames, start, length, thread="python"):
    """Each frame lies a nanosecond within the one before."""
    for depth, frame in enumerate(frames):
        run.host(frame, start + depth / US, length - 2 * depth / US, thread)


def program(*parts, work=400, steps=8, every=1, after=None):
    """The host runs each of `parts`, which is some frames and their time, and then launches."""

    def spent(step):
        return sum(time for _, time in parts) * (step % every == every - 1)

    def fill(run):
        at = 0
        run.host(LOOP, 0.001, spent(run.step) + work + 3.998)
        for frames, time in parts if spent(run.step) else ():
            nest(run, frames(run) if callable(frames) else frames, at + 0.01, time - 0.02)
            at += time
        run.layers(at + 2, work, launch=(at, 2))
        if after:
            after(run, at + 2)

    return Gpus(fill, steps, lambda step: spent(step) + work + 4).made.data


def only(source):
    result = analysis.summary(source)
    (found,), parts = result.findings, result.series[0].breakdown
    part = next(part for part in parts if part.name == found.kind)
    assert found.share == pytest.approx(part.share, abs=0.02)
    return found


def test_the_users_function_is_named_and_the_library_says_what_sort_of_work_it_is():
    inner = ("$data.py:12 featurize", "$fromnumeric.py:2207 clip")
    found = only(program(((*GRAIN, *inner), 600), *(((sign,), 3) for sign in GRAIN_SIGNS)))
    assert (found.kind, found.name, found.detail) == ("input", "featurize", "data.py:12")
    assert "`featurize` (data.py:12), through Grain" in found.text


def test_a_users_file_may_have_the_name_of_a_librarys():
    frames = (*GRAIN, "$dataset.py:9 __getitem__")
    found = only(program((frames, 600), *(((sign,), 3) for sign in GRAIN_SIGNS)))
    assert (found.name, found.detail) == ("__getitem__", "dataset.py:9")


@pytest.mark.parametrize("file", ["t.py", "beta.py", "mesh.py", "random.py", "shutil.py"])
def test_any_file_of_one_word_may_be_the_users(file):
    found = only(program(((f"${file}:5 tokenize",), 600)))
    assert (found.name, found.detail) == ("tokenize", f"{file}:5")


def test_the_function_around_several_lesser_ones_is_named():
    outer = ("$data.py:3 batches", "$data.py:20 augment")
    parts = [((*outer, f"$data.py:{line} part{line}"), 200) for line in (30, 40, 50)]
    assert only(program(*parts)).name == "augment"


def test_a_library_that_is_the_cost_is_named():
    found = only(program((("$Image.py:2332 resize", "$<unknown> resize"), 600)))
    assert found.name == "Pillow" and "called from `main` (train.py:40)" in found.text


def test_a_wait_on_a_queue_is_followed_to_the_thread_that_fills_it():
    def fills(run, at):
        nest(run, ("$data.py:5 worker", "$data.py:30 decode"), 0, at - 10, "producer")

    found = only(program((QUEUE, 600), after=fills))
    assert (found.kind, found.name) == ("input", "decode") and "ahead" not in found.advice


@pytest.mark.parametrize("name", ["next_token", "batch_matmul", "read_images", "load_batch"])
def test_a_name_does_not_make_input_and_an_iterator_does(name):
    frame = f"$lm.py:7 {name}"
    assert only(program(((frame,), 600))).kind == "host"
    assert only(program((("$builtins next", frame), 600))).kind == "input"


def test_numbered_spans_are_one_cause():
    found = only(program((lambda run: (f"upload {run.step}",), 600)))
    assert (found.name, round(found.time_ns / US)) == ("upload", 600)


def test_a_long_number_within_a_name_is_kept():
    name = f"upload {'1' * 60}x"
    assert only(program(((name,), 600))).name == name


def test_the_loops_own_lines_are_not_between_steps():
    found = only(program(((), 600)))
    assert found.name == "main" and "tracer on" not in found.advice


def waits(run, at):
    nest(run, ("$array.py:298 __float__", "$array.py:615 _value"), at + 1, 400)


def test_a_wait_for_each_result_is_told():
    loader = (("$data.py:3 batches",), 150)
    assert "float()" not in only(program(loader)).text
    found = only(program(loader, after=waits))
    assert found.name == "batches" and "`float()` in `main` (train.py:40)" in found.text
    assert "read them less often" in found.advice


def test_small_costs_add_up_behind_a_wait():
    parts = [((f"$lm.py:{line} part{line}",), 30) for line in range(5)]
    assert analysis.summary(program(*parts)).findings == []
    assert only(program(*parts, after=waits)).name == "float()"


def test_eager_work_is_placed():
    def fill(run):
        run.host("$train.py:9 update", 0, 600)
        for index in range(30):
            run.host("PjitFunction(add)", index * 20 + 10, 8)
        run.host("PjitFunction(step)", 600, 2)
        run.kernel("k", 602, 398, launch=(601, 1), hlo_module="jit_step")

    found = analysis.summary(Gpus(fill).made.data).findings[0]
    assert (found.kind, found.name) == ("launch", "update") and "op-by-op" in found.text
    assert found.time_ns == pytest.approx(600 * US, rel=0.01)


def test_new_host_work_regresses_and_its_removal_improves():
    plain, slow = program(), program((("$log.py:3 write_images",), 100))
    result = analysis.diff(plain, slow)
    assert analysis.summary(slow).findings[0].text.split(". ")[0] in result.headline
    assert [change.name for change in result.regressions] == ["write_images"]
    back = analysis.diff(slow, plain)
    assert not back.regressed and [change.name for change in back.improvements] == ["write_images"]


def test_what_grew_is_blamed_and_not_what_is_largest():
    decode = (("$data.py:3 batches", "$data.py:9 decode"), 600)
    more = (("$data.py:3 batches", "$data.py:19 augment"), 250)
    assert analysis.diff(program(decode), program(decode, more)).regressions[0].name == "augment"


@pytest.mark.parametrize("frame", ["$data.py:77 batches", "$data.py:3 renamed"])
def test_work_that_only_moved_is_no_regression(frame):
    before, after = (program(((name,), 600)) for name in ("$data.py:3 batches", frame))
    assert analysis.diff(before, after).headline == "No regression."


def test_one_save_regresses_and_one_interruption_does_not():
    log = "$log.py:3 note"
    plain = program(((log,), 3), steps=12)
    assert analysis.diff(plain, program((("$ckpt.py:3 save",), 2000), steps=12, every=7)).regressed
    assert not analysis.diff(plain, program(((log,), 2000), steps=12, every=7)).regressed


def test_stopping_the_profiler_is_no_cause():
    stops = program((("$profiler.py:250 stop_trace",), 5000), every=8)
    assert not any("stop_trace" in each.text for each in analysis.summary(stops).findings)
    assert not analysis.diff(program(), stops).regressed


def test_a_straggler_lists_only_a_real_part_of_its_excess():
    def step(index):
        extra = index == 4
        at = index * 10**6
        return stats(
            node("a", at, 100 + 850 * extra),
            node("b", at + 1000, 100 + 3 * extra),
            node("c", at + 1100 + 850 * extra, 1),
        )

    (slow,) = analysis.summary(list(map(step, range(9)))).stragglers
    assert [cause.name for cause in slow.causes] == ["a"]


@pytest.mark.parametrize("command", ["summary", "memory", "critical-path", "diff"])
def test_a_printed_result_is_the_commands_text(command):
    sources = [SLOW_LOADER] * 2 if command == "diff" else [CONVNET]
    result = getattr(analysis, command.replace("-", "_"))(*sources)
    assert f"{result}\n" == cli(command, *sources).out


def test_only_a_terminal_gets_shortened_names(write):
    name = "scope/" * 30 + "op"
    line = (
        "summary",
        write("steps.pb", stats(node(name, 0, 5)).SerializeToString()),
        "--by",
        "node",
    )
    assert name in cli(*line).out
    assert max(map(len, cli(*line, is_terminal=True).out.splitlines())) <= 100


def on_cpu(fill, length, steps=8):
    """`fill` adds to a step of that many microseconds, whose ops run on the CPU."""

    def step(run):
        run.host("PjitFunction(step)", 0, 2)
        for index in range(10):
            op = {"hlo_op": f"dot.{index}", "hlo_module": "jit_step"}
            run.host(op["hlo_op"], 2 + index * (length - 2) / 10, (length - 2) / 10, "tf_X", **op)
        fill(run)

    return Gpus(step, steps, lambda _: length).made.data


def test_work_that_takes_the_ops_cores_is_named_and_regresses():
    def beside(frame):
        return on_cpu(
            lambda run: nest(run, ("$data.py:4 tokenize", frame), 5, 1400, "feeder"), 1500
        )

    plain, busy, asleep = on_cpu(lambda _: None, 1000), beside("$re sub"), beside("$time sleep")
    assert "`tokenize` (data.py:4)" in analysis.summary(busy).outlook
    assert analysis.diff(plain, busy).regressions[0].name == "tokenize"
    assert "tokenize" not in analysis.summary(asleep).outlook
    assert not analysis.diff(plain, asleep).regressed


def test_an_ops_own_span_in_a_pipeline_takes_the_cores_too():
    frames = ("Iterator::Root::ParallelMapV2", "DecodePng:DecodePng", "DecodeImageV2Op::PNG")
    busy = on_cpu(lambda run: nest(run, frames, 5, 1400, "tf_data_private_threadpool"), 1500)
    assert (
        "the input pipeline, most of all `DecodeImageV2Op::PNG`" in analysis.summary(busy).outlook
    )


@pytest.mark.parametrize("reading", [300, 500])
def test_a_function_and_the_eager_ops_that_it_launches_are_one_cause(reading):
    def fill(run):
        run.host(LOOP, 0, reading + 600)
        run.host("$train.py:7 reload", 1, reading + 4)
        nest(run, ("$Image.py:2332 resize", "$<unknown> resize"), 2, reading - 2)
        run.host("PjitFunction(stage)", reading + 1, 3)
        run.kernel("copy", reading + 4, 400, launch=(reading + 2, 1), hlo_module="jit_stage")
        run.host("PjitFunction(step)", reading + 405, 35)
        run.layers(reading + 440, 150, launch=(reading + 436, 1), hlo_module="jit_step")

    (found,) = analysis.summary(Gpus(fill, 8, lambda _: reading + 600).made.data).findings
    assert found.name == ("copy" if reading < 400 else "reload")
    assert "`reload` (train.py:7)" in found.text and "`copy`" in found.text


@pytest.mark.parametrize(
    ("frames", "advice"),
    [
        (("$gc collect",), "Collect less often"),
        (("$Image.py:2332 resize", *QUEUE[1:]), "Do it less often"),
    ],
)
def test_more_threads_are_not_advised_where_they_cannot_help(frames, advice):
    assert only(program((("$train.py:7 tidy", *frames), 600))).advice.startswith(advice)


def test_tensorflows_eager_ops_and_their_launches_are_one_cause():
    def fill(run):
        for at, (op, time) in enumerate([("MatMul", 70), ("Relu", 2), ("Mul", 2)] * 6):
            run.host("EagerExecute", at // 3 * 160 + (0, 102, 131)[at % 3], time + 26, eager_op=op)
            run.host("KernelAndDeviceFunc::Run", at // 3 * 160 + (25, 127, 156)[at % 3], time)

    (found,) = analysis.summary(Gpus(fill, 8, lambda _: 960).made.data).findings
    assert "op-by-op work" in found.text and "Its ops take 444 us more" in found.text


@pytest.mark.parametrize(("time", "count"), [(600, 0), (900, 1)])
def test_a_compiled_product_may_take_most_of_a_step(time, count):
    def fill(run):
        run.kernel("gemm", 0, time, hlo_op="dot.1", hlo_module="jit_step")
        run.layers(time, 1000 - time)

    result = analysis.summary(Gpus(fill).made.data)
    assert len(result.findings) == count
    assert "`gemm`" in (result.findings[0].text if count else result.outlook)


def test_eager_ops_that_hide_their_launches_are_told():
    def fill(run):
        for index, name in enumerate(("add", "exp", "mul", "neg")):
            run.host(f"PjitFunction({name})", index * 2, 1)
            run.kernel(name, 10 + index * 240, 240, hlo_module=f"jit_{name}", launch=(index * 2, 1))

    (found,) = analysis.summary(Gpus(fill).made.data).findings
    assert "op-by-op work, of 4 calls a step" in found.text and found.time_ns == 960 * US


def test_copying_a_calls_arguments_is_no_mere_launch():
    found = only(program((("PjitFunction(step)", "DevicePut"), 100)))
    assert found.name == "DevicePut" and "on the device" in found.advice


def test_tensorflow_retracing_is_told_in_its_own_words():
    def fill(run):
        run.host("train_step", 1, 600, tf_function_call="traced-nonXla")
        run.layers(602, 398, launch=(599, 1))

    found = only(Gpus(fill, 8).made.data)
    assert "retracing and compiling `train_step` 8 times" in found.text
    assert "tensors" in found.advice and "jit" not in found.advice


def test_tracing_for_an_export_is_not_taken_for_retracing():
    def fill(run):
        run.host("__call__", 1, 500, tf_function_call="traced-nonXla")
        run.host("_traced_save", 501, 100, tf_function_call="traced-nonXla")
        run.layers(602, 398, launch=(599, 1))

    found = only(Gpus(fill, 8).made.data)
    assert "exports a SavedModel" in found.text and "less often" in found.advice


@pytest.mark.parametrize("waits", [False, True])
def test_the_runtime_copying_arrays_to_the_device_is_told(waits):
    def fill(run):
        run.host("PjitFunction(step)", 0, 10)
        run.host("H2D Dispatch", 10, 490, "tf_XLAPjRtCpuClient/7")
        if waits:
            run.host("$api.py:2000 block_until_ready", 10, 990)
        run.layers(500, 499, launch=(1, 8))

    found = only(Gpus(fill).made.data)
    assert (found.kind, found.name) == ("copy", "H2D Dispatch")
    assert found.share == pytest.approx(0.49, abs=0.01)


@pytest.mark.parametrize("is_new", [False, True])
def test_a_new_iterator_in_every_step_is_told(is_new):
    def fill(run):
        if is_new:
            run.host("MakeIterator::RootDataset", 0, 1)
            run.host("TFE_DeleteTensorHandle", 400, 199)
        waiting = "IteratorGetNextOp::DoCompute", "Iterator::Root::Shuffle"
        nest(run, waiting, 1, 399 if is_new else 598)
        run.layers(602, 398, launch=(599, 1))

    found = only(Gpus(fill, 8).made.data)
    assert found.kind == "input" and ("a new iterator 8 times" in found.text) == is_new
    assert found.share == pytest.approx(0.6, abs=0.01)


def test_the_table_of_libraries_is_sorted_since_it_is_bisected():
    from tfwire._formats.meaning import frames

    stems = [line.partition(" ")[0] + " " for line in frames._table()]
    assert len(stems) > 100 and stems == sorted(stems)


def test_leaving_a_with_block_is_no_input():
    leaving = "$contextlib.py:141 __exit__", "$builtins next", "$threading.py:1087 join"
    found = only(program((("$train.py:79 persist", *leaving), 600)))
    assert (found.kind, found.name) == ("host", "persist") and "contextlib" not in found.text


@pytest.mark.parametrize(("name", "count"), [("$data.py:12 load", 0), ("load", 1)])
def test_traced_python_takes_a_larger_share_to_be_blamed(name, count):
    def fill(run):
        run.host(name, 1, 120)
        run.layers(124, 876, launch=(122, 1))

    assert len(analysis.summary(Gpus(fill, 8).made.data).findings) == count
