"""What a row's name and label say: its kind, graph node, op type and size."""

from __future__ import annotations

import re

_COPY_WORD = re.compile(r"(?:MEMCPY|Memcpy)(?:\Z|Other\Z|[A-Z](?:to|2)[A-Z])")
_LEADING_WORD = re.compile(r"\w+", re.ASCII)
_EXECUTOR_OP = re.compile(r" = (\w+)\(", re.ASCII)
_NODE_AND_OP = re.compile(r"([^: ]+):([A-Za-z_]\w*)(?:[ #:@]|\Z)", re.ASCII)
_EDGE = re.compile(r"edge_[0-9]{1,18}_")
_BRACKETED_SIZE = re.compile(r"\[([0-9]{1,18})(?:B|\.([0-9])MB)\]")
_NUMBER = re.compile(r"[0-9]{1,18}(?![0-9])")

# A row's kind, graph node, op type, and bytes moved.
Meaning = tuple[str, str | None, str | None, int | None]


def is_copy_word(word: str) -> bool:
    """`MEMCPYHtoD`, `MemcpyD2H`, `MEMCPYDtoHAsync` and the like, but no node named after memcpy."""
    return _COPY_WORD.match(word) is not None


def _producer(edge: str) -> str:
    """The producer in `edge_22_PRODUCER`."""
    prefix = _EDGE.match(edge)
    return edge[prefix.end() :] if prefix else edge


def _bracketed_size(label: str) -> int | None:
    """`[16384B]`, or `[0.1MB]` in units of 2^20."""
    if not (match := _BRACKETED_SIZE.match(label)):
        return None
    size = int(match[1]) if match[2] is None else ((int(match[1] + match[2]) << 20) + 5) // 10
    return size if size < 1 << 63 else None


def _copy_size(label: str) -> int | None:
    """`… num_bytes: 112 …` or `… 400 bytes …`."""
    _, found, digits = label.partition("num_bytes: ")
    if not found:
        before, found, _ = label.partition(" bytes")
        digits = before[len(before.rstrip("0123456789")) :] if found else ""
    number = _NUMBER.match(digits)
    return int(number[0]) if number else None


def _traced(lane: str, node_name: str, label: str) -> Meaning:
    """A row from a tracer other than the executor."""
    kind = lane
    if lane == "gpu":
        word = _LEADING_WORD.match(label)
        says_copy = is_copy_word(node_name.rpartition(":")[2]) or (word and is_copy_word(word[0]))
        kind = "copy" if says_copy else "kernel"
    is_nameless = node_name == "unknown" or (kind == "copy" and is_copy_word(node_name))
    found = _NODE_AND_OP.match(node_name) or _NODE_AND_OP.match(label.partition("@@")[2])
    if not found and (own := _NODE_AND_OP.match(label)) and (is_nameless or own[1] == node_name):
        found = own
    name, op = found.groups() if found else (None if is_nameless else node_name, None)
    if kind == "copy":
        return kind, name and _producer(name), op, _copy_size(label)
    return kind, name, op, None


def meaning(lane: str, node_name: str, label: str) -> Meaning:
    """Reads a row's name and label. What fits no pattern is None."""
    if lane != "executor":
        return _traced(lane, node_name, label)
    if node_name == "RecvTensor":
        head, found, _ = label.partition(" from ")
        name = _producer(head.rpartition(" ")[2]) if found else None
        return "transfer", name, None, _bracketed_size(label)
    op = _EXECUTOR_OP.search(label)
    return "op", node_name, op[1] if op else None, None
