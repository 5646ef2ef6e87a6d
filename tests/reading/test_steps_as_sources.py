from dataclasses import replace

import pytest
from support import files
from support.made_up import numbered

import tfwire
from tfwire import analysis

SOURCES = [files.CONVNET, files.CLUSTER]


def test_steps_read_as_themselves():
    steps = list(tfwire.read(SOURCES))[::-2]
    steps.append(replace(steps[0], step=0, tag="step_7", wall_time=None, run="other"))
    assert list(tfwire.read(steps)) == steps


@pytest.mark.parametrize("table", ["nodes", "steps"])
def test_steps_keep_their_place_in_the_tables(table):
    columns = ["source", "record", "step", "tag", "run", "start_ns"]
    whole = tfwire.scan(SOURCES, table, columns=columns).to_arrow().to_pylist()
    some = (step for step in tfwire.read(SOURCES) if step.step in (3, 20))
    assert tfwire.scan(some, table, columns=columns).to_arrow().to_pylist() == [
        row for row in whole if row["step"] in (3, 20)
    ]


def test_an_analysis_takes_steps():
    steps = list(tfwire.read(files.CONVNET))[7:]
    assert analysis.summary(steps) == analysis.summary(files.CONVNET, step="70-")
    assert analysis.memory(steps[0]) == analysis.memory(files.CONVNET, step=70)


def test_steps_among_messages():
    step = replace(next(tfwire.read(numbered(5))), step=9, source="mine")
    found = [(s.source, s.step) for s in tfwire.read([numbered(1), step, numbered(2)])]
    assert found == [("<messages>", 0), ("mine", 9), ("<messages 2>", 0)]


def test_ingest_says_that_it_needs_their_files(tmp_path):
    with pytest.raises(TypeError, match="pass its file"):
        tfwire.ingest(list(tfwire.read(files.CLUSTER)), tmp_path / "dataset")
