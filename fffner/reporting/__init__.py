"""Metrics for people: terminal tables, HTML pages, and the files that DVC and Prefect show."""
