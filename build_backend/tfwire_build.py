"""Builds the native wheel with maturin or, where there is no cargo, the pure one with hatchling.

maturin alone would try to download Rust. `TFWIRE_BUILD=native` or `pure` forces either.
"""

from __future__ import annotations

import os
import shutil
import sys
from importlib import import_module
from typing import Any

_MATURIN, _HATCHLING = "maturin>=1.9,<2", "hatchling>=1.27"


def _is_native() -> bool:
    wanted, has_cargo = os.environ.get("TFWIRE_BUILD", ""), shutil.which("cargo") is not None
    if wanted not in ("", "native", "pure"):
        sys.exit(f"TFWIRE_BUILD is {wanted!r}; it can be 'native' or 'pure'")
    if wanted == "native" and not has_cargo:
        sys.exit("TFWIRE_BUILD is 'native', but cargo is not on PATH: install Rust 1.89 or later")
    return has_cargo and wanted != "pure"


def _backend() -> Any:
    if _is_native():
        os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
        return import_module("maturin")
    if not os.environ.get("TFWIRE_BUILD"):
        print("tfwire: cargo is not on PATH, so the slower pure wheel is built", file=sys.stderr)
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
