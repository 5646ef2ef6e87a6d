import logging
import os
import secrets
import threading
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def s3_server():
    """moto's S3 on 127.0.0.1, which notes the bytes that it sends. No real account is reachable."""
    pytest.importorskip("moto", reason="the test group is not installed")
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    application, sent = create_backend_app("s3"), []

    def counting(environment, start):
        body = list(application(environment, start))
        sent.append(sum(map(len, body)))
        return body

    server = make_server("127.0.0.1", 0, counting, threaded=True)
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        import s3fs

        s3fs.S3FileSystem.clear_instance_cache()
        thread.start()
        yield (
            s3fs.S3FileSystem(endpoint_url=settings["AWS_ENDPOINT_URL"], use_listings_cache=False),
            sent,
        )
        server.shutdown()


@pytest.fixture
def s3(s3_server, tmp_path, monkeypatch):
    """A new bucket. Nothing may be written to the working directory in its place."""
    filesystem, sent = s3_server
    filesystem.mkdir(bucket := f"bucket-{secrets.token_hex(4)}")
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    yield SimpleNamespace(fs=filesystem, url=f"s3://{bucket}", sent=sent)
    assert list(here.iterdir()) == []


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1]"
