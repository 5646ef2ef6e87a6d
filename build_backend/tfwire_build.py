"""Builds the native wheel with maturin or, with no Rust that will do, the pure one with hatchling.

maturin alone would try to download Rust. `TFWIRE_BUILD=native` or `pure` forces either.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any

_MATURIN, _HATCHLING = "maturin>=1.9.4,<2", "hatchling>=1.27"


def _version(text: str) -> tuple[int, ...]:
    found = re.search(r"([0-9]+)\.([0-9]+)", text)
    return tuple(map(int, found.groups())) if found else ()


def _obstacle() -> str | None:
    """Why the native wheel cannot be built here."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "this Python is free-threaded, and the native back end needs the GIL"
    manifest = tomllib.loads((Path(__file__).parent.parent / "Cargo.toml").read_text())
    needed = manifest["workspace"]["package"]["rust-version"]
    # rustup's stand-ins are on PATH even with no toolchain, and would download one if let.
    environment = os.environ | {"RUSTUP_AUTO_INSTALL": "0"}
    for tool in ("cargo", os.environ.get("RUSTC", "rustc")):
        try:
            answer = subprocess.run([tool, "--version"], capture_output=True, env=environment)
        except OSError:
            return f"{tool} is not on PATH (Rust {needed} or later is needed)"
        said = answer.stdout.decode(errors="replace").strip()
        if answer.returncode:
            return f"{tool} does not run (with rustup, try: rustup default stable)"
        if _version(said) < _version(needed):
            return f"{said} is older than {needed}"
    return None


def _is_native() -> bool:
    wanted = os.environ.get("TFWIRE_BUILD", "")
    if wanted not in ("", "native", "pure"):
        sys.exit(f"TFWIRE_BUILD is {wanted!r}; it can be 'native' or 'pure'")
    if wanted == "pure":
        return False
    if (obstacle := _obstacle()) and wanted == "native":
        sys.exit(f"TFWIRE_BUILD is 'native', but {obstacle}")
    return not obstacle


def _backend() -> Any:
    if _is_native():
        os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
        return import_module("maturin")
    if not os.environ.get("TFWIRE_BUILD"):
        print(f"tfwire: {_obstacle()}, so the slower pure wheel is built", file=sys.stderr)
    return import_module("hatchling.build")


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    return [_MATURIN if _is_native() else _HATCHLING]


def get_requires_for_build_editable(config_settings: object = None) -> list[str]:
    return [_MATURIN] if _is_native() else [_HATCHLING, "editables"]


def get_requires_for_build_sdist(config_settings: object = None) -> list[str]:
    return [_HATCHLING]


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return str(_backend().build_wheel(wheel_directory, config_settings))


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return str(_backend().build_editable(wheel_directory, config_settings))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return str(import_module("hatchling.build").build_sdist(sdist_directory, config_settings))
