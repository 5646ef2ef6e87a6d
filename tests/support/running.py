"""Runs tfwire and catches what it says."""

import contextlib
import io
import json
import operator
import subprocess
import sys
import textwrap
import time
import warnings
from types import SimpleNamespace

import pytest

import tfwire
from tfwire._cli.main import main

COMMAND = [sys.executable, "-m", "tfwire"]
NATIVE = tfwire.backend == "native"
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such thing")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits or names")


def ours(name):
    return operator.attrgetter(name.removeprefix("tensorflow.").removeprefix("profiler."))(tfwire)


def cli(*arguments, status=0, is_terminal=False):
    out, err = (
        io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2)
    )
    out.isatty = lambda: is_terminal
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
    result = SimpleNamespace(out=out.buffer.getvalue().decode(), err=err.buffer.getvalue().decode())
    assert "Traceback" not in result.err, result.err
    assert code == status, result
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).out)


def salvage(source, **options):
    """The steps of a damaged source, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        steps = list(tfwire.read(source, on_damage="skip", **options))
    return steps, [each.message for each in caught]


def until_error(source, **options):
    """The steps before the first error, and that error or None."""
    steps = []
    try:
        for step in tfwire.read(source, **options):
            steps.append(step)
    except tfwire.DecodeError as error:
        return steps, error
    return steps, None


def python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def capped(megabytes, code, *arguments, seconds=120):
    """Runs code with caps on address space and CPU time, and gives what it printed."""
    if sys.platform != "linux":
        pytest.skip("only Linux limits the address space")
    limits = f"""
        import resource, sys, tfwire
        resource.setrlimit(resource.RLIMIT_AS, ({megabytes << 20},) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2)
    """
    result = python(textwrap.dedent(limits) + textwrap.dedent(code), *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
