"""What each row has to do with a step's time."""

from __future__ import annotations

from tfwire._formats.meaning import naming
from tfwire._schema.rows import COPY, DISPATCH, HOST, KERNEL, OP, OTHER, TRANSFER, Role

Roles = tuple[int, int, int, int]
_OF_HOST_CATEGORY: dict[str | None, Role] = {
    "compile": Role.COMPILE,
    "launch": Role.LAUNCH,
    "wait": Role.WAIT,
    "copy": Role.TRANSFER,
    "annotation": Role.ANNOTATION,
    "python": Role.PYTHON,
    "runtime": Role.RUNTIME,
    "step": Role.MARKER,
}
_OF_KIND = {COPY: Role.COPY, TRANSFER: Role.TRANSFER}


def _always(role: Role) -> Roles:
    return role, role, role, role


def _of_op(category: str | None, op: str | None) -> Roles:
    """Where a step has kernels, they are its work, and the CPU's ops only explain their gaps."""
    if category == "input":
        return _always(Role.INPUT)
    if category == "collective":
        return Role.COLLECTIVE, Role.COLLECTIVE, Role.CPU_COLLECTIVE, Role.CPU_COLLECTIVE
    if naming.is_wait(op):
        return _always(Role.TRANSFER)
    if naming.is_call(op):
        return Role.ENCLOSING, Role.ENCLOSING, Role.NOTHING, Role.NOTHING
    return Role.COMPUTE, Role.ENCLOSING, Role.CPU_OP, Role.NOTHING


def _of_host(category: str | None, op: str | None, name: str | None, is_call: bool) -> Role:
    if category != "input":
        role = _OF_HOST_CATEGORY.get(category, Role.NOTHING)
        if role == Role.PYTHON and naming.blocks(name):
            return Role.BLOCKED
        return Role.CALL if role == Role.LAUNCH and is_call else role
    if naming.awaits_a_batch(name) or naming.awaits_a_batch(op):
        return Role.INPUT
    return Role.PIPELINE_OP if op and not naming.stage_depth(name) else Role.PIPELINE


def roles(
    kind: int, category: str | None, op: str | None, name: str | None, is_call: bool
) -> Roles:
    """As in a `Sort`. `is_call` is for a row that names a module, and no instruction of it."""
    if kind == OP:
        return _of_op(category, op)
    if kind == HOST:
        return _always(_of_host(category, op, name, is_call))
    if kind == DISPATCH:
        # Without the kernels, their launches are all that is known of a GPU's work.
        return Role.ENCLOSING, Role.ENCLOSING, Role.LAUNCH, Role.LAUNCH
    if kind == KERNEL and category == "input":
        return _always(Role.INFEED)
    if kind == KERNEL and category != "collective":
        return Role.COMPUTE, Role.ENCLOSING, Role.COMPUTE, Role.ENCLOSING
    if kind == OTHER:
        return _always(Role.INSTANT if category else Role.NOTHING)
    return _always(_OF_KIND.get(kind, Role.COLLECTIVE))
