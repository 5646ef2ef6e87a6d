"""Which wheel a machine gets."""

import runpy

import pytest
from support.files import ROOT
from support.running import on_posix

pytestmark = pytest.mark.one_backend
NEW, OLD = "echo cargo 1.100.0", "echo cargo 1.75.0"
NO_TOOLCHAIN = "echo 'error: rustup could not choose a version of cargo to run' >&2; exit 1"


@pytest.mark.parametrize(
    ("cargo", "rustc", "obstacle"),
    [
        (NEW, NEW, None),
        (None, None, "cargo is not on PATH"),
        (OLD, NEW, "1.75.0 is older than"),
        (NEW, OLD, "1.75.0 is older than"),
        (NO_TOOLCHAIN, NO_TOOLCHAIN, "rustup default stable"),
    ],
    ids=["new", "none", "old cargo", "old rustc", "no toolchain"],
)
@on_posix
def test_a_rust_that_will_not_do_gives_the_pure_wheel(
    cargo, rustc, obstacle, write, tmp_path, monkeypatch
):
    for name, script in {"cargo": cargo, "rustc": rustc}.items():
        if script:
            write(name, f"#!/bin/sh\n{script}\n".encode()).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("TFWIRE_BUILD", "RUSTC"):
        monkeypatch.delenv(name, raising=False)
    requires = runpy.run_path(ROOT / "build_backend/tfwire_build.py")[
        "get_requires_for_build_wheel"
    ]
    assert requires()[0].startswith("hatchling" if obstacle else "maturin")
    if obstacle:
        monkeypatch.setenv("TFWIRE_BUILD", "native")
        with pytest.raises(SystemExit, match=obstacle):
            requires()


def test_a_free_threaded_python_gets_the_pure_wheel(monkeypatch):
    monkeypatch.delenv("TFWIRE_BUILD", raising=False)
    backend = runpy.run_path(ROOT / "build_backend/tfwire_build.py")
    monkeypatch.setattr("sysconfig.get_config_var", {"Py_GIL_DISABLED": 1}.get)
    assert backend["get_requires_for_build_wheel"]()[0].startswith("hatchling")
