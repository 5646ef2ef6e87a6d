"""Reads datasets without tfwire."""

import pyarrow.parquet as pq

import tfwire

TABLES = ["nodes", "outputs", "memory", "allocations"]


def stored(directory, table="nodes"):
    return pq.read_table(directory / table)


def names(directory):
    return stored(directory)["node_name"].to_pylist()


def assert_holds(directory, source, **options):
    """The files, read by pyarrow alone, are the source's tables and nothing more."""
    for table in TABLES:
        found = stored(directory, table)
        assert found.equals(
            tfwire.scan(source, table, **options).to_arrow().select(found.column_names)
        )
    assert sorted(path.name for path in directory.iterdir() if path.name != "_lock") == sorted(
        TABLES
    )
