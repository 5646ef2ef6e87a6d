"""`tfwire cat` and `tfwire convert`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice
from typing import Any

from tfwire import _display
from tfwire._cli import arguments as shared
from tfwire._containers.any_message import read_messages
from tfwire._containers.files import TraceFile
from tfwire._containers.options import FORMATS, Options
from tfwire._containers.pieces import Reporter, warn
from tfwire._engine.inventory import no_rows
from tfwire._engine.progress import progress_bar
from tfwire._engine.read import steps_of
from tfwire._engine.streaming import stream_pieces
from tfwire._errors import Error
from tfwire._formats.recognition import expand
from tfwire._messages.classes import RunMetadata
from tfwire._schema.descriptors import MESSAGES
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import File, Source
from tfwire._writing import conversion
from tfwire._writing.atomic import atomic_file
from tfwire._writing.writer import COMPRESSIONS, layout_for_name, resolve_target


def _as_text(message: Any) -> str:
    """The text format, with whatever a terminal might act on written as escapes of its bytes."""
    text: str = message.to_text()
    if text.isascii():
        return text
    unsafe = (char for char in set(text) if not char.isprintable() and char != "\n")
    return text.translate(
        {ord(char): "".join(f"\\{byte:03o}" for byte in char.encode()) for char in unsafe}
    )


def _labelled_steps(sources: list[Source], options: Options) -> Iterator[tuple[Any, str]]:
    for step in steps_of(stream_pieces(sources, options), Reporter(options.skips_damage)):
        tag = "" if step.tag is None else f", tag {step.tag}"
        yield step.stats, f"{step.source}, record {step.record}, step {step.step}{tag}"


def _labelled_messages(
    name: str, sources: list[Source], options: Options
) -> Iterator[tuple[Any, str]]:
    for source in rereadable(sources):
        if not isinstance(source, File):
            raise Error(f"{source.name} holds tables, not messages")
        messages, format = None, options.format
        if name == "RunMetadata":
            with TraceFile(source, options) as file:
                format, held = file.layout or (None, name)
            if held != name or format in ("text", "json"):
                messages = (
                    RunMetadata(step_stats=stats) for stats, _ in _labelled_steps([source], options)
                )
        cls, reporter = MESSAGES[name]._message_class, Reporter(options.skips_damage)
        for message in messages or read_messages(
            cls, source, options._replace(format=format), reporter
        ):
            yield message, source.name


def cat(arguments: shared.Arguments) -> None:
    """Print traces, or any message, as text or JSON.

    Several steps are printed so that tfwire reads them back apart: as text, each inside
    `step_stats { }`, and as JSON, one a line.
    """
    sources, options = expand(shared.source(arguments.sources)), shared.options(arguments)
    name = arguments.type.removeprefix("tensorflow.").removeprefix("profiler.")
    if name not in MESSAGES:
        raise ValueError(
            f"no message is named {name!r}; try ConfigProto, NamedDevice, RunMetadata or Event"
        )
    is_trace = name == "StepStats"
    labelled = (
        _labelled_steps(sources, options)
        if is_trace
        else _labelled_messages(name, sources, options)
    )
    first = list(islice(labelled, 2))
    is_one = len(first) == 1
    for message, label in chain(first, labelled):
        if arguments.json:
            text = message.to_json(indent=2 if is_one else None) + "\n"
        elif is_one:
            text = _as_text(message)
        else:
            text = f"# {_display.inert(label)}\n" + _as_text(
                RunMetadata(step_stats=message) if is_trace else message
            )
        # The text format is UTF-8, whatever the locale.
        sys.stdout.buffer.write(text.encode())
    if is_trace and not first:
        warn(UserWarning(str(no_rows(sources, options))))


def convert(arguments: shared.Arguments) -> None:
    """Rewrite traces in another format or compression, leaving out any damage.

    The output's name sets its format (tfevents, .tfrecord, .delimited, .pb, .pbtxt, .json) and
    its compression (.gz, .zlib, .zst). From event files to an event file, every event is kept.
    """
    sources, options = expand(shared.source(arguments.sources)), shared.options(arguments)
    path = resolve_target(arguments.output)
    format, compression = layout_for_name(path.name)
    is_piped = arguments.output == "-"
    with (
        nullcontext(sys.stdout.buffer)
        if is_piped
        else atomic_file(path, arguments.overwrite) as target,
        progress_bar(sources) as progress,
    ):
        pieces, reporter = stream_pieces(sources, options, progress), Reporter(options.skips_damage)
        steps = conversion.convert(
            pieces, reporter, target, arguments.to or format, arguments.compression or compression
        )
        if not steps:
            warn(UserWarning(str(no_rows(sources, options))))
    if not is_piped:
        print(f"Wrote {_display.plural(steps, 'step')} to {_display.inert(str(path))}")


def register(commands: Any) -> None:
    """Adds the commands."""
    parser = shared.add_command(commands, "cat", cat, "session.config.pb --type ConfigProto")
    shared.add_sources(parser)
    shared.add_json(parser)
    parser.add_argument(
        "--type", default="StepStats", metavar="MESSAGE", help="any message of the schema"
    )

    parser = shared.add_command(commands, "convert", convert, "logs/ -o steps.tfrecord.zst")
    shared.add_sources(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="or - for standard output"
    )
    parser.add_argument(
        "--to", choices=FORMATS, help="the output's format (default: from its name, else tfrecord)"
    )
    parser.add_argument(
        "--compression", choices=COMPRESSIONS, help="(default: from the output's name)"
    )
    parser.add_argument(
        "--overwrite", "--force", action="store_true", help="replace FILE if it exists"
    )
