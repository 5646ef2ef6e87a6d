"""From steps to Arrow tables, SQL and Parquet datasets."""
