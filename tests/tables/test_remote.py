import functools
import http.server
import io
import re
import threading

import fsspec
import pytest
from support.datasets import names
from support.files import COMPRESSORS, tfrecord
from support.made_up import numbered, numbers
from support.running import cli, cli_json

import tfwire
import tfwire.dask

pytestmark = pytest.mark.one_backend


class Plain(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class WithRanges(Plain):
    def send_head(self):
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return super().send_head()
        with open(self.translate_path(self.path), "rb") as file:
            part = file.read()[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/*")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return io.BytesIO(part)


@pytest.fixture(params=[Plain, WithRanges])
def url(request, tmp_path):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(request.param, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_files_directories_and_globs(url, write):
    write("logs/a2.tfrecord", tfrecord(numbered(0), numbered(1)))
    write("logs/a10.gz", COMPRESSORS["gzip"](tfrecord(numbered(2))))
    write("logs/notes.txt", b"not a trace")
    write("logs/sub/b", tfrecord(numbered(3)))
    assert numbers(tfwire.read(f"{url}/logs/a2.tfrecord?token=1")) == [0, 1]
    assert numbers(tfwire.read(f"{url}/logs/")) == [0, 1, 2, 3]
    assert numbers(tfwire.read(f"{url}/logs/a*")) == [0, 1, 2]
    with pytest.raises(FileNotFoundError):
        tfwire.read(f"{url}/missing")
    with pytest.raises(ValueError, match="local"):
        tfwire.read(f"{url}/logs/", follow=True)


def test_a_large_file_is_scanned_and_split(url, write):
    step = numbered(0).SerializeToString() + b"\x9a\x06\x80\x80\x40" + bytes(1 << 20)
    write("big", tfrecord(step) * 12)
    assert tfwire.scan(f"{url}/big").to_arrow()["record"].to_pylist() == list(range(12))
    frame = tfwire.dask.scan(f"{url}/big", split_bytes=4 << 20)
    assert frame["record"].compute(scheduler="sync").tolist() == list(range(12))


def test_ingest(url, write, tmp_path):
    for count in (1, 2, 2):
        write("trace", tfrecord(*map(numbered, range(count))))
        cli("ingest", f"{url}/trace", "-o", tmp_path / "out")
    assert names(tmp_path / "out") == ["n0", "n1"]
    assert cli_json("summary", f"{url}/out/")["rows"] == 2


def test_another_file_system():
    fsspec.filesystem("memory").pipe(
        {f"/logs/{index}": tfrecord(numbered(index)) for index in (10, 9)}
    )
    assert numbers(tfwire.read("memory://logs")) == [9, 10]
