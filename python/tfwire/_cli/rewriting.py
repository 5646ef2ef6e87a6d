"""`tfwire cat` and `tfwire convert`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice
from typing import Any

from tfwire import _display
from tfwire._cli import arguments as shared
from tfwire._containers.options import FORMATS, Format, Options
from tfwire._containers.pieces import Reporter, refuse_total_loss, warn
from tfwire._engine.inventory import no_rows
from tfwire._engine.overwriting import without_an_earlier_copy
from tfwire._engine.progress import progress_bar
from tfwire._engine.read import steps_of
from tfwire._engine.streaming import stream_pieces
from tfwire._errors import Error
from tfwire._formats.opening.any_message import read_messages
from tfwire._formats.opening.files import TraceFile
from tfwire._formats.recognition import expand
from tfwire._formats.registry import good_runs
from tfwire._messages.classes import RunMetadata
from tfwire._schema.descriptors import MESSAGES
from tfwire._schema.records import TRACE_MESSAGES
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import File, Source
from tfwire._writing import conversion
from tfwire._writing.atomic import atomic_file
from tfwire._writing.dumping import dumped
from tfwire._writing.writer import COMPRESSIONS, Writer, layout_for_name, resolve_target


def _as_text(message: Any) -> str:
    """The text format, with whatever a terminal might act on written as escapes of its bytes."""
    text: str = message.to_text()
    if text.isascii():
        return text
    unsafe = (char for char in set(text) if not char.isprintable() and char != "\n")
    return text.translate(
        {ord(char): "".join(f"\\{byte:03o}" for byte in char.encode()) for char in unsafe}
    )


def _labelled_steps(
    sources: list[Source], options: Options, reporter: Reporter
) -> Iterator[tuple[Any, str]]:
    for step in steps_of(stream_pieces(sources, options), reporter):
        tag = "" if step.tag is None else f", tag {step.tag}"
        yield step.stats, f"{step.source}, record {step.record}, step {step.step}{tag}"


def _run_metadata(source: File, options: Options, reporter: Reporter) -> Iterator[Any]:
    """Whole where the file holds RunMetadata itself, and else around each of its steps."""
    with TraceFile(source, options) as file:
        format, held = file.layout or (None, "RunMetadata")
    if held == "RunMetadata" and format not in ("text", "json"):
        yield from read_messages(RunMetadata, source, options._replace(format=format), reporter)
        return
    for block, run in good_runs(stream_pieces([source], options), reporter):
        if block.message == "RunMetadata" and block.framing == "whole":
            yield RunMetadata.FromString(block.data[run.span])
        else:
            yield from (RunMetadata(step_stats=step.stats) for step in run.steps)


def _labelled_messages(
    name: str, sources: list[Source], options: Options, reporter: Reporter
) -> Iterator[tuple[Any, str]]:
    for source in rereadable(sources):
        if not isinstance(source, File):
            raise Error(f"{source.name} holds tables, not messages")
        messages = (
            _run_metadata(source, options, reporter)
            if name == "RunMetadata"
            else read_messages(MESSAGES[name]._message_class, source, options, reporter)
        )
        yield from ((message, source.name) for message in messages)


def _message_name(arguments: shared.Arguments) -> str:
    name: str = arguments.type.removeprefix("tensorflow.").removeprefix("profiler.")
    if name not in MESSAGES:
        raise ValueError(
            f"no message is named {name!r}; try ConfigProto, NamedDevice, RunMetadata or Event"
        )
    return name


def cat(arguments: shared.Arguments) -> None:
    """Print traces, or any message, as text or JSON.

    Several steps are printed so that tfwire reads them back apart: as text, each inside
    `step_stats { }`, and as JSON, one a line.
    """
    sources, options = expand(shared.source(arguments.sources)), shared.options(arguments)
    name = _message_name(arguments)
    is_trace, reporter = name == "StepStats", Reporter(options.skips_damage)
    labelled = (
        _labelled_steps(sources, options, reporter)
        if is_trace
        else _labelled_messages(name, sources, options, reporter)
    )
    first = list(islice(labelled, 2))
    is_one = len(first) == 1
    refuse_total_loss(reporter.has_damage, len(first))

    def dump(message: Any) -> str:
        if arguments.json:
            return str(message.to_json(indent=2 if is_one else None)) + "\n"
        return _as_text(RunMetadata(step_stats=message) if is_trace and not is_one else message)

    for message, label in chain(first, labelled):
        heading = "" if is_one or arguments.json else f"# {_display.inert(label)}\n"
        # The text format is UTF-8, whatever the locale.
        sys.stdout.buffer.writelines(map(str.encode, chain([heading], dumped(message, dump))))
    if is_trace and not first:
        warn(UserWarning(str(no_rows(sources, options))))


def _write_messages(name: str, messages: Iterator[Any], writer: Writer, format: Format) -> int:
    count = 0
    for count, message in enumerate(messages, 1):
        if count > 1 and (format == "binary" or (format == "text" and name != "RunMetadata")):
            raise ValueError(f"a {format} file holds one {name}: write .tfrecord or .jsonl")
        if name == "RunMetadata":
            writer.write(message)
        else:
            writer._write_records(writer._record(message))
    return count


def convert(arguments: shared.Arguments) -> None:
    """Rewrite traces, or any message, in another format or compression, leaving out any damage.

    The output's name sets its format (tfevents, .tfrecord, .delimited, .pb, .pbtxt, .json) and
    its compression (.gz, .zlib, .zst). From event files to an event file, every event is kept.
    """
    sources, options = expand(shared.source(arguments.sources)), shared.options(arguments)
    name, path = _message_name(arguments), resolve_target(arguments.output)
    format, compression = layout_for_name(path.name)
    format, compression = arguments.to or format, arguments.compression or compression
    if format == "events" and name not in TRACE_MESSAGES:
        if name != "Event":
            raise ValueError(f"an event file cannot hold a {name}: write .pb, .pbtxt or .json")
        format = "tfrecord"
    is_piped, reporter = arguments.output == "-", Reporter(options.skips_damage)
    if arguments.overwrite and not is_piped:
        sources = without_an_earlier_copy(arguments.output, sources, options)
    with (
        nullcontext(sys.stdout.buffer)
        if is_piped
        else atomic_file(path, arguments.overwrite) as target,
        progress_bar(sources) as progress,
    ):
        if name == "StepStats":
            pieces = stream_pieces(sources, options, progress)
            count = conversion.convert(pieces, reporter, target, format, compression)
        else:
            messages = (
                message for message, _ in _labelled_messages(name, sources, options, reporter)
            )
            with Writer(target, format=format, compression=compression) as writer:
                count = _write_messages(name, messages, writer, format)
        refuse_total_loss(reporter.has_damage, count)
        if not count and name in TRACE_MESSAGES:
            warn(UserWarning(str(no_rows(sources, options))))
    if not is_piped:
        written = _display.plural(count, "step" if name == "StepStats" else "message")
        print(f"Wrote {written} to {_display.inert(str(path))}")


def _add_type(parser: shared.Parser) -> None:
    parser.add_argument(
        "--type", default="StepStats", metavar="MESSAGE", help="any message of the schema"
    )


def register(commands: Any) -> None:
    """Adds the commands."""
    parser = shared.add_command(commands, "cat", cat, "session.config.pb --type ConfigProto")
    shared.add_sources(parser)
    shared.add_json(parser)
    _add_type(parser)

    parser = shared.add_command(commands, "convert", convert, "logs/ -o steps.tfrecord.zst")
    shared.add_sources(parser)
    _add_type(parser)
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
