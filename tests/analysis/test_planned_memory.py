"""The peak that the compiler planned for a function."""

import json

import pytest
from support.compiled import Module, on_gpu, shape
from support.files import DATA
from support.running import cli

from tfwire import analysis

MIB = 1 << 20


def chain(*sizes):
    """Each value is made from the one before, which is then freed."""
    module, last = Module(), []
    for at, size in enumerate(sizes):
        result = shape("u8", size * MIB)
        last = [
            module.add(f"v{at}", "negate", result, last, size=size * MIB, scope=f"layer{at}/neg")
        ]
    return on_gpu(module.proto, lambda _: [(name, name, 100) for name in module.names], chip={})


def test_the_buffers_that_are_live_at_the_peak():
    (found,) = analysis.memory(chain(30, 10, 25, 20, 5)).modules
    assert (found.module, found.peak_bytes) == ("jit_step", 45 * MIB)
    assert [(b.name, b.bytes // MIB, b.scope, b.source) for b in found.buffers] == [
        ("v2", 25, "layer2/neg", "model.py"),
        ("v3", 20, "layer3/neg", "model.py"),
    ]


def test_peaks_are_those_that_jax_tells():
    counted = json.loads((DATA / "hlo" / "measured.json").read_text())["ops"]
    found = analysis.memory(DATA / "hlo" / "ops.xplane.pb.gz").modules
    # JAX adds the padding between buffers, and leaves constants out.
    assert {own.module: pytest.approx(own.peak_bytes, abs=256) for own in found} == {
        module: peak for module, (_, _, peak) in counted.items()
    }


def test_a_profile_of_a_cpu_has_a_peak():
    text = cli("memory", DATA / "cases" / "memory_in_hlo.xplane.pb.gz").out
    assert text.startswith("jit_nearest\nPlanned peak: 8.61 MiB") and "unknown" not in text
    assert text.splitlines()[3].split()[:4] == ["sort.0", "f32[1500,1500]", "8.58", "MiB"]


@pytest.mark.parametrize(("sizes", "share"), [((60, 20, 9), 0.75), ((6, 2, 1), 0), ((40,) * 3, 0)])
def test_one_large_buffer_that_is_most_of_the_peak_is_a_finding(sizes, share):
    found = analysis.summary(chain(*sizes)).findings
    assert [(f.kind, f.name, f.share) for f in found] == [("memory", "v0", share)] * bool(share)


def test_diff_gates_on_the_planned_peak():
    before, after = chain(10, 10, 10), chain(10, 14, 10)
    assert not analysis.diff(before, after, memory_threshold=0.25).regressed
    result = analysis.diff(before, after, memory_threshold=0.1)
    assert result.memory_regressed and "jit_step grew, 20.0 MiB -> 24.0 MiB" in result.headline
