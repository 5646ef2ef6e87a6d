"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from tfwire._containers.options import READ_FORMATS, Options
from tfwire._schema.records import TRACE_MESSAGES
from tfwire._schema.wire import MAX_MESSAGE_BYTES
from tfwire._text import WIDTH

Arguments = argparse.Namespace
Parser = argparse.ArgumentParser
SOURCE_HELP = "a file, directory, glob or URL, or - for standard input"


def _steps(text: str) -> list[range]:
    from tfwire.analysis._selection import step_ranges

    try:
        return step_ranges(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def at_least(lowest: int) -> Callable[[str], int]:
    """The type of a whole-number argument."""

    def number(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return number


def share(text: str) -> float:
    """A fraction, or a percentage with its sign."""
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError("expected a share such as 0.05 or 5%")
    if value >= 1 and not text.endswith("%"):
        raise argparse.ArgumentTypeError(f"write {text}% for {text} percent, or {value:.0%}")
    return value


def add_command(
    commands: Any, name: str, run: Callable[[Arguments], int | None], example: str
) -> Parser:
    """A command, with the arguments for reading. `run`'s docstring is its help."""
    description = (run.__doc__ or "").replace("\n    ", "\n")
    parser: Parser = commands.add_parser(
        name,
        help=description.partition("\n")[0],
        description=description,
        epilog=f"example:\n  tfwire {name} {example}",
        # With no width, this would import shutil to ask the terminal.
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=WIDTH),
    )
    parser.set_defaults(command=run)
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--strict",
        action="store_true",
        help="stop at damage, instead of skipping it with a warning",
    )
    group.add_argument(
        "--format",
        choices=READ_FORMATS,
        help="the sources' format (default: told from their content)",
    )
    group.add_argument(
        "--message",
        choices=TRACE_MESSAGES,
        help="what the sources' records are (default: likewise)",
    )
    group.add_argument(
        "--max-record-bytes",
        type=at_least(0),
        default=MAX_MESSAGE_BYTES,
        metavar="N",
        help="refuse a larger record (default: 2 GiB)",
    )
    return parser


def add_sources(parser: Parser) -> None:
    """One or more sources."""
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=SOURCE_HELP)


def add_json(parser: Any) -> None:
    """The flag for JSON output."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_filters(parser: Parser) -> None:
    """The step, device, node, tag and run filters."""
    group = parser.add_argument_group("filters")
    group.add_argument(
        "--step", type=_steps, metavar="STEPS", help="such as 7, 10-20, 100- or 1,5,9"
    )
    group.add_argument(
        "--device", metavar="TEXT", help="devices whose name contains TEXT; * stands for anything"
    )
    group.add_argument(
        "--node", metavar="TEXT", help="graph nodes whose name contains TEXT; * stands for anything"
    )
    group.add_argument("--tag", metavar="TEXT", help="steps whose tag contains TEXT, likewise")
    group.add_argument(
        "--step-function",
        metavar="TEXT",
        help="in a profile, a step runs from one call of this function to the next",
    )
    group.add_argument(
        "--run", metavar="TEXT", help="the run or folder TEXT or, if there is none, likewise"
    )


def source(names: list[str]) -> list[Any]:
    """The sources as the library takes them."""
    return [sys.stdin.buffer if name == "-" else name for name in names]


def reading(arguments: Arguments) -> dict[str, Any]:
    """The keyword arguments for reading."""
    shared = {name: getattr(arguments, name) for name in ("format", "message", "max_record_bytes")}
    return shared | {"on_damage": "raise" if arguments.strict else "skip"}


def options(arguments: Arguments) -> Options:
    """The same, checked."""
    return Options.checked(**reading(arguments))


def selection(arguments: Arguments) -> dict[str, Any]:
    """The keyword arguments of an analysis."""
    names = "step", "device", "node", "tag", "run", "step_function"
    filters = {name: getattr(arguments, name) for name in names}
    return reading(arguments) | filters | {"progress": True}
