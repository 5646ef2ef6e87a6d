import os
import sys

import pytest

pytest.register_assert_rewrite("support")


def pytest_report_header():
    import tfwire

    return f"tfwire back end: {tfwire.backend}"


@pytest.fixture(autouse=True, scope="session")
def the_back_end_is_the_one_asked_for():
    import tfwire

    assert tfwire.backend == os.environ.get("TFWIRE_BACKEND", tfwire.backend)


@pytest.fixture(autouse=True)
def an_empty_memory_file_system():
    """fsspec has one for the whole process, so a test would see the files of those before it."""
    if memory := sys.modules.get("fsspec.implementations.memory"):
        memory.MemoryFileSystem.store.clear()
        memory.MemoryFileSystem.pseudo_dirs[:] = [""]


@pytest.fixture
def write(tmp_path):
    """Writes bytes to a file in a temporary directory, and gives its path."""

    def write_file(name, data):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return write_file


def pytest_make_parametrize_id(val, argname):
    """Every worker must collect the same ids, and generated data can hold a time or a seed."""
    is_data = isinstance(val, (bytes, bytearray)) or (isinstance(val, str) and len(val) > 40)
    return argname if is_data else None
