"""Prefect tasks: a stage, its retries and its resources."""
