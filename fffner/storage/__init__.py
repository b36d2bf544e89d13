"""Atomic writes, locks, content hashes, and the JSON and Parquet files that several packages read."""
