"""Parses the command line, and turns warnings and errors into lines on standard error."""

from __future__ import annotations

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

from tfwire._backend import NAME
from tfwire._cli import answers, diff, info, ingest, rewriting, sql
from tfwire._cli.output import discard_output
from tfwire._display import inert
from tfwire._errors import Error
from tfwire._version import VERSION

_BAD_INPUT, _INTERRUPTED = 2, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfwire",
        description="Read TensorFlow's execution traces (StepStats), with no TensorFlow installed.",
        epilog="Exit status: 0 done, 1 diff found a regression, 2 bad usage or input. "
        "Example: tfwire summary logs/",
    )
    parser.add_argument(
        "--version", action="version", version=f"tfwire {VERSION} ({NAME} back end)"
    )
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in (info, rewriting, ingest, sql, answers, diff):
        module.register(commands)
    return parser


def _complain(level: str, problem: object) -> None:
    if isinstance(problem, OSError) and problem.filename and problem.strerror:
        problem = f"{problem.filename}: {problem.strerror}"
    text = "\n  ".join(map(inert, str(problem).split("\n")))
    print(f"tfwire: {level}: {text}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.filterwarnings("always", module="tfwire")
        warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
        try:
            status: int | None = arguments.command(arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            discard_output()
            return 0
        except KeyboardInterrupt:
            return _INTERRUPTED
        except (Error, OSError, ValueError, ImportError) as error:
            _complain("error", error)
            return _BAD_INPUT
        except Exception as error:
            # DuckDB wraps a Ctrl-C.
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                return _INTERRUPTED
            # Python's own status for a crash is 1, which would read as a regression.
            sys.excepthook(*sys.exc_info())
            return _BAD_INPUT
    return status or 0
