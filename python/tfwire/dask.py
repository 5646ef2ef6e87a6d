"""Traces as a Dask DataFrame."""

from tfwire._engine.partitions import scan

__all__ = ["scan"]
