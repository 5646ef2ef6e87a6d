"""Traces as a Dask DataFrame."""

from tfwire._tables.partitions import scan

__all__ = ["scan"]
