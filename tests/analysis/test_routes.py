"""The same steps give the same answer by every route."""

import gc
import json
import os
import pickle
import re
from dataclasses import FrozenInstanceError, replace

import pytest
from support import files
from support.answers import answers, random_profile, random_steps, some_of
from support.files import DATA, DIALECTS, ROOT, SAMPLES, TRACES
from support.made_up import node, stats
from support.profiles import GPU, HOST, SLOW_LOADER, Made
from support.running import NATIVE, cli, python

import tfwire
from tfwire import analysis

SOURCES = [
    *SAMPLES.iterdir(),
    *(path for folder in ("cases", "causes", "profiles") for path in (DATA / folder).glob("*.gz")),
    *(path for path in TRACES.iterdir() if "step" in path.name or "rnn" in path.name),
    *DIALECTS.glob("*.pbtxt"),
]
SOURCES.sort()
RANDOM = [(make, seed) for make in (random_profile, random_steps) for seed in range(25)]


@pytest.fixture(scope="module")
def pure_answers(tmp_path_factory):
    if not NATIVE:
        return None
    script = """
        import pickle, sys
        from support.answers import answers, some_of
        sources, made = pickle.load(open(sys.argv[1], "rb"))
        found = {path: answers(some_of(path)) for path in sources}
        found |= {(make, seed): answers(make(seed)) for make, seed in made}
        pickle.dump(found, open(sys.argv[1], "wb"))
    """
    path = tmp_path_factory.mktemp("pure") / "answers"
    path.write_bytes(pickle.dumps((SOURCES, RANDOM)))
    settings = {"TFWIRE_BACKEND": "pure", "PYTHONPATH": str(ROOT / "tests")}
    result = python(script, path, env=os.environ | settings)
    assert result.returncode == 0, result.stderr
    return pickle.loads(path.read_bytes())


def test_there_are_sources_of_each_kind():
    assert len(SOURCES) > 30 and SLOW_LOADER in SOURCES


@pytest.mark.one_backend
@pytest.mark.filterwarnings("ignore:.*the profiler dropped events")
@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_a_path_its_steps_its_dataset_and_each_back_end(path, tmp_path, pure_answers):
    expected = answers(path)
    assert expected["summary"]["rows"] > 0
    assert answers(list(tfwire.read(path))) == expected
    tfwire.ingest(path, tmp_path / "dataset")
    assert answers(tmp_path / "dataset") == expected
    assert not NATIVE or pure_answers[path] == answers(some_of(path))


NODES = ("a/b", "a/c", "plain", "*", "*/d", "two words/e", "$f/g", "é/h", "EagerI", "(null)")


def of_many_nodes(has_kernels):
    """TensorFlow's ops and allocations, which differ only in their nodes."""
    made = Made()
    host, derived = made.line(HOST, "tf_Compute"), made.line(GPU, "TensorFlow Ops")
    stream = made.line(GPU, "Stream #1")
    for step in range(3):
        host("train", step * 1000, 900, step_num=step, _r=1)
        for at, name in enumerate(NODES, 1):
            start, id = step * 1000 + at * 50, step * 100 + at
            for line in (host, derived):
                line(f"{name}:MatMul", start, 10 + at, shown="MatMul")
            facts = {"allocator_name": "bfc", "addr": id, "bytes_allocated": id * 8}
            host("MemoryAllocation", start + 1, tf_op=name, allocation_bytes=at, **facts)
            if has_kernels:
                stream("gemm", start + 20, 5, kernel_details="x")
    return made.data


@pytest.mark.parametrize("has_kernels", [False, True])
def test_ops_that_differ_only_in_their_nodes_keep_them(has_kernels, tmp_path):
    data = of_many_nodes(has_kernels)
    assert answers(data) == answers(list(tfwire.read(data)))
    for name in ("a/c", "plain"):
        assert analysis.summary(data, node=f"{name}*").rows == 9
    analysis.timeline(data, output := tmp_path / "timeline.json")
    drawn = {event.get("name") for event in json.loads(output.read_bytes())["traceEvents"]}
    assert {f"{name}:MatMul" for name in NODES} <= drawn
    assert analysis.summary(data, step_function="a/c:MatMul").steps == 3


