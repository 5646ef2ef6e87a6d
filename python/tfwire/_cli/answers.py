"""The commands over `tfwire.analysis`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, get_args

from tfwire import analysis
from tfwire._cli import arguments as shared
from tfwire._cli.output import print_notes, print_result, say
from tfwire.analysis._selection import Grouping


def summary(arguments: shared.Arguments) -> None:
    """Say why steps are slow, and show step times, how busy each device was, and the top ops."""
    grouping = {name: getattr(arguments, name) for name in ("by", "depth", "top")}
    result = analysis.summary(
        shared.source(arguments.sources), **grouping, **shared.selection(arguments)
    )
    print_result(arguments.json, result)


def memory(arguments: shared.Arguments) -> None:
    """Show the peak memory of each allocator and compiled function, and what held it."""
    result = analysis.memory(
        shared.source(arguments.sources), top=arguments.top, **shared.selection(arguments)
    )
    print_result(arguments.json, result)


def efficiency(arguments: shared.Arguments) -> None:
    """Show how near each op is to the chip's limits, and what each collective costs."""
    names = "by", "depth", "top", "peak_flops", "peak_bandwidth"
    options = {name: getattr(arguments, name) for name in names}
    result = analysis.efficiency(
        shared.source(arguments.sources), **options, **shared.selection(arguments)
    )
    print_result(arguments.json, result)


def hlo(arguments: shared.Arguments) -> None:
    """List a profile's compiled modules, or print the instructions whose name or scope has TEXT."""
    source = shared.source([arguments.source])
    result = analysis.hlo(source, arguments.text, top=arguments.top, **shared.selection(arguments))
    print_result(arguments.json, result)


def critical_path(arguments: shared.Arguments) -> None:
    """Show the chain of ops that set the length of the median step, or of the one --step picks."""
    result = analysis.critical_path(shared.source(arguments.sources), **shared.selection(arguments))
    print_result(arguments.json, result, top=arguments.top)


def timeline(arguments: shared.Arguments) -> None:
    """Write many steps and workers as one trace for ui.perfetto.dev or chrome://tracing."""
    is_piped = arguments.output == "-"
    notes = analysis.timeline(
        shared.source(arguments.sources),
        sys.stdout.buffer if is_piped else arguments.output,
        dataflow=not arguments.no_dataflow,
        memory=not arguments.no_memory,
        python=not arguments.no_python,
        **shared.selection(arguments),
    )
    with redirect_stdout(sys.stderr if is_piped else sys.stdout):
        print_notes(notes)
    if not is_piped:
        say(f"Wrote {arguments.output}")


def report(arguments: shared.Arguments) -> None:
    """Write one HTML page with the findings, and where time and memory went. It works offline."""
    notes = analysis.report(
        shared.source(arguments.sources), arguments.output, **shared.selection(arguments)
    )
    print_notes(notes)
    say(f"Wrote {arguments.output}")


def _add_top(parser: shared.Parser, default: int, what: str) -> None:
    text = f"list N {what} (default: {default})"
    parser.add_argument("--top", type=shared.at_least(0), default=default, metavar="N", help=text)


def _add_groups(parser: shared.Parser, top: int, *choices: str) -> None:
    text = f"what the top entries are (default: {choices[0]})"
    parser.add_argument("--by", choices=choices, default=choices[0], help=text)
    text = "the parts of a name that make a scope (default: 1)"
    parser.add_argument("--depth", type=shared.at_least(1), default=1, metavar="N", help=text)
    _add_top(parser, top, "entries")


def _add_peaks(parser: shared.Parser) -> None:
    _add_groups(parser, 20, "instruction", *get_args(Grouping))
    for name, what in ("flops", "FLOPs, such as 989e12"), ("bandwidth", "bytes, such as 3.35e12"):
        text = f"one chip's most in a second, in {what} (default: the profile's)"
        parser.add_argument(f"--peak-{name}", type=float, metavar="N", help=text)


def _add_drawing(parser: shared.Parser) -> None:
    text = ".json, .json.gz, .pftrace (Perfetto's format), or - for standard output"
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=text)
    parser.add_argument("--no-dataflow", action="store_true", help="draw no arrows")
    parser.add_argument("--no-memory", action="store_true", help="draw no memory counters")
    parser.add_argument(
        "--no-python", action="store_true", help="leave out a profile's Python calls"
    )


# Each command's example, and what adds its own arguments.
_COMMANDS: dict[Callable[[shared.Arguments], None], tuple[str, Callable[[shared.Parser], Any]]] = {
    summary: ("logs/ --by scope --step 10-", lambda own: _add_groups(own, 10, *get_args(Grouping))),
    efficiency: ("logs/ --by scope --depth 2", _add_peaks),
    hlo: ("logs/ fusion.12", lambda own: _add_top(own, 20, "instructions")),
    memory: ("logs/ --device GPU", lambda own: _add_top(own, 10, "holders of each peak")),
    critical_path: ("logs/ --step 40", lambda own: _add_top(own, 25, "links, the longest ones")),
    timeline: ("logs/ --step 100-110 -o trace.json.gz", _add_drawing),
    report: (
        "logs/ -o report.html",
        lambda own: own.add_argument("-o", "--output", required=True, metavar="FILE"),
    ),
}


def register(commands: Any, only: str | None = None) -> None:
    """Adds the commands, or one of them."""
    for run, (example, add_own) in _COMMANDS.items():
        if only not in (None, name := run.__name__.replace("_", "-")):
            continue
        parser = shared.add_command(commands, name, run, example)
        shared.add_filters(parser)
        if run is hlo:
            parser.add_argument("source", metavar="SOURCE", help=shared.SOURCE_HELP)
            parser.add_argument("text", metavar="TEXT", nargs="?", help="* stands for any text")
        else:
            shared.add_sources(parser)
        if run not in (timeline, report):
            shared.add_json(parser)
        add_own(parser)
