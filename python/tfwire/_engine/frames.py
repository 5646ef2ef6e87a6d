"""pandas frames that keep their values, and work where frames go: in Parquet and in Dask.

This imports pandas, so it is imported only when a frame is wanted.
"""

from __future__ import annotations

from typing import Any

from tfwire._extras import require

pa, pd = require("pyarrow", "a DataFrame"), require("pandas", "a DataFrame")
_SHAPE = pa.list_(pa.int64())


@pd.api.extensions.register_extension_dtype
class _ShapeName(pd.api.extensions.ExtensionDtype):  # type: ignore[name-defined,misc]
    """Lets pandas parse the name that it gives to the dtype of `shape`.

    A frame goes to Parquet, and through Dask's shuffle, with the names of its dtypes beside it.
    """

    name = "tfwire.shape"

    @classmethod
    def construct_from_string(cls, string: str) -> Any:
        # Parquet calls a list's item `element`.
        if string not in ("list<item: int64>[pyarrow]", "list<element: int64>[pyarrow]"):
            raise TypeError(f"Cannot construct a {cls.name!r} from {string!r}")
        return pd.ArrowDtype(_SHAPE)


def pandas_frame(table: Any) -> Any:
    """A DataFrame with nullable integers: a null would make floats, which round epoch times."""
    dtypes = {pa.int64(): pd.Int64Dtype(), _SHAPE: pd.ArrowDtype(_SHAPE)}
    return table.to_pandas(types_mapper=dtypes.get)


def _percentiles(series: Any, *arguments: Any, **options: Any) -> Any:
    from dask.dataframe.backends import percentile

    if isinstance(series.dtype, pd.Int64Dtype):
        series = series.dropna().astype("int64")
    return percentile(series, *arguments, **options)


def teach_dask_nullable_integers() -> None:
    """Dask's `quantile` and `describe` raise on them. Every other series goes the way it did."""
    dispatch = require("dask.array.dispatch", "tfwire.dask")
    dispatch.percentile_lookup.register(pd.Series, _percentiles)
