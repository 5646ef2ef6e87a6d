"""What the back end is told before it reads: each line's kind, and the stats that make a shape."""

from __future__ import annotations

from tfwire._patterns import lazily
from tfwire._schema import profile as role

# The stats whose values tell shapes apart, and those whose presence does.
VALUES = (
    *("hlo_op", "hlo_module", "program_id", "hlo_category", "name", "cuda_graph_id"),
    *("tf_op", "level 0", "eager_op", "tf_function_call", "graph_type"),
    *("source", "flops", "model_flops", "bytes_accessed", "memory_access_breakdown"),
    "memcpy_details",
    *("allocator_name", "index_on_host", "dropped_traces"),
)
MEMORY_EVENTS = ("MemoryAllocation", "MemoryDeallocation")
MEMSET = ("Memset_details", "memset_details")
BOOKKEEPING = (
    *("MemAlloc_details", "MemFree_details", "MemoryResidency_details"),
    *("memalloc_details", "memfree_details", "memory_residency_details"),
)
MARKS = (
    *("kernel_details", *MEMSET, *BOOKKEEPING, "correlation_id", "run_id"),
    *("step_num", "step_name", "epoch_num", "_a", "_c", "_p", "_src"),
)


class Line:
    """What a line holds. The first four are host threads, numbered by the scope that they give.

    The members of an enum would be several times slower to reach.
    """

    THREAD = 0
    RUNTIME_THREAD = role.RUNTIME
    INPUT_THREAD = role.INPUT
    COMPILER_THREAD = role.COMPILE
    STREAM = 4
    OPS = 5
    ASYNC_OPS = 6
    MODULES = 7
    STEPS = 8
    UNCOUNTED = 9
    # A SparseCore's runs are parts of its chip's.
    PARTS_OF_MODULES = 10
    # A GPU's line that was named for one of its events. Only its kernels and copies count.
    MIXED = 11


_THREADS = (
    (lazily(r"tf_data_(?!iterator_get_next)"), Line.INPUT_THREAD),
    (lazily(r".*(?:CompilerThreadPool|-codegen|llvm-worker)"), Line.COMPILER_THREAD),
    (
        lazily(r"tf_|py_xla_|pjrt[-_]|tfrt-|EventFD|(?:switchto|futex)-default|collective_ops"),
        Line.RUNTIME_THREAD,
    ),
)
_TPU_LINES = {
    "XLA Ops": Line.OPS,
    "Sparse Core Ops": Line.OPS,
    "Async XLA Ops": Line.ASYNC_OPS,
    "XLA Modules": Line.MODULES,
    "Sparse Core Modules": Line.PARTS_OF_MODULES,
    "Steps": Line.STEPS,
}
_DERIVED = lazily(r"(?:TensorFlow|Framework|XLA) |Steps|Source code|Launch Stats|_counters_")


def line_kind(plane: str, line: str) -> int:
    """What a line holds, by its name and its plane's."""
    if plane.startswith("/device:GPU:"):
        other = Line.UNCOUNTED if _DERIVED.match(line) else Line.MIXED
        return Line.STREAM if line.startswith("Stream") else other
    if plane.startswith("/device:TPU:"):
        return _TPU_LINES.get(line, Line.UNCOUNTED)
    if not plane.startswith("/host:") or plane.startswith("/host:NVTX") or line.endswith("/NVTX"):
        return Line.UNCOUNTED
    return next((kind for names, kind in _THREADS if names.match(line)), Line.THREAD)
