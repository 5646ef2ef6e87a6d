"""What the frameworks' names say, so that no analysis has to read one."""

from __future__ import annotations

import re

# An input from another device names a Recv with no row: `a/_1` in one process, `a_S3` across tasks.
_RECV_SUFFIX = re.compile(r"(?:/_|_[A-Z])[0-9]+\Z")
_GRADIENTS = re.compile(r".*(?:\A|/)(?:gradients|gradient_tape)(?:_[0-9]+)?/", re.DOTALL)
_OP_GRADIENT = re.compile(r"_grad(?:_[0-9]+)?(?=/)")
_TRANSFORM = re.compile(r"\b(?:transpose|jvp|vmap|pmap|shard_map|checkpoint|remat)\(([^()]*)\)")


def inputs(listed: str | None) -> list[str]:
    """The items of the `inputs` column, as they are written there."""
    return listed.split(", ") if listed else []


def input_nodes(listed: str | None) -> list[str]:
    """The nodes that those inputs come from, each once."""
    nodes: dict[str, None] = {}
    for item in inputs(listed):
        node, colon, slot = item.removeprefix("^").rpartition(":")
        nodes[node if colon and slot.isascii() and slot.isdigit() else node + colon + slot] = None
    return list(nodes)


def sender(name: str) -> str | None:
    """The node that a Recv of this name stands for."""
    node, found = _RECV_SUFFIX.subn("", name)
    return node if found else None


def folded(name: str) -> tuple[str, bool]:
    """A node's path within the model's own scopes, and whether it is of the backward pass.

    `gradients/dense/MatMul_grad/MatMul` and `transpose(jvp(dense))/dot` both lie in `dense`.
    """
    if gradients := _GRADIENTS.match(name):
        return _OP_GRADIENT.sub("", name[gradients.end() :]), True
    path, count = name, name.count("(")
    while count:
        path, count = _TRANSFORM.subn(r"\1", path)
    if path != name:
        path = "/".join(filter(None, path.split("/"))) or name
    return path, "transpose(" in name


def scope(name: str, depth: int) -> str:
    """The first `depth` parts of that path."""
    return "/".join(folded(name)[0].split("/", depth)[:depth])


def names_its_worker(device: str) -> bool:
    """GPU streams and a profile's planes do not, so only their file tells two workers' apart."""
    return "job:" in device


def is_wait(op: str | None) -> bool:
    """Whether an op lasts until another device or worker has done its part."""
    return (op or "").startswith(("_Recv", "_HostRecv", "Collective", "Nccl", "_Nccl", "Horovod"))
