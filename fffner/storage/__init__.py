"""Atomic writes, content hashes, and the formats that several packages read."""
