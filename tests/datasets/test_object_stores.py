import gzip
import json

import pytest
from support import files
from support.files import SMALL, tfrecord
from support.made_up import numbered, numbers
from support.running import cli

import tfwire

pytestmark = pytest.mark.one_backend


def test_convert_timeline_and_writer(s3, write):
    path = write("trace", tfrecord(SMALL, SMALL))
    assert (
        f"to {s3.url}/a/b.tfrecord.gz"
        in cli("convert", path, "-o", f"{s3.url}/a/b.tfrecord.gz").out
    )
    assert gzip.decompress(s3.fs.cat(f"{s3.url}/a/b.tfrecord.gz")) == path.read_bytes()
    assert "exists" in cli("convert", path, "-o", f"{s3.url}/a/b.tfrecord.gz", status=2).err
    cli("convert", write("cut", tfrecord(SMALL)[:-9]), "-o", f"{s3.url}/cut", "--strict", status=2)
    assert not s3.fs.exists(f"{s3.url}/cut")

    cli("timeline", files.CLUSTER, "-o", f"{s3.url}/timeline.json")
    assert json.loads(s3.fs.cat(f"{s3.url}/timeline.json"))["traceEvents"]

    with tfwire.Writer(f"{s3.url}/logs/") as writer:
        writer.write(numbered(3), step=40)
    (name,) = s3.fs.ls(f"{s3.url}/logs")
    steps = list(tfwire.read(s3.fs.cat(name)))
    assert ("tfevents" in name, numbers(steps), steps[0].step) == (True, [3], 40)
    with pytest.raises(FileExistsError):
        tfwire.Writer(f"s3://{name}")


def test_an_output_that_cannot_be_written_is_an_error(s3, write):
    path = write("trace", tfrecord(SMALL))
    assert "-missing" in cli("convert", path, "-o", f"{s3.url}-missing/a", status=2).err
    err = cli("convert", path, "-o", "http://me:hunter2@127.0.0.1/a", status=2).err
    assert ("cannot be written" in err, "hunter2" in err) == (True, False)


def test_a_file_url_is_a_path(tmp_path):
    with tfwire.Writer(f"file://{tmp_path}/new/a.tfrecord") as writer:
        writer.write(numbered(0))
        assert (tmp_path / "new" / "a.tfrecord").read_bytes() == tfrecord(numbered(0))
