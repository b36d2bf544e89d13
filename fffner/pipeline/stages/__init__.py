"""The stages of the pipeline: plain functions from paths and settings to paths."""
