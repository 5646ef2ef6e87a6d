"""Frames work where they go. The cases that need a cluster are with Dask's tests."""

import pandas as pd
import pytest
from support import files
from support.running import python

import tfwire

pytestmark = pytest.mark.one_backend


def test_outputs_saved_by_pandas_read_back(tmp_path):
    frame = tfwire.scan(files.CLUSTER, "outputs").to_pandas()
    assert frame["shape"].list.len().max() > 1
    frame.to_parquet(path := tmp_path / "outputs.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(path), frame)
    elsewhere = """
        import pandas, sys
        print(pandas.read_parquet(sys.argv[1], dtype_backend="pyarrow")["shape"].tolist())
    """
    assert python(elsewhere, path).stdout == f"{frame['shape'].tolist()}\n"
