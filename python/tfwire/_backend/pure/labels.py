"""What a row's name and label say: its kind, graph node, op type and size."""

from __future__ import annotations

import re

from tfwire._backend.pure.devices import Device, is_copy_word
from tfwire._structs import NamedTuple

_LEADING_WORD = re.compile(r"\w+", re.ASCII)
_EXECUTOR_OP = re.compile(r" = (\w+)\(", re.ASCII)
_NODE_AND_OP = re.compile(r"([^: ]+):([A-Za-z_]\w*)(?:[ #:@]|\Z)", re.ASCII)
_EDGE = re.compile(r"edge_[0-9]{1,18}_")
_BRACKETED_SIZE = re.compile(r"\[([0-9]{1,18})(?:B|\.([0-9])MB)\]")
_NUMBER = re.compile(r"[0-9]{1,18}(?![0-9])")
_INPUT_OPS = ("IteratorGetNext", "MultiDeviceIteratorGetNext", "QueueDequeue")
_COLLECTIVE_OPS = ("Collective", "Horovod", "Nccl")


class Meaning(NamedTuple):
    """The derived columns of one row."""

    kind: str
    name: str | None
    op: str | None = None
    transfer_bytes: int | None = None
    category: str | None = None
    inputs: str | None = None


def _category(op: str | None) -> str | None:
    if op and op.startswith(_INPUT_OPS):
        return "input"
    return "collective" if op and op.startswith(_COLLECTIVE_OPS) else None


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


def _traced(role: str, node_name: str, label: str) -> Meaning:
    """A row from a tracer other than the executor."""
    kind = role
    if role == "gpu":
        word = _LEADING_WORD.match(label)
        says_copy = is_copy_word(node_name.rpartition(":")[2]) or (word and is_copy_word(word[0]))
        kind = "copy" if says_copy else "kernel"
    is_nameless = node_name == "unknown" or (kind == "copy" and is_copy_word(node_name))
    found = _NODE_AND_OP.match(node_name) or _NODE_AND_OP.match(label.partition("@@")[2])
    if not found and (own := _NODE_AND_OP.match(label)) and (is_nameless or own[1] == node_name):
        found = own
    name, op = found.groups() if found else (None if is_nameless else node_name, None)
    if kind == "copy":
        return Meaning(kind, name and _producer(name), op, _copy_size(label))
    return Meaning(kind, name, op, None, _category(op) if kind == "kernel" else None)


def meaning(device: Device, node_name: str, label: str) -> Meaning:
    """Reads a row's name and label. What fits no pattern is None."""
    if device.role != "executor":
        return _traced(device.role, node_name, label)
    if node_name == "RecvTensor":
        head, found, _ = label.partition(" from ")
        name = _producer(head.rpartition(" ")[2]) if found else None
        return Meaning("transfer", name, None, _bracketed_size(label))
    call = _EXECUTOR_OP.search(label)
    op, inputs = call and call[1], label[call.end() : -1] if call and label[-1] == ")" else None
    return Meaning(
        "op", node_name, op, None, "launch" if device.launches else _category(op), inputs
    )
