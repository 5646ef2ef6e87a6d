"""Finds the dumps in text that holds other things too: headings, log lines, a printed list."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from tfwire._patterns import lazily
from tfwire._structs import NamedTuple

TOP_NAME = (
    rb"(?P<stats>dev_?[sS]tats)|step_?[sS]tats|cost_?[gG]raph"
    rb"|(?:partition|function)_?[gG]raphs|session_?[mM]etadata"
)
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
# `print(step_stats.dev_stats)` gives the fields of each device with nothing around them.
_BARE_DEVICE = rb"device: %b(?=\s*+(?:node_stats {|thread_names {|device: |[,\]]))" % _STRING
_FIELD_OF_DEVICE = lazily(rb"\s*+(?:node_stats|thread_names) (?={)")
_TEXT_START = lazily(
    rb"^[ \t]*+#.*|(?P<field>%b)\s*+:?\s*+(?={)|(?P<device>%b)" % (TOP_NAME, _BARE_DEVICE),
    re.MULTILINE,
)
_JSON_START = lazily(rb'(?P<quoted>"(?:\s|\\[nrt])*+)?{(?:\s|\\[nrt])*+\\?"(?:%b)' % TOP_NAME)
_TEXT_EVIDENCE = lazily(
    rb'dev_stats\s*+:?\s*+{\s*+(?:device\s*+:\s*+"|node_stats)|device: %b\s*+node_stats {' % _STRING
)
_JSON_EVIDENCE = lazily(rb'"dev_?[sS]tats\\?"\s*+:\s*+\[(?:\s|\\[nrt])*+{')
_ROW = lazily(rb'(?:node_?[sS]tats|all_?[sS]tart_?\w{5,6}|timeline_?[lL]abel)\\*+"?\s*+[:{]')
_CUT_NAME = lazily(rb"(?:\A|\n)\s*+(\w++) ?\Z")
_NAMES = (b"dev_stats", b"step_stats", b"cost_graph", b"partition_graphs", b"function_graphs")
_WITHIN_A_DUMP = lazily(rb"[,;]?(?:\s++|#.*+)*+")
_BETWEEN_DEVICES = lazily(rb"[\s,]*+")
# What C++'s DebugString puts first.
DEBUG_MARKER = rb"go(?:o\.gle)?/(?:debug|nodeserialize)\w*+"
# Says nothing: a list's punctuation, a comment, a byte order mark, that marker.
_SILENT = lazily(rb"(?:[\s,;()\[\]]++|(?<![^\n])#.*+|\xef\xbb\xbf|%b)*+" % DEBUG_MARKER)


class Stretch(NamedTuple):
    """`data[start:end]` is a dump, other text, or part of a dump that is not whole.

    `dump` is what to parse.
    """

    kind: Literal["dump", "text", "rows"]
    start: int
    end: int
    dump: bytes = b""


def format_among(head: bytes) -> Literal["text", "json"] | None:
    """The format of the first dump in a text that does not begin with one."""
    if b"\0" in head:
        # A log may have a hole, but not before its first dump: that would be a binary file.
        head = head[: head.index(b"\0")]
    text, json = _TEXT_EVIDENCE.search(head), _JSON_EVIDENCE.search(head)
    if json and not (text and text.start() < json.start()):
        return "json"
    return "text" if text else None


@cache
def _to_next_brace() -> re.Pattern[bytes]:
    """Passes shallow groups whole, so that Python's loop sees few braces."""
    # A string that is not closed ends with its line.
    flat = rb"""[^{}"'#]++|%b?+|'(?:[^'\\\n]++|\\.)*+'?+|#.*+""" % _STRING
    run = rb"(?:%b)*+" % flat
    for _ in range(5):
        run = rb"(?:%b|{%b})*+" % (flat, run)
    return re.compile(run + rb"([{}]?)")


def _group_end(data: bytes, at: int) -> int:
    """The position after the brace that closes the one at `at`, or the end of the data."""
    depth, at = 1, at + 1
    while depth and (found := _to_next_brace().match(data, at)) and found[1]:
        depth, at = depth + (1 if found[1] == b"{" else -1), found.end()
    return len(data) if depth else at


def _between(data: bytes, start: int, end: int) -> Iterator[Stretch]:
    silent = _SILENT.match(data, start, end)
    if silent and silent.end() < end:
        cut = end == len(data) and _CUT_NAME.search(data[max(start, end - 64) : end])
        is_cut = cut and any(name.startswith(cut[1]) for name in _NAMES)
        closed_early = end < len(data) and not data[start:end].strip(b"} \t\r\n")
        is_broken = is_cut or closed_early or _ROW.search(data, start, end)
        yield Stretch("rows" if is_broken else "text", silent.end(), end)


def _json_dumps(data: bytes) -> Iterator[Stretch]:
    at = 0
    while found := _JSON_START.search(data, at):
        start = found.start()
        if found["quoted"]:
            string = lazily(_STRING).match(data, start)
            at = string.end() if string else len(data)
        else:
            at = _group_end(data, start)
        yield Stretch("dump", start, at, data[start:at])


def _top_fields(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each. A device that stands bare is named `device`."""
    at = 0
    while found := _TEXT_START.search(data, at):
        at = found.end()
        if found["field"]:
            at = _group_end(data, at)
            yield found["field"], found.start(), at
        elif found["device"]:
            while field := _FIELD_OF_DEVICE.match(data, at):
                at = _group_end(data, field.end())
            yield b"device", found.start(), at


def _text_dumps(data: bytes) -> Iterator[Stretch]:
    """Fields are of one dump while nothing else stands between them."""
    groups: list[list[tuple[bytes, int, int]]] = []
    for name, start, end in _top_fields(data):
        last, _, last_end = groups[-1][-1] if groups else (b"", 0, 0)
        gap = _BETWEEN_DEVICES if name == b"device" else _WITHIN_A_DUMP
        may_follow = (
            name == last
            if {name, last} & {b"dev_stats", b"device"}
            else bool(last) and name != b"step_stats"
        )
        if not (may_follow and gap.fullmatch(data, last_end, start)):
            groups.append([])
        groups[-1].append((name, start, end))
    for group in groups:
        start, end = group[0][1], group[-1][2]
        if group[0][0] != b"device":
            yield Stretch("dump", start, end, data[start:end])
        elif _ROW.search(data, start, end):
            devices = (b"dev_stats { %b\n}" % data[first:last] for _, first, last in group)
            yield Stretch("dump", start, end, b"".join(devices))


def separate(data: bytes, format: str) -> list[Stretch]:
    """The dumps, and whatever says something between them, in order."""
    stretches, at = [], 0
    for dump in _json_dumps(data) if format == "json" else _text_dumps(data):
        stretches += [*_between(data, at, dump.start), dump]
        at = dump.end
    return [*stretches, *_between(data, at, len(data))]
