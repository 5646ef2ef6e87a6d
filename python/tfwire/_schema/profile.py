"""What the profile format and the back ends tell each other about events.

A *shape* is a set of events with one name, on lines of one kind, whose descriptive stats are equal.
Its *role* is made of the bits below. A *variant* is the events of a shape that have equal
surroundings. Times are in picoseconds after the profile's `base_ns`.
"""

from __future__ import annotations

from typing import TypeAlias

# The lowest two bits are a scope. An event has the highest of its own and its ancestors'.
RUNTIME, INPUT, COMPILE = range(1, 4)
SCOPE = 3
WORK = 1 << 2  # An op, a kernel or a copy.
DEVICE = 1 << 3  # It is not on the host.
FLAT = 1 << 4  # It neither contains other events of its line nor takes time from them.
DUPLICATE = 1 << 5
OPENS_REGION = 1 << 6  # The instants around a thread pool's task.
CLOSES_REGION = 1 << 7
ENDS_OP = 1 << 8  # Its producer is an op that lasted until about now.
CONTROL_FLOW = 1 << 9  # An op whose work is done by other ops.
CALL = 1 << 10  # A call of a compiled function.
NAMED_BY_CALL = 1 << 11  # Only the outermost call around it says what it is.
ENCLOSES = 1 << 12  # A run of a module, and the ops that it surrounds on other lines.
ENCLOSED = 1 << 13
CORRELATED = 1 << 14  # It has a `correlation_id`.
IN_RUN = 1 << 15  # Its `run_id` says what launched it.
IN_GRAPH = 1 << 16  # A kernel that only its place in a CUDA graph identifies.
ALLOCATES = 1 << 17
FREES = 1 << 18
BACKWARD = 1 << 19  # Work that computes gradients.
STARTS_GRAPH = 1 << 20  # Its `id` is that of the spans which run the graph.
RUNS_GRAPH = 1 << 21
BY_DEVICE = 1 << 22  # Only its `device_ordinal` says which of a CPU's devices ran it.

# A device's clock is early if any work began this long before its launch.
EARLY_NS = 100_000
# It is late if all work began this long after, and by the same time whenever the device was idle.
LATE_NS, JITTER_NS, IDLE_NS = 1_000_000, 200_000, 50_000
# A TPU's own clock replaces the profiler's conversion of it, where that wanders by this much.
WANDERING_NS = 1_000_000

Value: TypeAlias = int | float | str | bytes | None
Stats: TypeAlias = dict[str, Value]
# Name, stats, and the names of the programs whose HLO it has.
PlaneRow: TypeAlias = tuple[str, Stats, list[str]]
# Plane, id, name, display name, number of events.
LineRow: TypeAlias = tuple[int, int, str, str, int]
# Kind of line, name, display name, stats.
ShapeRow: TypeAlias = tuple[int, str, str, Stats]
# Start, end, event, line, shape.
Span: TypeAlias = tuple[int, int, int, int, int]
PACKED_SPAN = "5q"
# Id, first start, last start, the first event's shape.
RunRow: TypeAlias = tuple[int, int, int, int]
# Shape, scope, the shape of the call, ordinal in a graph's launch or of the device, count, self
# time, and first start.
VariantRow: TypeAlias = tuple[int, int, int | None, int, int, int, int]
# An outermost call as a `Span`. Then the time of the work that it caused, the end of that work or
# of the call, and all the roles of that work, with the call's own scope.
CallRow: TypeAlias = tuple[int, int, int, int, int, int, int, int]
# A chip, how far the conversion of its clock wandered, and what was then added to its times.
Correction: TypeAlias = tuple[int, int, int]
# An event or a run, and the event that caused it. None is one from before the profile began.
Cause: TypeAlias = tuple[int, int | None]
# Start, end, step.
Window: TypeAlias = tuple[int, int, int]
# Rows, the first start and last end of all events, and those of the work.
Extent: TypeAlias = tuple[int, tuple[int, int] | None, tuple[int, int] | None]
# Name, opcode, op type, op name, file, line, frame, deduplicated name, id, called computations,
# the target of a custom call, operands, the encoded shape, and the encoded instruction without its
# name, metadata, id and operands.
_Ids: TypeAlias = tuple[int, ...]
InstructionRow: TypeAlias = tuple[
    str, str, str, str, str, int, int, str, int, _Ids, str, _Ids, bytes, bytes
]
# Files, locations (file, line, function), frames (location, parent) and functions.
FramesRow: TypeAlias = tuple[
    list[str], list[tuple[int, int, int]], list[tuple[int, int]], list[str]
]
# By id, each computation's name, root and instructions, and the ids in its schedule. The stack
# frames. The module's encoded shapes, its entry, its parameters' types of sharding, and payloads.
HloRow: TypeAlias = tuple[
    dict[int, tuple[str, int, list[InstructionRow]]],
    dict[int, list[int]],
    FramesRow,
    tuple[bytes, int, list[int], list[bytes]],
]
# Buffers: id, size, instruction, and place in its tuple. Allocations: size, memory space, whether
# it is thread-local, a parameter, an output, a constant, and its buffers. Then the traces of the
# heaps, as events: kind, buffer, and the buffer that it shares with.
AssignmentRow: TypeAlias = tuple[
    list[tuple[int, int, int, list[int]]],
    list[tuple[int, int, list[bool], list[int]]],
    list[list[tuple[int, int, int]]],
]
