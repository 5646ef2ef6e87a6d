"""What a label or a track says, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tfwire._formats.meaning import naming
from tfwire._formats.meaning.costs import Cost
from tfwire._schema.rows import HOST, KINDS, OTHER, TRANSFER, Role
from tfwire._structs import NamedTuple

if TYPE_CHECKING:
    from tfwire._formats.meaning.legend import Legend

_NO_OWNER = "(no owner recorded)"
_DEEPEST = 100
_PLAIN_KINDS = [kind.replace("dispatch", "op") for kind in KINDS]


class Track(NamedTuple):
    """Where rows ran. Only a thread or a stream of a profile has a `line`."""

    device: str
    line: str | None
    thread: int

    @property
    def chip(self) -> str:
        """The device that its stream belongs to."""
        return naming.chip(self.device)


def _text(field: str) -> Any:
    return property(lambda label: label.legend.names[label.legend.columns[field][label.id]])


class Label:
    """What some rows have in common. Each fact is worked out when it is asked for."""

    __slots__ = ("id", "legend")

    # The columns of these names. `name` is the row's own where the graph node is unknown.
    node_name: str = _text("node_name")
    name: str = _text("name")
    op: str | None = _text("op")
    category: str | None = _text("category")
    module: str | None = _text("module")
    hlo_op: str | None = _text("hlo_op")
    source_file: str | None = _text("source_file")
    details: str | None = _text("details")
    _cost: str | None = _text("cost")
    _inputs: str | None = _text("inputs")

    def __init__(self, legend: Legend, id: int) -> None:
        self.legend, self.id = legend, id

    @property
    def kind(self) -> int:
        """A place in `KINDS`."""
        return self.legend.sorts[self.id].kind

    @property
    def plain_kind(self) -> str:
        """Its `kind` column, in which a dispatch is an op."""
        return _PLAIN_KINDS[self.legend.sorts[self.id].kind]

    @property
    def role(self) -> Role:
        """That of its rows in a step that has kernels."""
        return Role(self.legend.sorts[self.id].roles[2])

    @property
    def has_line(self) -> bool:
        """Whether its rows are spans on a thread or a stream, which nest."""
        return bool(self.legend.columns["line"][self.id])

    @property
    def is_duplicate(self) -> bool:
        return bool(self.legend.columns["duplicate"][self.id])

    @property
    def is_work(self) -> bool:
        """Host rows repeat the ops or wait for them, and an instant takes no time."""
        return self.kind < HOST or (self.kind == OTHER and not self.category)

    @property
    def is_programs_own(self) -> bool:
        """Whether it is a span of the user's code, or of compiling that."""
        return self.category in ("annotation", "python", "compile")

    @property
    def title(self) -> str:
        """The name, short enough for a sentence."""
        return naming.short(self.name or "")

    @property
    def kernel(self) -> str:
        return naming.short(self.node_name)

    @property
    def op_type(self) -> str | None:
        return self.op if self.op is not None or self.kind != TRANSFER else "RecvTensor"

    @property
    def inputs(self) -> list[str]:
        return naming.inputs(self._inputs)

    @property
    def cost(self) -> Cost | None:
        """That of one run of its op."""
        return Cost.decoded(text) if (text := self._cost) else None

    @property
    def source(self) -> str | None:
        """The file and line of the program."""
        file, line = self.source_file, self.legend.columns["source_line"][self.id]
        return f"{file}:{line}" if file and line else file

    @property
    def owner(self) -> str:
        """What holds the memory that its rows allocated."""
        if not self.has_line:
            return self.node_name
        return _NO_OWNER if self.name == self.node_name else self.name

    def scope(self, depth: int) -> str:
        """The first parts of its path within the model."""
        if not self.has_line:
            return naming.scope(self.name, depth)
        # Those with no path are named by their kernel.
        if self.kind >= HOST or self.name == self.node_name:
            return naming.NO_SCOPE
        return naming.profile_scope(self.name, self.op, depth)

    @property
    def path(self) -> tuple[str, ...]:
        """The scopes around its op, and then the op."""
        return tuple(self.scope(_DEEPEST).split("/"))

    @property
    def is_backward(self) -> bool:
        return naming.folded(self.name)[1]

    @property
    def lasting_name(self) -> str:
        """What it goes by from run to run: no Python line, and none of JAX's transforms."""
        if not self.module:
            name, place = self.function
            return f"{name} ({place.rpartition(':')[0]})" if place else self.name
        path, is_backward = naming.folded(self.name)
        return path + " (backward)" * is_backward

    @property
    def is_dense_math(self) -> bool:
        return naming.is_dense_math(self.op) or naming.is_dense_math(self.category)

    @property
    def is_slow(self) -> bool:
        return naming.is_slow(self.op)

    @property
    def calls_python(self) -> bool:
        return naming.is_python_op(self.op)

    @property
    def is_eager_call(self) -> bool:
        """Whether it is TensorFlow's call of one op."""
        return self.name.startswith("Eager") and naming.is_eager_op(self.module)

    @property
    def is_pipelines_op(self) -> bool:
        """Whether it is an op that tf.data runs, or a part of one."""
        role = self.role
        return role == Role.PIPELINE_OP or (
            role == Role.PIPELINE and naming.is_part_of_an_op(self.name)
        )

    @property
    def may_sleep(self) -> bool:
        """Whether it is a call of Python, or a span of tf.data, that may well use no core."""
        if self.role == Role.PIPELINE:
            return not (self.name.startswith("Executor") or self.is_pipelines_op)
        return self.function[0] in ("time.sleep", *naming.SILENT_WAITS)

    @property
    def function(self) -> tuple[str, str | None]:
        """A span's function, and where that is defined."""
        return naming.function(self.name)
