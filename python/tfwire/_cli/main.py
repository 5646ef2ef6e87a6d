"""Parses the command line, and turns warnings and errors into lines on standard error."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from tfwire._backend import NAME
from tfwire._cli.output import discard_output, redirect_as_on_unix
from tfwire._cli.signals import Signals
from tfwire._display import inert
from tfwire._errors import Error
from tfwire._patterns import lazily
from tfwire._text import WIDTH
from tfwire._version import VERSION

_BAD_INPUT, _SIGNALLED = 2, 128
_MODULES = {
    "info": ("info",),
    "rewriting": ("cat", "convert"),
    "ingest": ("ingest", "dataset"),
    "sql": ("sql",),
    "answers": ("summary", "efficiency", "hlo", "memory", "critical-path", "timeline", "report"),
    "diff": ("diff",),
}
_NO_ROOM = lazily(r"No space left on device|Disk quota exceeded|File too large")
_DUCKDB_LIMITS = ("IOException", "OutOfMemoryException")
# The library words its advice for Python.
_ADVICE = {
    "format= and message=": "--format and --message",
    "than max_record_bytes": "than --max-record-bytes",
    "use scan, connect or the analysis commands": "use tfwire sql, summary or another analysis",
    "pass message=RunMetadata": "pass --type RunMetadata",
}


def _parser(command: str | None = None) -> argparse.ArgumentParser:
    """For a known command, only its own part is made, so that it starts sooner."""
    parser = argparse.ArgumentParser(
        prog="tfwire",
        formatter_class=partial(argparse.HelpFormatter, width=WIDTH),
        description="Read TensorFlow's and JAX's traces, and learn why a step is slow.",
        epilog="Exit status: 0 done, 1 diff found a regression, 2 bad usage or input. "
        "Example: tfwire summary logs/",
    )
    parser.add_argument(
        "--version", action="version", version=f"tfwire {VERSION} ({NAME} back end)"
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    modules = [name for name, own in _MODULES.items() if command in own]
    for module in modules or (() if command == "--version" else _MODULES):
        only = [command] * (modules == ["answers"])
        import_module(f"tfwire._cli.{module}").register(commands, *only)
    return parser


def _described(problem: object) -> str:
    text = str(problem) or type(problem).__name__
    if isinstance(problem, OSError) and problem.strerror:
        text = f"{problem.filename}: {problem.strerror}" if problem.filename else problem.strerror
    if _NO_ROOM.search(text):
        import tempfile

        text += f". Make room for the output and in {tempfile.gettempdir()}, or set TMPDIR"
    for in_python, on_the_command_line in _ADVICE.items():
        text = text.replace(in_python, on_the_command_line)
    return text


def _complain(level: str, problem: object) -> None:
    text = "\n  ".join(map(inert, _described(problem).split("\n")))
    print(f"tfwire: {level}: {text}", file=sys.stderr)


def _is_expected(error: Exception) -> bool:
    """Whether an error is the input's or the machine's, and no fault of tfwire's."""
    kinds = (Error, OSError, ValueError, ImportError, MemoryError)
    return (
        isinstance(error, kinds)
        or type(error).__name__ in _DUCKDB_LIMITS
        or bool(_NO_ROOM.search(str(error)))
    )


def _run(argv: Sequence[str] | None, signals: Signals) -> int:
    if argv is None:
        argv = sys.argv[1:]
        redirect_as_on_unix()
    # No analysis multiplies matrices, and NumPy would start a thread on every core for that.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = _parser(next(iter(argv), None)).parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("always", module="tfwire")
    warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
    try:
        status: int | None = arguments.command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        discard_output()
        return 0
    except Exception as error:
        if signals.received or isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        if _is_expected(error):
            _complain("error", error)
        else:
            sys.excepthook(*sys.exc_info())
        # Python's own status for a crash is 1, which would read as a regression.
        return _BAD_INPUT
    return status or 0


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    signals = Signals()
    try:
        with signals, warnings.catch_warnings():
            return _run(argv, signals)
    except KeyboardInterrupt:
        return _SIGNALLED + (signals.received or signal.SIGINT)
