"""What each row has to do with a step's time."""

from __future__ import annotations

from tfwire._formats import naming
from tfwire.analysis import _frames
from tfwire.analysis._arrays import Array, ById, np
from tfwire.analysis._frames import Frame, Reader

(
    # A device's work. An enclosing row, such as a loop's, stands for what no other row shows.
    COMPUTE,
    COLLECTIVE,
    COPY,
    ENCLOSING,
    # What may explain a gap in that work. A call is the launch of a whole function.
    COMPILE,
    INPUT,
    CPU_OP,
    CPU_COLLECTIVE,
    LAUNCH,
    CALL,
    WAIT,
    ANNOTATION,
    # Another thread's annotation, right after which the next launch came.
    AWAITED,
    PYTHON,
    RUNTIME,
    MARKER,
    TRANSFER,
    PIPELINE,
    # What explains a gap where no row does. The first is also the role of any other row.
    NOTHING,
    BETWEEN,
) = range(20)

COLUMNS = ("kind", "name", "op", "device", "self_ns", "module", "hlo_op")
_OF_KIND = {"op": COMPUTE, "kernel": COMPUTE, "copy": COPY, "transfer": TRANSFER}
_OF_HOST_CATEGORY = {
    "compile": COMPILE,
    "input": PIPELINE,
    "launch": LAUNCH,
    "wait": WAIT,
    "annotation": ANNOTATION,
    "python": PYTHON,
    "runtime": RUNTIME,
    "step": MARKER,
}
_OF_WORK_CATEGORY = {"input": INPUT, "collective": COLLECTIVE}


def _of_op(op: str | None) -> int:
    return TRANSFER if naming.is_wait(op) else ENCLOSING if naming.is_call(op) else COMPUTE


class Roles:
    """Where a step has kernels, they are its work, and the CPU's ops only explain their gaps."""

    def __init__(self, reader: Reader) -> None:
        names = reader.names
        self._of_kind = np.array([_OF_KIND.get(kind, NOTHING) for kind in _frames.KINDS], np.int8)
        self._of_host = ById(lambda id: _OF_HOST_CATEGORY.get(names[id], NOTHING))
        self._of_work = ById(lambda id: _OF_WORK_CATEGORY.get(names[id], COMPUTE))
        self._of_op = ById(lambda id: _of_op(names[id]))
        self._awaits = ById(lambda id: naming.awaits_a_batch(names[id]))

    def __call__(self, frame: Frame) -> Array:
        rows = frame.nodes
        kinds, categories = rows["kind"], rows["category"]
        is_op, is_kernel = kinds == _frames.OP, kinds == _frames.KERNEL
        roles: Array = self._of_op(rows["op"]).astype(np.int8)
        if not is_op.all():
            roles = np.where(is_op, roles, self._of_kind[kinds])
        roles[(roles == COMPUTE) & (rows["self_ns"] < rows["duration_ns"])] = ENCLOSING
        if categories.any():
            own = np.flatnonzero((is_op | is_kernel) & (categories != 0))
            found = self._of_work(categories[own])
            is_known = (found == COLLECTIVE) | ((found == INPUT) & is_op[own])
            roles[own[is_known]] = found[is_known]
            own = np.flatnonzero(kinds == _frames.HOST)
            roles[own] = self._of_host(categories[own])
            own = np.flatnonzero(roles == PIPELINE)
            roles[own[self._awaits(rows["name"][own]) | self._awaits(rows["op"][own]) > 0]] = INPUT
            roles[(roles == LAUNCH) & (rows["module"] != 0) & (rows["hlo_op"] == 0)] = CALL
            # Without the kernels, their launches are all that is known of a GPU's work.
            roles[kinds == _frames.DISPATCH] = ENCLOSING
        if is_kernel.any():
            steps, has_kernels = rows["at"] - frame.first, np.zeros(len(frame), bool)
            has_kernels[steps[is_kernel & rows["is_placed"]]] = True
            is_beside = has_kernels[steps]
            roles[is_beside & (kinds == _frames.DISPATCH)] = LAUNCH
            is_beside &= is_op
            roles[is_beside & (roles == COMPUTE)] = CPU_OP
            roles[is_beside & (roles == COLLECTIVE)] = CPU_COLLECTIVE
            roles[is_beside & (roles == ENCLOSING)] = NOTHING
        return roles
