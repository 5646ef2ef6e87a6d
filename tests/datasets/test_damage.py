"""Damage to a dataset is reported, found by `check`, and mended by `ingest`."""

import json
import os
import random
import shutil
import warnings

import pytest
from support.answers import random_profile
from support.datasets import TABLES, append, assert_holds, parts, stored, tables
from support.files import DATA, SMALL, tfrecord
from support.running import cli, cli_json

import tfwire

pytestmark = pytest.mark.one_backend


@pytest.fixture
def logs(write, out, tmp_path):
    """Two runs that share a part, and a second part of the first."""
    path = write("logs/a/trace", tfrecord(SMALL))
    write("logs/b/trace", tfrecord(SMALL + b"\x78\x01"))
    tfwire.ingest(tmp_path / "logs", out)
    append(path, tfrecord(SMALL))
    tfwire.ingest(tmp_path / "logs", out)
    return tmp_path / "logs"


def flipped(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


def flip(path):
    path.write_bytes(flipped(path.read_bytes(), 4 * path.stat().st_size))


def skipping(source, table="nodes"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = tfwire.scan(source, table, on_damage="skip").to_arrow()
    assert all(each.category is tfwire.DataLossWarning for each in caught)
    return rows, len(caught)


def test_every_flipped_bit_is_reported(logs, out):
    path, rng = parts(out)[1], random.Random(0)
    data = path.read_bytes()
    for bit in rng.sample(range(8 * len(data)), 20):
        path.write_bytes(flipped(data, bit))
        rows, reports = skipping(out)
        assert (len(rows), reports) == (2 * 14, 1)
    with pytest.raises(tfwire.ChecksumError, match="damaged"):
        tfwire.scan(out).to_arrow()


def test_version_1_reports_every_flip_that_would_lose_rows(out):
    shutil.copytree(DATA / "dataset_v1", out)
    path, rng, whole = parts(out)[0], random.Random(0), len(stored(out))
    data, reported = path.read_bytes(), 0
    for bit in rng.sample(range(8 * len(data)), 50):
        path.write_bytes(flipped(data, bit))
        rows, reports = skipping(out)
        assert reports or len(rows) == whole, bit
        reported += reports
    assert reported > 10


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink()], ids=["flip", "delete"])
@pytest.mark.parametrize(
    "victim",
    ["nodes/part-*1-*", "allocations/part-*2-*", "steps/part-*1-*", "memory/0*", "_ledger/*"],
)
def test_check_finds_it_and_ingest_mends_it(harm, victim, logs, out):
    assert cli_json("dataset", "check", out) == {"damage": [], "unfinished": False}
    harm(
        path := max(out.glob(victim.replace("*1-*", "000000001-*").replace("*2-*", "000000002-*")))
    )
    (found,) = cli_json("dataset", "check", out, status=2)["damage"]
    assert str(path).startswith(os.path.normpath(found["file"]))
    cli("info", out, "--strict", status=2)
    assert "warning" in cli("info", out).err
    cli("ingest", logs, "-o", out)
    cli("dataset", "check", out)
    assert_holds(out, logs)
    assert tables(out) == tables(logs)


def test_a_deleted_table_folder(logs, out):
    shutil.rmtree(out / "nodes")
    with pytest.raises(tfwire.DecodeError, match="missing"):
        tfwire.scan(out).to_arrow()
    cli("ingest", logs, "-o", out)
    assert_holds(out, logs)


def test_what_no_source_can_mend_is_reported_until_it_is_removed(logs, out, tmp_path):
    flip(parts(out, "memory")[0])
    nodes, away = stored(out).num_rows, shutil.move(logs / "b", tmp_path / "away")
    assert "left as it is" in cli("dataset", "compact", out).err
    assert "not mended" in cli("ingest", logs, "-o", out).err
    cli("dataset", "compact", out)
    assert f"b{os.sep}trace were lost" in cli("dataset", "check", out, status=2).out
    rows, reports = skipping(out, "memory")
    assert (set(rows["run"].to_pylist()), reports, stored(out).num_rows) == ({"a"}, 1, nodes)
    assert len(list((out / "_damaged").iterdir())) == 1

    copy = shutil.copytree(out, tmp_path / "copy")
    cli("dataset", "remove", copy, "--run", "b"), cli("dataset", "check", copy)
    assert not any((copy / "_damaged").iterdir())
    cli("ingest", away, "-o", out), cli("dataset", "check", out)
    assert set(stored(out, "memory")["run"].to_pylist()) == {"a", "b"}


@pytest.mark.parametrize("loss", ["deleted", "older"])
def test_a_lost_ledger_is_rebuilt_without_the_logs(loss, logs, out, tmp_path):
    backup = shutil.copytree(out, tmp_path / "backup")
    append(logs / "a" / "trace", tfrecord(SMALL))
    cli("ingest", logs, "-o", out), cli("dataset", "compact", out)
    expected = tables(logs)
    shutil.rmtree(out / "_ledger")
    if loss == "older":
        # This also brings back the parts that were merged.
        shutil.copytree(backup, out, dirs_exist_ok=True)
    with pytest.raises(tfwire.DecodeError, match="ledger"):
        tables(out)
    assert skipping(out) == (expected["nodes"], 1)
    assert "rebuilt" in cli("dataset", "compact", out).err
    assert {table: stored(out, table) for table in TABLES} == expected
    assert cli_json("ingest", logs, "-o", out)["unchanged"] == 2


@pytest.mark.parametrize("table", ["nodes", "steps"])
def test_an_analysis_leaves_out_the_steps_of_a_damaged_file(table, logs, out):
    flip(parts(out, table)[0])
    result = cli("summary", out, "--json")
    assert (json.loads(result.out)["rows"], result.err.count("damaged")) == (14, 1)


@pytest.mark.parametrize("table", ["memory", "allocations"])
def test_a_profile_whose_memory_is_damaged(table, write, out, tmp_path):
    tfwire.ingest(write("a.xplane.pb", random_profile(1)), out)
    flip(parts(out, table)[0])
    assert "damaged" in cli("timeline", out, "-o", tmp_path / "trace.json").err
    assert "survived the damage" in cli_json("memory", out)["note"]
    assert "None" not in cli("info", out).out
