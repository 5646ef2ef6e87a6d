"""Imports optional packages, or says in one line what to install."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tfwire._errors import MissingExtraError

_EXTRAS = {
    "backports.zstd": "zstd",
    "bokeh": "cli",
    "dask": "dask",
    "distributed": "dask",
    "duckdb": "cli",
    "filelock": "cli",
    "fsspec": "remote",
    "jinja2": "cli",
    "numpy": "cli",
    "pyarrow": "cli",
}


def require(module: str, feature: str) -> Any:
    """The module, which `feature` cannot do without."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module if module in _EXTRAS else module.partition(".")[0]
        advice = f"pip install {package}"
        if package in _EXTRAS:
            extra = f"[{_EXTRAS[package]}]"
            advice += f", or in a clone of tfwire: pip install '.{extra}'"
        raise MissingExtraError(f"{feature} needs {package}: {advice}") from error