@pytest.mark.one_backend
@pytest.mark.parametrize(("make", "seed"), RANDOM)
def test_random_rows_by_each_route(make, seed, pure_answers):
    expected = answers(make(seed))
    assert answers(list(tfwire.read(make(seed)))) == expected
    assert not NATIVE or pure_answers[make, seed] == expected


@pytest.mark.parametrize("seed", [1, 3, 7])
def test_a_dataset_keeps_who_held_the_memory(seed, write, tmp_path):
    path = write("made.xplane.pb", random_profile(seed))
    tfwire.ingest(path, tmp_path / "dataset")
    assert (expected := analysis.memory(path)).allocators
    assert analysis.memory(tmp_path / "dataset") == expected


def test_some_steps_of_a_profile_are_as_those_selected():
    steps = pickle.loads(pickle.dumps(list(tfwire.read(SLOW_LOADER))))
    assert answers(steps[6:]) == answers(SLOW_LOADER, step="6-")
    assert list(tfwire.read(steps)) == steps
    assert [each.name for each in analysis.summary(steps[2].stats).findings] == ["load_batch"]


def without_files(found):
    return re.sub(r"'source': '[^']*', 'record': \d+", "", repr(found))


@pytest.mark.parametrize("name", ["a.tfevents", "a.tfrecord", "a.json", "a.pbtxt"])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_converted_profile_is_its_steps(name, seed, write, tmp_path):
    path = write("made.xplane.pb", random_profile(seed))
    cli("convert", path, "-o", tmp_path / name)
    expected = answers(path, step="0-")
    assert expected["summary"]["time_ns"]["kernel"] > 0
    assert without_files(answers(tmp_path / name)) == without_files(expected)


def test_a_file_of_several_profiles_and_traces(tmp_path):
    sources = [SLOW_LOADER, files.CLUSTER, SLOW_LOADER]
    cli("convert", *sources, "-o", tmp_path / "all.tfevents")
    found, once = (
        analysis.summary(tmp_path / "all.tfevents"),
        analysis.summary(SLOW_LOADER, step="0-"),
    )
    assert found.rows == 2 * once.rows + analysis.summary(files.CLUSTER).rows
    assert found.series[0].breakdown == once.series[0].breakdown


def test_a_profile_is_freed_without_a_collection():
    """The command seldom collects, so a cycle would keep every host's profile."""

    def shapes():
        return sum(type(each).__name__ == "Shape" for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = shapes()
        analysis.efficiency(SLOW_LOADER)
        assert shapes() <= before
    finally:
        gc.enable()


def test_a_damaged_note_is_damage():
    step = next(tfwire.read(SLOW_LOADER))
    edited = step.stats.to_builder()
    edited.dev_stats[0].node_stats[1].referenced_tensor[0].allocator_name += "}"
    with pytest.raises(tfwire.DecodeError, match="note on its profile"):
        analysis.summary(replace(step, stats=edited.build()))


def test_counted_steps_have_no_known_time_between_them(tmp_path):
    traces = [stats(node("a", 100_000 * number, 1000)) for number in range(5)]
    for name, numbers in (("counted", [None] * 5), ("numbered", range(5))):
        with tfwire.Writer(tmp_path / f"{name}.tfevents") as writer:
            for trace, number in zip(traces, numbers, strict=True):
                writer.write(trace, step=number)
    assert analysis.summary(tmp_path / "numbered.tfevents").findings[0].name == "(between steps)"
    assert analysis.summary(tmp_path / "counted.tfevents").findings == []
    cli("convert", files.CLUSTER, "-o", tmp_path / "cluster.tfevents")
    kinds = [
        [f.kind for f in analysis.summary(p).findings]
        for p in (files.CLUSTER, tmp_path / "cluster.tfevents")
    ]
    assert kinds[0] == kinds[1]


def test_a_result_is_a_frozen_dataclass_that_pickles():
    result = analysis.summary(SLOW_LOADER)
    finding = result.findings[0]
    assert pickle.loads(pickle.dumps(result)) == result == replace(result) != replace(result, by="")
    assert {finding, replace(finding)} == {finding}
    assert repr(finding).startswith("Finding(kind='host', name='load_batch', ")
    with pytest.raises(FrozenInstanceError):
        finding.name = ""
