"""How fast a profile's chips can be."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite

from tfwire._formats.meaning.costs import Limits
from tfwire._schema.profile import PlaneRow, Stats

# Dense FLOPs of one core in a cycle, by compute capability, from the vendors' white papers. An f32
# product runs on matrix units as TF32, where there is that. 0 stands for a type that they lack.
_TYPES = ("", "f32", "f16", "bf16", "8")
_NVIDIA = {
    (7, 0): (128, 128, 1024, 0, 512),
    (7, 5): (128, 128, 1024, 0, 2048),
    (8, 0): (128, 1024, 2048, 2048, 4096),
    (8, 6): (256, 256, 1024, 512, 2048),
    (8, 9): (256, 512, 1024, 1024, 2048),
    (9, 0): (256, 2048, 4096, 4096, 8192),
    (10, 0): (296, 4096, 8192, 8192, 16384),
}
_AMD = {(9, 4): (256, 1024, 2048, 2048, 4096), (9, 5): (256, 256, 4096, 4096, 8192)}


def _number(stats: Stats, name: str) -> float:
    value = stats.get(name)
    return value if isinstance(value, int | float) and isfinite(value) and value > 0 else 0


def _of_gpu(stats: Stats) -> Limits:
    is_amd = stats.get("device_vendor") == "AMD"
    major, minor = (int(_number(stats, f"compute_cap_{part}")) for part in ("major", "minor"))
    cycles = _number(stats, "core_count") * _number(stats, "clock_rate") * 1e3
    rates = zip(_TYPES, (_AMD if is_amd else _NVIDIA).get((major, minor), ()), strict=False)
    # AMD's profiler states half of the true bandwidth.
    bandwidth = _number(stats, "memory_bandwidth") * (1 + is_amd)
    return Limits({name: cycles * rate for name, rate in rates if cycles * rate}, bandwidth or None)


def _of_tpu(stats: Stats) -> Limits:
    peak = _number(stats, "peak_teraflops_per_second") * 1e12
    bandwidth = _number(stats, "peak_hbm_bw_gigabytes_per_second") * 1e9
    return Limits({"*": peak, "8": 2 * peak} if peak else {}, bandwidth or None)


def limits(planes: Sequence[PlaneRow]) -> Limits | None:
    """Those of the first accelerator that states any."""
    found = (
        _of_gpu(stats) if name.startswith("/device:GPU:") else _of_tpu(stats)
        for name, stats, _ in planes
        if name.startswith(("/device:GPU:", "/device:TPU:"))
    )
    return next((each for each in found if any(each)), None)
